//go:build outside

package browsertest

import (
	"strings"
	"testing"
)

func TestAPatientWithManyFacts(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.patient("Patient/4711", 1275)
	b := d.officer()
	b.search("Patient/4711")
	b.says("1,275 facts in all", "Facts 1–25 of 1,275")
	b.saysIn("#types", "Encounter 425")
	b.saysIn("tbody tr", "2 Jun 2014")
	first := b.part("tbody")
	b.press("Next page")
	b.says("Facts 26–50 of 1,275")
	b.press("Previous page")
	b.saysIn("tbody", first)
	b.press("Earliest")
	b.says("Facts 1,251–1,275 of 1,275")
	b.saysIn("tbody tr:last-child", "1 Jan 1990")

	b.fill("type", "Procedure")
	b.fill("since", "2001")
	b.enter("until", "2003-12-31")
	b.says("Facts 1–25 of 53")
	b.press("Next page")
	b.says("Facts 26–50 of 53")
	if rows := b.part("tbody"); strings.Count(rows, "Procedure") != 25 || strings.Contains(rows, "2000") || strings.Contains(rows, "2004") {
		t.Errorf("the second page has %s", rows)
	}

	b.press("Plan an erasure…")
	b.saysIn("#by-type", "Condition 425")
	b.unfold("The 1,275 entries, one by one")
	b.says("Entries 1–25 of 1,275", "Only the first 1,000 can be listed")
	b.fill("reason", "case 7")
	b.press("Next")
	b.says("Entries 26–50 of 1,275")
	if reason := b.value("reason"); reason != "case 7" {
		t.Errorf("on the next rows the reason is %q", reason)
	}
}

func TestAPersonGetsHerCopy(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("loan.approved", "loan/1", "Ada Byron")
	d.fact("loan.approved", "loan/2", "ADA BYRON")
	d.fact("loan.granted", "loan/3", "Bob Ross")
	b := d.officer()
	b.search("Ada Byron")
	b.saysIn("#names", "Near spellings", "ADA BYRON")
	b.press("Add")
	b.says("2 facts in all")
	b.saysIn("#readers", "compliance")
	b.press("Download a copy…")
	page := d.read(b.save("Download the page", "*-copy.html"))
	data := d.read(b.save("Download the data", "*-copy.jsonl"))
	if strings.Count(page, "private payload") != 2 || strings.Count(data, "private payload") != 2 || strings.Contains(page+data, "Bob") {
		t.Errorf("her copy is\n%s\n%s", page, data)
	}
}

func TestASearchLeadsFromACaseNumberOrPartOfAName(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("loan.approved", "loan/1", "Zoë Müller")
	d.fact("loan.approved", "loan/2", "Bob Ross")
	d.run("erase", "--subject", "Bob Ross", "--reason", "request 2031-044", "--yes")
	d.run("hold", "place", "--fact", "1", "--reason", "court case 31-1207")
	b := d.officer()
	b.search("2031-044")
	b.press("Erasure #3")
	b.says("Certificate of erasure")
	b.search("31-1207")
	b.press("Hold #5")
	b.says("In force")
	b.search("muller")
	b.press("Zoë Müller")
	b.says("1 fact in all")
	b.search("Bob Ross")
	b.says("Nothing found", "search for its case number")
}

func TestANameInContentLeadsToAPatientAndToWhatIsLeftOfHer(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.patient("Patient/4711", 30)
	d.fact("Consent", "records", "Patient/4711")
	d.run("hold", "place", "--fact", "5", "--reason", "court case 31")
	b := d.officer()
	b.search("Cy Dunn")
	b.press("Search all content for it")
	b.press("Patient/4711")
	b.says("31 facts in all")
	d.run("erase", "--subject", "Patient/4711", "--skip-held", "--reason", "case 7", "--yes")
	b.search("Patient/4711")
	b.press("1 is left")
	b.press("Show")
	if rows := b.part("tbody"); b.count("tbody tr") != 1 || !strings.HasPrefix(rows, "#5 ") {
		t.Errorf("what is left is %s", rows)
	}
}

func TestACorrectedFactIsMarked(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("income.stated", "loan/1", "Ada Byron")
	d.fact("income.mended", "loan/1", "Ada Byron", "--supersedes", "1")
	b := d.officer()
	b.open("entries/1")
	b.says("This fact has been corrected", "fact #2 takes its place")
	b.press("loan/1")
	b.saysIn("tbody tr:first-child", "income.stated Corrected by #2")
	b.press("Corrected by #2")
	b.says("It corrects #1")
	b.lacks("has been corrected")
	b.press("Ada Byron")
	b.says("Corrected by #2")
}
