package deletionledger_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

func summarize(t *testing.T, dir string, now time.Time) *deletionledger.Summary {
	t.Helper()
	s, err := deletionledger.Summarize(dir, now)
	check(t, err)
	return s
}

// relation judges the one line about a fact.
func relation(t *testing.T, dir string, now time.Time, fact chain.Seq, origin string) deletionledger.Relation {
	t.Helper()
	for r, err := range deletionledger.Read(dir) {
		check(t, err)
		if r.Line.Fact == fact {
			relation, _ := summarize(t, dir, now).Relate(r.Line, origin)
			return relation
		}
	}
	t.Fatalf("no line is about fact %d", fact)
	return 0
}

func TestALineIsAboutTheFactOfItsOwnHistory(t *testing.T) {
	const same, other, undecided = deletionledger.SameFact, deletionledger.OtherFact, deletionledger.Undecided
	opened := time.Date(2029, 1, 1, 0, 0, 0, 0, time.UTC)
	before, after := opened.AddDate(0, 6, 0), time.Date(2030, 1, 1, 23, 40, 0, 0, time.UTC)
	a := deletionledger.Era{Origin: "a", Began: opened}
	restored := func(origin string, first chain.Seq, at time.Time) deletionledger.History {
		return deletionledger.History{a, {Origin: origin, First: first, Began: at}}
	}
	for name, c := range map[string]struct {
		// Facts 5 and 15 are removed in one history, and then the daemon starts in another.
		written, started deletionledger.History
		low, high        deletionledger.Relation
	}{
		"no restore":                     {deletionledger.History{a}, deletionledger.History{a}, same, same},
		"a restore":                      {deletionledger.History{a}, restored("b", 10, after), same, other},
		"a second restore":               {restored("b", 10, before), restored("c", 10, after), same, other},
		"a new ledger":                   {deletionledger.History{a}, deletionledger.History{{Origin: "n"}}, other, other},
		"0.1, and no restore":            {nil, deletionledger.History{a}, same, same},
		"0.1, and then a restore":        {nil, restored("b", 10, after), same, other},
		"0.1, after a restore":           {nil, restored("b", 10, before), same, same},
		"0.1, and a restore of no time":  {nil, restored("b", 10, time.Time{}), same, undecided},
		"0.1, and a restore dated ahead": {nil, restored("b", 10, after.AddDate(1, 0, 0)), same, undecided},
		"0.1, and then a new ledger":     {nil, deletionledger.History{{Origin: "n", Began: after}}, other, other},
	} {
		// The start comes within the same segment, and in a later one.
		for _, pause := range []time.Duration{20 * time.Minute, day} {
			var now time.Time
			o := options(t, &now)
			o.Eras = c.written
			check(t, deletionledger.New(o).Record(officer, []deletionledger.Removal{{Fact: 5}, {Fact: 15}}))
			now = now.Add(pause)
			o.Eras = c.started
			check(t, deletionledger.New(o).Expire())
			current := summarize(t, o.Dir, now).Current
			low, high := relation(t, o.Dir, now, 5, current), relation(t, o.Dir, now, 15, current)
			if current != c.started.Origin() || low != c.low || high != c.high {
				t.Errorf("%s: under %q the relations are %d and %d", name, current, low, high)
			}
		}
	}
}

func TestWhateverGoesBeforeTheNewestSegmentIsMissed(t *testing.T) {
	var now time.Time
	o := options(t, &now)
	o.Retention = 4 * day
	for range 3 { // before anything has expired, and after
		live(t, o, &now, 3, 1)
		then := now.Add(-day)
		if gaps := summarize(t, o.Dir, then).Gaps; len(gaps) > 0 {
			t.Fatalf("a whole ledger has the gaps %q", gaps)
		}
		paths, _ := filepath.Glob(filepath.Join(o.Dir, "*"))
		for _, path := range paths[:len(paths)-1] {
			whole, err := os.ReadFile(path)
			check(t, err)
			missed := func(what string) {
				if len(summarize(t, o.Dir, then).Gaps) == 0 {
					t.Errorf("%s without %s is not missed", filepath.Base(path), what)
				}
			}
			for line := range bytes.Lines(whole) {
				check(t, os.WriteFile(path, bytes.Replace(whole, line, nil, 1), 0o600))
				missed(string(line))
			}
			check(t, os.Truncate(path, 0))
			missed("any line")
			check(t, os.Remove(path))
			missed("its file")
			check(t, os.WriteFile(path, whole, 0o600))
		}
	}
}

func TestAFolderThatGoesUnderTheDaemonIsMissed(t *testing.T) {
	for _, pause := range []time.Duration{0, day} {
		var now time.Time
		o := options(t, &now)
		l := deletionledger.New(o)
		check(t, l.Record(officer, []deletionledger.Removal{{Fact: 1}}))
		check(t, os.RemoveAll(o.Dir))
		now = now.Add(pause)
		check(t, l.Expire())
		if len(summarize(t, o.Dir, now).Gaps) == 0 {
			t.Errorf("after %v nothing is missed", pause)
		}
	}
}
