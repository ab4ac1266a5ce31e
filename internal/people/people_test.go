package people_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, facts ...*lacunav1.NewFact) (lacunav1.ConsoleServiceClient, lacunav1.ComplianceServiceClient) {
	d := servertest.Start(t)
	must(d.Ledger().Append(t.Context(), &lacunav1.AppendRequest{Facts: facts}))
	conn := d.Conn(d.AdminToken)
	return lacunav1.NewConsoleServiceClient(conn), lacunav1.NewComplianceServiceClient(conn)
}

func about(subjects ...string) *lacunav1.NewFact {
	return &lacunav1.NewFact{Stream: "s", Type: "t", Subjects: subjects, Actor: "Zoe Miller the clerk"}
}

func year(n int) *timestamppb.Timestamp {
	return timestamppb.New(time.Date(n, 1, 1, 0, 0, 0, 0, time.UTC))
}

func words(totals []*lacunav1.Total) (all []string) {
	for _, total := range totals {
		all = append(all, fmt.Sprint(total.GetName(), " ", total.GetFacts()))
	}
	return all
}

func TestNamesAreFoundByLikenessAndByPart(t *testing.T) {
	console, compliance := start(t, about("Zoë Müller"), about("Zoe\u0308 Müller "), about("MULLER, Zoe"), about("Zoe Mueller"),
		about("Zoe Müller-Lang"), about("Bob"), about("Rob"), about("customer 4711"), about("customer 4712"), about("Zoë Mülle"))
	must(compliance.ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Subject: "Zoë Mülle", Reason: "case 1"}}))
	for _, c := range []struct {
		text       string
		containing bool
		want       []string
	}{
		{"Zoë Müller", false, []string{"Zoë Müller 2", "MULLER, Zoe 1", "Zoe Mueller 1"}},
		{"Zoë Müller", true, []string{"Zoë Müller 2", "MULLER, Zoe 1", "Zoe Mueller 1", "Zoe Müller-Lang 1"}},
		{"Bob", false, []string{"Bob 1"}},
		{"custmoer 4711", false, []string{"customer 4711 1"}},
		{"471", true, []string{"customer 4711 1", "customer 4712 1"}},
		{"clerk", true, nil},
		{"--", true, nil},
	} {
		found := must(console.FindPeople(t.Context(), &lacunav1.FindPeopleRequest{Texts: []string{c.text}, Containing: c.containing}))
		if got := words(found.GetPeople()); !slices.Equal(got, c.want) || found.GetMore() {
			t.Errorf("%q finds %q, want %q", c.text, got, c.want)
		}
	}
}

func TestASearchSaysThatMoreNamesMatch(t *testing.T) {
	var facts []*lacunav1.NewFact
	for n := range 230 {
		facts = append(facts, about(fmt.Sprint("patient ", 999-n)))
	}
	console, _ := start(t, facts...)
	found := must(console.FindPeople(t.Context(), &lacunav1.FindPeopleRequest{Texts: []string{"patient"}, Containing: true}))
	if people := found.GetPeople(); len(people) != 50 || people[0].GetName() != "patient 770" || !found.GetMore() {
		t.Errorf("found %q, and more: %v", words(people), found.GetMore())
	}
}

func TestASearchMeetsEachOfManyNamesOnce(t *testing.T) {
	const wards, listed = 50, 50
	const subjects = wards * listed
	var facts []*lacunav1.NewFact
	for n := range subjects {
		facts = append(facts, about(fmt.Sprintf("patient %d of ward %02d", n/wards, n%wards)))
	}
	d := servertest.Start(t)
	must(d.Ledger().Append(t.Context(), &lacunav1.AppendRequest{Facts: facts}))
	find := func(text string) *lacunav1.FindPeopleResponse {
		console := lacunav1.NewConsoleServiceClient(d.Conn(d.AdminToken))
		return must(console.FindPeople(t.Context(), &lacunav1.FindPeopleRequest{Texts: []string{text}, Containing: true}))
	}
	// A ward has just as many names as a search lists, so one that is missed or met twice shows.
	for ward := range wards {
		found := find(fmt.Sprintf("ward %02d", ward))
		if len(found.GetPeople()) != listed || found.GetMore() || found.GetUnread() != 0 {
			t.Errorf("ward %d has %d names, more: %v, unread: %d", ward, len(found.GetPeople()), found.GetMore(), found.GetUnread())
		}
	}

	d.Stop()
	for _, pack := range must(filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "*", "*.pack"))) {
		if err := os.Remove(pack); err != nil {
			t.Fatal(err)
		}
	}
	d.Damaged = true
	d.Restart()
	const actors = 1
	found := find("ward")
	if len(found.GetPeople()) != 0 || found.GetUnread() != subjects+actors {
		t.Errorf("without the packs, found %q, and %d names are unread", words(found.GetPeople()), found.GetUnread())
	}
}

func TestPagesRunBothWaysByDate(t *testing.T) {
	var facts []*lacunav1.NewFact
	for n := range 60 {
		fact := about([]string{"Ada", "customer 7"}[n%2])
		fact.ValidFrom = year(1960 + n*7%20)
		facts = append(facts, fact)
	}
	console, _ := start(t, facts...)
	var want []uint64
	for _, newer := range []bool{false, true} {
		req := &lacunav1.GetPersonRequest{Subjects: []string{"Ada", "customer 7"}, Limit: 7, Newer: newer}
		var got []*lacunav1.Entry
		for len(got) < 60 {
			page := must(console.GetPerson(t.Context(), req))
			entries := page.GetEntries()
			skipped := len(got)
			req.Beyond = entries[len(entries)-1].GetSeq()
			if newer {
				skipped = 60 - len(got) - len(entries)
				req.Beyond = entries[0].GetSeq()
				got = append(entries, got...)
			} else {
				got = append(got, entries...)
			}
			if page.GetSkipped() != uint64(skipped) || page.GetMatching() != 60 {
				t.Fatalf("a page skips %d of %d, want %d", page.GetSkipped(), page.GetMatching(), skipped)
			}
		}
		var seqs []uint64
		for _, e := range got {
			seqs = append(seqs, e.GetSeq())
		}
		byDate := slices.IsSortedFunc(got, func(a, b *lacunav1.Entry) int { return b.GetValidFrom().AsTime().Compare(a.GetValidFrom().AsTime()) })
		if !byDate || len(slices.Compact(slices.Sorted(slices.Values(seqs)))) != 60 || newer && !slices.Equal(seqs, want) {
			t.Errorf("the pages have %v, and the other way %v", seqs, want)
		}
		want = seqs
	}
}

func TestTotalsCountAllHerFactsWhateverIsChosen(t *testing.T) {
	facts := []*lacunav1.NewFact{about("Ada"), about("Ada", "Bob"), about("Ada"), about("ADA"), about("Bob")}
	for i, fact := range facts {
		fact.ValidFrom = year(2001 + i/2)
	}
	facts[2].Type = "other"
	console, compliance := start(t, facts...)
	must(compliance.ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Facts: []uint64{1}, Reason: "case 1"}}))
	hold := must(compliance.PlaceHold(t.Context(), &lacunav1.PlaceHoldRequest{Subject: "Bob", Reason: "case 2"})).GetHold().GetSeq()
	for want, req := range map[uint64]*lacunav1.GetPersonRequest{
		1: {Dated: &lacunav1.Period{From: year(2001), To: year(2002)}, Type: "t", Beyond: 2},
		2: {Shared: true},
		3: {Dated: &lacunav1.Period{From: year(2002)}},
	} {
		req.Subjects = []string{"Ada"}
		p := must(console.GetPerson(t.Context(), req))
		got := fmt.Sprint(p.GetFacts(), p.GetErased(), p.GetShared(),
			words(p.GetSpellings()), words(p.GetOtherSpellings()), words(p.GetTypes()), words(p.GetYears()))
		if got != "3 1 1 [Ada 2] [ADA 1] [t 2 other 1] [2001 2 2002 1]" {
			t.Errorf("the totals are %s", got)
		}
		if kept := p.GetBlockers(); len(kept) != 1 || kept[0].GetSeq() != hold || kept[0].GetFacts() != 1 {
			t.Errorf("her facts are kept by %v", kept)
		}
		if len(p.GetEntries()) != 1 || p.GetEntries()[0].GetSeq() != want {
			t.Errorf("%v chooses %v", req, p.GetEntries())
		}
	}
}
