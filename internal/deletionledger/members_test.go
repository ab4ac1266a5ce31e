package deletionledger_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

const memberA, memberB = "00000000000000aa", "00000000000000bb"

func asMember(o deletionledger.Options, id string) *deletionledger.Ledger {
	o.Member = id
	o.Voters = func() []string { return []string{memberA, memberB} }
	return deletionledger.New(o)
}

func summaryOf(t *testing.T, dir string, now time.Time) *deletionledger.Summary {
	t.Helper()
	summary, err := deletionledger.Summarize(dir, now)
	check(t, err)
	return summary
}

func TestMembersShareAFolderAndDropWhatAnEarlierWriterLeft(t *testing.T) {
	var now time.Time
	o := options(t, &now)
	check(t, deletionledger.New(o).Record(officer, []deletionledger.Removal{{Fact: 1}}))
	a, b := asMember(o, memberA), asMember(o, memberB)
	check(t, a.Record(officer, []deletionledger.Removal{{Fact: 2}}))
	check(t, b.Record(officer, []deletionledger.Removal{{Fact: 3}}))
	check(t, a.Record(officer, []deletionledger.Removal{{Fact: 4}}))
	var removed []string
	for r, err := range deletionledger.Read(o.Dir) {
		check(t, err)
		if r.Line.Event == deletionledger.Removed {
			removed = append(removed, r.Segment+" "+r.Line.String())
		}
	}
	ofA, ofB := "2030-01-01."+memberA+".jsonl", "2030-01-01."+memberB+".jsonl"
	if want := []string{ofA + " fact 2", ofA + " fact 4", ofB + " fact 3", "2030-01-01.jsonl fact 1"}; !slices.Equal(removed, want) {
		t.Errorf("got %q, want %q", removed, want)
	}

	// Only a goes on.
	for _, want := range []int{3, 3, 2, 0} {
		now = now.Add(day)
		check(t, a.Expire())
		left, err := filepath.Glob(filepath.Join(o.Dir, "2030-01-01.*"))
		check(t, err)
		if gaps := summaryOf(t, o.Dir, now).Gaps; len(left) != want || len(gaps) > 0 {
			t.Errorf("on %s there are %q, with the gaps %q", now, left, gaps)
		}
	}
}

func TestAReaderMissesEachMembersSegments(t *testing.T) {
	var now time.Time
	o := options(t, &now)
	a, b := asMember(o, memberA), asMember(o, memberB)
	for range 2 {
		check(t, a.Expire())
		check(t, b.Expire())
		now = now.Add(day)
	}
	for i, words := range []string{"is missing", "has no segment here"} {
		check(t, os.Remove(filepath.Join(o.Dir, []string{"2030-01-01.", "2030-01-02."}[i]+memberB+".jsonl")))
		if gaps := summaryOf(t, o.Dir, now).Gaps; len(gaps) != 1 || !strings.Contains(gaps[0], memberB) || !strings.Contains(gaps[0], words) {
			t.Errorf("the gaps are %q, want one with %q", gaps, words)
		}
	}
}

func TestTheRestoredOriginIsCurrentThoughAnOldMemberWritesOn(t *testing.T) {
	var now time.Time
	o := options(t, &now)
	o.Eras = deletionledger.History{{Origin: "first"}}
	old := asMember(o, memberB)
	check(t, old.Expire())
	o.Eras = append(o.Eras, deletionledger.Era{Origin: "second", First: 9})
	for _, restored := range []*deletionledger.Ledger{deletionledger.New(o), asMember(o, memberA)} {
		check(t, restored.Expire())
		now = now.Add(day)
		check(t, old.Expire())
		if current := summaryOf(t, o.Dir, now).Current; current != "second" {
			t.Errorf("the current origin is %q", current)
		}
	}
}
