package deletionledger

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

// provingDays is on how many days the daemon must run before a jump of its clock is believed.
const provingDays = 7

// Expire begins the day's segment, under the origin in force. Then it drops each
// segment whose last possible line is older than the retention, and says so.
// The daemon calls it as it starts, and then at least every hour. It drops another
// daemon's segments a day later than that one would, since that one may be gone for good.
func (l *Ledger) Expire() error {
	// A failure does not stop the rest: on a full disk, dropping a segment makes room.
	beginErr := l.append(0, nil)
	names, err := segments(l.Dir)
	if err != nil {
		return cmp.Or(beginErr, err)
	}
	now := l.Now().UTC()
	proven := provenTime(seriesOf(names, l.Member), now)
	var kept []string
	for _, name := range names {
		end := dayOf(name).Add(day).Add(l.Retention)
		if memberOf(name) != l.Member {
			end = end.Add(day)
		}
		if !proven.Before(end) {
			err = errors.Join(err, l.drop(name))
		} else if !now.Before(end) {
			kept = append(kept, name)
		}
	}
	if len(kept) > 0 {
		l.Log.Warn("segments of the deletion ledger are past the retention by the clock, but the clock has jumped or the daemon was off; "+
			"they are kept until the daemon has run on more days", "segments", len(kept), "oldest", kept[0], "days", provingDays)
	}
	return errors.Join(beginErr, err)
}

// provenTime is now, less the recent days that have no segment. Each day on which
// the daemon runs has one, and it cannot tell a pause from a clock that jumped.
func provenTime(names []string, now time.Time) time.Time {
	proven := now
	later := now.Truncate(day)
	steps := 0
	for _, name := range slices.Backward(names) {
		earlier := dayOf(name)
		if !earlier.Before(later) {
			continue
		}
		if later.Sub(earlier) > day {
			// One day more, since the clock may have jumped at any hour.
			skippedDays := int((later.Unix()-earlier.Unix())/int64(day/time.Second)) + 1
			proven = proven.AddDate(0, 0, -skippedDays)
		}
		later = earlier
		steps++
		if steps == provingDays {
			break
		}
	}
	return proven
}

// segmentFor returns the segment of a line that is written now. A clock that has
// fallen behind gets a recent one, since that of its own day might expire at once.
func (l *Ledger) segmentFor(all []string, now time.Time) string {
	today := segmentName(now, l.Member)
	names := seriesOf(all, l.Member)
	if len(names) == 0 {
		return today
	}
	return max(today, names[max(0, len(names)-1-provingDays)])
}

func (l *Ledger) drop(name string) error {
	path := filepath.Join(l.Dir, name)
	if err := errors.Join(l.Disk.Remove(path), l.Disk.SyncDir(l.Dir)); err != nil {
		return fmt.Errorf("segment %s has expired, and the storage did not drop it: %w", name, err)
	}
	l.mu.Lock()
	if memberOf(name) == l.Member {
		l.last.path = cmp.Or(l.last.path, path) // an empty folder no longer means a new ledger
	}
	l.mu.Unlock()
	return l.append(1, func(int) Line {
		return Line{Event: Expired, Dropped: name, Statement: "this segment had passed the retention, and was dropped"}
	})
}
