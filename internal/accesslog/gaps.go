package accesslog

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A span is a stretch of time, in nanoseconds since 1970.
type span struct{ from, to int64 }

func (s span) overlaps(other span) bool { return s.from < other.to && other.from < s.to }

type gap struct {
	span
	cause string
}

// coverage works out what the segments that were read cannot speak for.
type coverage struct {
	covered []span
	// expiries has, by the start of a segment, when the one before it expires.
	expiries map[int64]int64
	stated   []gap
	// damaged are the hours of the segments that did not pass their check.
	damaged []span
}

func newCoverage() *coverage { return &coverage{expiries: map[int64]int64{}} }

func (c *coverage) add(s *accesslogv1.Segment) {
	for _, stated := range s.GetGaps() {
		c.stated = append(c.stated, gap{span{stated.GetFrom(), stated.GetTo()}, stated.GetCause()})
	}
	if n := len(c.covered); n > 0 && c.covered[n-1].to == s.GetFrom() {
		c.covered[n-1].to = s.GetTo()
		return
	}
	c.covered = append(c.covered, span{s.GetFrom(), s.GetTo()})
	if s.GetPrevious() != "" {
		c.expiries[s.GetFrom()] = s.GetPreviousExpiresAt()
	}
}

// addLost notes a segment in which facts were given that a restore has lost. Nothing tells any more whom they were about.
func (c *coverage) addLost(s *accesslogv1.Segment) {
	lost := gap{span{s.GetOpenedAt(), s.GetTo()}, lacunav1.GapLostFacts}
	if n := len(c.stated); n == 0 || c.stated[n-1] != lost {
		c.stated = append(c.stated, lost)
	}
}

// gaps returns all that is not covered of a span, oldest first.
func (c *coverage) gaps(o *Options, asked span) (gaps []*lacunav1.AccessGap) {
	all := c.stated
	slices.SortFunc(c.covered, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	born := o.Began[0].UnixNano()
	reached := born
	for _, covered := range c.covered {
		if covered.from > reached {
			hole := span{reached, covered.from}
			all = append(all, gap{hole, c.causeOf(o, hole, reached == born)})
		}
		reached = max(reached, covered.to)
	}
	slices.SortStableFunc(all, func(a, b gap) int { return cmp.Compare(a.from, b.from) })
	var merged []gap
	for _, g := range all {
		if n := len(merged); n > 0 && merged[n-1].cause == g.cause && merged[n-1].to >= g.from {
			merged[n-1].to = max(merged[n-1].to, g.to)
		} else {
			merged = append(merged, g)
		}
	}
	for _, g := range merged {
		// A gap of no length counts too, for a clock that stood still.
		if g.to >= asked.from && g.from < asked.to && (g.to > asked.from || g.from == g.to) {
			from, to := timeOf(max(g.from, asked.from)), timeOf(min(g.to, asked.to))
			gaps = append(gaps, &lacunav1.AccessGap{From: timestamppb.New(from), To: timestamppb.New(to), Cause: g.cause})
		}
	}
	return gaps
}

// causeOf says why no segment covers a span, by what the segment after it knows.
func (c *coverage) causeOf(o *Options, hole span, isFirst bool) string {
	expiry, hasPrevious := c.expiries[hole.to]
	restoredIn := func(began int64) bool { return hole.from <= began && began <= hole.to }
	switch {
	case hasPrevious && expiry <= o.Clock().UnixNano():
		return lacunav1.GapExpired
	case slices.ContainsFunc(c.damaged, hole.overlaps):
		return lacunav1.GapDamaged
	case hasPrevious:
		return lacunav1.GapMissing
	}
	for _, began := range o.Began[1:] {
		if restoredIn(began.UnixNano()) {
			return lacunav1.GapRestore
		}
	}
	if isFirst {
		return lacunav1.GapBeforeLog
	}
	return lacunav1.GapMissing
}
