package deletionledger_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

// live starts a daemon on each of some days, which removes a fact, and leaves the clock at the next day.
func live(t *testing.T, o deletionledger.Options, now *time.Time, days int, fact chain.Seq) {
	t.Helper()
	for range days {
		l := deletionledger.New(o)
		check(t, l.Record(officer, []deletionledger.Removal{{Fact: fact}}))
		check(t, l.Expire())
		*now = now.Add(day)
	}
}

func linesAbout(t *testing.T, dir string, fact chain.Seq) (lines int) {
	t.Helper()
	for r, err := range deletionledger.Read(dir) {
		check(t, err)
		if r.Line.Fact == fact {
			lines++
		}
	}
	return lines
}

func TestAWrongClockDropsNothingWithinItsRetention(t *testing.T) {
	for _, jump := range []time.Duration{30 * day, 400 * day, 36500 * day, -400 * day} {
		for _, wrongDays := range []int{1, 6} {
			var now time.Time
			o := options(t, &now)
			o.Retention = 30 * day
			live(t, o, &now, 10, 1)
			now = now.Add(jump)
			live(t, o, &now, wrongDays, 2)
			now = now.Add(-jump)
			live(t, o, &now, 10, 3)
			for fact, want := range map[chain.Seq]int{1: 10, 2: wrongDays, 3: 10} {
				if got := linesAbout(t, o.Dir, fact); got != want {
					t.Errorf("%v off for %d days: %d lines about fact %d are left of %d", jump, wrongDays, got, fact, want)
				}
			}
		}
	}
}

func TestALongPauseCountsAfterAWeek(t *testing.T) {
	var now time.Time
	o := options(t, &now)
	o.Retention = 30 * day
	live(t, o, &now, 1, 1)
	now = now.Add(400 * day)
	for range 8 {
		check(t, deletionledger.New(o).Expire())
		now = now.Add(day)
	}
	if _, err := os.Stat(filepath.Join(o.Dir, "2030-01-01.jsonl")); !os.IsNotExist(err) {
		t.Errorf("the old segment gives %v", err)
	}
}
