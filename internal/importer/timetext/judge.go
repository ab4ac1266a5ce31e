package timetext

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Judge decides whether the dates of one file put the day or the month
// first. 01/02/2024 cannot tell, but a 31/01/2024 anywhere in the file does.
type Judge struct {
	clock *Clock
	// open holds the orders that every date so far allows, and decidedAt the line that left only one.
	open      []Order
	decidedAt int
	// doubtAt is the first line that the two orders read as different days.
	doubtAt int
	// By order: the first time in the file, and the first problem that only this order has.
	firsts   [2]*time.Time
	problems [2]*Problem
}

// A Problem is one that only the whole file shows, and the first line that has it.
type Problem struct {
	Line int
	Err  error
}

var errAmbiguous = errors.New("is ambiguous: no date in the file shows whether the day or the month comes first; " +
	"give --time-format dmy or --time-format mdy")

// NewJudge begins a file.
func (c *Clock) NewJudge() *Judge { return &Judge{clock: c, open: c.orders} }

// Read returns a time that text may stand for.
func (j *Judge) Read(text string, line int) (time.Time, error) {
	readings, fits := j.parse(text)
	if !fits[dayFirst] && !fits[monthFirst] {
		return time.Time{}, j.unreadable(text)
	}
	if len(j.open) == 2 && fits[dayFirst] != fits[monthFirst] {
		j.open = slices.DeleteFunc(slices.Clone(j.open), func(o Order) bool { return !fits[o] })
		j.decidedAt = line
	}
	if len(j.open) == 2 && !readings[dayFirst].time.Equal(readings[monthFirst].time) {
		j.doubtAt = cmp.Or(j.doubtAt, line)
	}
	var t time.Time
	for _, order := range j.open {
		var err error
		t, err = j.clock.place(readings[order])
		if err != nil && (len(j.open) == 1 || errors.Is(err, errNoZone)) {
			return t, err
		}
		if err != nil && j.problems[order] == nil {
			j.problems[order] = &Problem{line, err}
		}
		if j.firsts[order] == nil {
			j.firsts[order] = new(t)
		}
	}
	return t, nil
}

func (j *Judge) parse(text string) (readings [2]reading, fits [2]bool) {
	for _, order := range j.open {
		readings[order], fits[order] = j.clock.parse(text, order)
		if fits[order] && !readings[order].ordered {
			return [2]reading{readings[order], readings[order]}, [2]bool{true, true}
		}
	}
	return readings, fits
}

func (j *Judge) unreadable(text string) error {
	if j.decidedAt != 0 {
		if _, fits := j.clock.parse(text, 1-j.open[0]); fits {
			return fmt.Errorf("has day and month the other way round from line %d; one --time-format cannot fit both, "+
				"so correct the file", j.decidedAt)
		}
	}
	return j.clock.unreadable
}

// Verdict returns the order in which to read the file's dates, once it has read them all.
func (j *Judge) Verdict() (Order, *Problem) {
	if len(j.open) == 2 && j.doubtAt != 0 {
		return 0, &Problem{j.doubtAt, errAmbiguous}
	}
	return j.open[0], j.problems[j.open[0]]
}

// First returns the file's first time as the verdict reads it. The file must have one.
func (j *Judge) First() time.Time { return *j.firsts[j.open[0]] }
