package certificate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Debt is what an erasure left of its target for one cause. Each list is ascending.
type Debt struct {
	Cause entryv1.Cause
	// Facts are owed whole, and PartsOf are the facts of which only parts are.
	Facts, PartsOf            []chain.Seq
	Names, StreamNames, Blobs []chain.BlobNumber
}

var causes = map[entryv1.Cause]string{
	entryv1.Cause_CAUSE_WITHHELD: "kept by a hold or a retention rule, or needed by a fact that stays",
	entryv1.Cause_CAUSE_OTHERS:   "left by choice, as also or only about someone else",
	entryv1.Cause_CAUSE_SPELLING: "left by choice, as under a name that differs only in letter case",
}

// Why gives the cause in plain words.
func (d Debt) Why() string { return causes[d.Cause] }

// Count returns how many things are owed. The parts of one fact count as one.
func (d Debt) Count() int {
	return len(d.Facts) + len(d.PartsOf) + len(d.Names) + len(d.StreamNames) + len(d.Blobs)
}

// What lists the things by number, with room for at most some runs in each list.
func (d Debt) What(dash string, most int) string {
	lists := []string{
		labelled("facts", d.Facts, dash, most),
		labelled("parts of facts", d.PartsOf, dash, most),
		labelled("names", d.Names, dash, most),
		labelled("stream names", d.StreamNames, dash, most),
		labelled("other blobs", d.Blobs, dash, most),
	}
	return strings.Join(slices.DeleteFunc(lists, func(list string) bool { return list == "" }), "; ")
}

func labelled[N ~uint64](label string, numbers []N, dash string, most int) string {
	text, left := Runs(numbers, dash, most)
	switch {
	case left > 0:
		return fmt.Sprintf("%s %s and %d more", label, text, left)
	case text != "":
		return label + " " + text
	}
	return ""
}

func debtsOf(owed []*entryv1.Owed) (debts []Debt) {
	byCause := map[entryv1.Cause]*Debt{}
	for _, item := range owed {
		if byCause[item.GetCause()] == nil {
			byCause[item.GetCause()] = &Debt{Cause: item.GetCause()}
		}
		byCause[item.GetCause()].add(item)
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		d := byCause[cause]
		slices.Sort(d.Facts)
		slices.Sort(d.PartsOf)
		slices.Sort(d.Names)
		slices.Sort(d.StreamNames)
		slices.Sort(d.Blobs)
		debts = append(debts, *d)
	}
	return debts
}

func (d *Debt) add(item *entryv1.Owed) {
	blob := chain.RefFromProto(item.GetBlob())
	switch {
	case len(item.GetParts()) > 0:
		d.PartsOf = append(d.PartsOf, chain.Seq(item.GetSeq()))
	case item.GetSeq() != 0:
		d.Facts = append(d.Facts, chain.Seq(item.GetSeq()))
	case blob.Sharing == chain.SharedName:
		d.Names = append(d.Names, blob.Number)
	case blob.Sharing == chain.SharedStream:
		d.StreamNames = append(d.StreamNames, blob.Number)
	default:
		d.Blobs = append(d.Blobs, blob.Number)
	}
}

// OwedCount returns how many things the erasure lists as owed.
func (c *Certificate) OwedCount() (count int) {
	for _, d := range c.Owed {
		count += d.Count()
	}
	return count
}

// Warning is "" if the erasure lists nothing that it left of its target. Otherwise it must stand above all else.
func (c *Certificate) Warning() string {
	if c.OwedCount() > 0 {
		return fmt.Sprintf("NOT EVERYTHING WAS REMOVED. The erasure left some of its target, and lists that as owed: %d in all. "+
			"Only the certificate of a later erasure can show that it has gone since.", c.OwedCount())
	}
	if len(c.Withheld) > 0 {
		return "NOT EVERYTHING WAS REMOVED. A hold or a retention rule kept some of the erasure's target."
	}
	return ""
}
