package accesslog

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A span is a stretch of time, in nanoseconds since 1970.
type span struct{ from, to int64 }

func (s span) overlaps(other span) bool { return s.from < other.to && other.from < s.to }

// holesIn returns, in order, what some spans leave of a whole.
func holesIn(spans []span, whole span) (holes []span) {
	reached := whole.from
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return cmp.Compare(a.from, b.from) }) {
		if s.from > reached {
			holes = append(holes, span{reached, s.from})
		}
		reached = max(reached, s.to)
	}
	if reached < whole.to {
		holes = append(holes, span{reached, whole.to})
	}
	return holes
}

// within returns the part of a span that lies in another. One of no length counts too, for a clock that stood still.
func (s span) within(other span) (_ span, found bool) {
	found = s.to >= other.from && s.from < other.to && (s.to > other.from || s.from == s.to)
	return span{max(s.from, other.from), min(s.to, other.to)}, found
}

type gap struct {
	span
	cause  string
	member uint64
}

// coverage works out what the segments that were read cannot speak for.
type coverage struct {
	duties
	o     *Options
	shelf *shelf
	logs  map[uint64]*memberLog
	// expiries has, by the start of a segment, when the one before it expires.
	expiries map[int64]int64
	// certain are gaps whoever led.
	certain []gap
	// damaged are the hours of the segments that did not pass their check.
	damaged []span
}

// A memberLog is what was read of one member's log, or under the id 0 of a single daemon's.
type memberLog struct {
	name    string
	joined  bool
	covered []span
	stated  []gap
}

func newCoverage(o *Options, all *shelf) *coverage {
	c := &coverage{o: o, shelf: all, logs: map[uint64]*memberLog{}, expiries: map[int64]int64{}}
	c.duties = duties{successions: map[string]succession{}, witnessed: map[uint64][]span{}}
	for _, p := range all.peers {
		c.logOf(p.GetId()).name = p.GetName()
	}
	// An open period goes on, whatever the other members' clocks say.
	for member, periods := range all.unwritten {
		c.logOf(member).covered = []span{{periods[len(periods)-1].GetFrom(), math.MaxInt64}}
	}
	return c
}

func (c *coverage) logOf(member uint64) *memberLog {
	if c.logs[member] == nil {
		c.logs[member] = new(memberLog)
	}
	return c.logs[member]
}

func (c *coverage) add(s *accesslogv1.Segment) {
	c.duties.add(s)
	member := s.GetMember().GetId()
	log := c.logOf(member)
	log.name = s.GetMember().GetName()
	log.joined = s.GetJoined()
	for _, stated := range s.GetGaps() {
		log.stated = append(log.stated, gap{span{stated.GetFrom(), stated.GetTo()}, stated.GetCause(), member})
	}
	if n := len(log.covered); n > 0 && log.covered[n-1].to == s.GetFrom() {
		log.covered[n-1].to = s.GetTo()
		return
	}
	log.covered = append(log.covered, span{s.GetFrom(), s.GetTo()})
	if s.GetPrevious() != "" {
		c.expiries[s.GetFrom()] = s.GetPreviousExpiresAt()
	}
}

// addLost notes a segment in which facts were given that a restore has lost. Nothing tells any more whom they were about.
func (c *coverage) addLost(s *accesslogv1.Segment) {
	lost := gap{span{s.GetOpenedAt(), s.GetTo()}, lacunav1.GapLostFacts, s.GetMember().GetId()}
	if n := len(c.certain); n == 0 || c.certain[n-1] != lost {
		c.certain = append(c.certain, lost)
	}
}

// gaps returns all that is not covered of a span, oldest first. If refusals are asked about, a member counts while it does not lead, too.
func (c *coverage) gaps(asked span, withRefusals bool) (gaps []*lacunav1.AccessGap) {
	born := c.o.Began[0].UnixNano()
	onDuty := c.byMember(born)
	for member := range c.logs {
		if withRefusals && member != 0 {
			onDuty[member] = append(onDuty[member], c.membership(member))
		}
	}
	all := slices.Concat(c.certain, c.logOf(0).stated)
	for _, member := range slices.Sorted(maps.Keys(onDuty)) {
		for _, g := range c.gapsOf(member, born) {
			for _, duty := range onDuty[member] {
				if part, found := g.within(duty); found {
					all = append(all, gap{part, g.cause, member})
				}
			}
		}
	}
	now := c.o.Now().UnixNano()
	for _, g := range merge(all) {
		if g.to == math.MaxInt64 {
			g.to = max(g.from, now)
		}
		if part, found := g.within(asked); found {
			gaps = append(gaps, &lacunav1.AccessGap{
				From: timestamppb.New(timeOf(part.from)), To: timestamppb.New(timeOf(part.to)), Cause: g.cause,
				Member: cmp.Or(c.logOf(g.member).name, c.nameOf(g.member)),
			})
		}
	}
	return gaps
}

// membership returns when a member may have refused calls. With none of its segments, that is since the era began.
func (c *coverage) membership(member uint64) span {
	period := span{c.o.Began[len(c.o.Began)-1].UnixNano(), math.MaxInt64}
	if covered := c.logOf(member).covered; len(covered) > 0 {
		period = covered[0]
		for _, s := range covered {
			period = span{min(period.from, s.from), max(period.to, s.to)}
		}
	}
	for _, p := range c.shelf.peers {
		if p.GetId() == member {
			period.to = max(period.from, cmp.Or(p.RemovedAt, math.MaxInt64))
		}
	}
	return period
}

// gapsOf returns all that a member's log lacks. The log of the single daemon that it may have been counts as its own.
func (c *coverage) gapsOf(member uint64, born int64) []gap {
	log := c.logOf(member)
	var gaps []gap
	if member != 0 {
		gaps = slices.Clone(log.stated)
	}
	for _, hole := range holesIn(slices.Concat(log.covered, c.logOf(0).covered), span{born, math.MaxInt64}) {
		gaps = append(gaps, gap{hole, c.causeOf(member, hole, hole.from == born && !log.joined), member})
	}
	return gaps
}

// merge sorts gaps, and joins those of one member and cause that touch.
func merge(all []gap) (merged []gap) {
	slices.SortStableFunc(all, func(a, b gap) int { return cmp.Compare(a.from, b.from) })
	last := map[uint64]int{}
	for _, g := range all {
		i, found := last[g.member]
		if found && merged[i].cause == g.cause && merged[i].to >= g.from {
			merged[i].to = max(merged[i].to, g.to)
			continue
		}
		last[g.member] = len(merged)
		merged = append(merged, g)
	}
	return merged
}

// causeOf says why no segment covers a span, by what the segment after it knows.
func (c *coverage) causeOf(member uint64, hole span, isFirst bool) string {
	expiry, hasPrevious := c.expiries[hole.to]
	restoredIn := func(began int64) bool { return hole.from <= began && began <= hole.to }
	switch {
	case hasPrevious && expiry <= c.o.Clock().UnixNano():
		return lacunav1.GapExpired
	case c.shelf.absence(member) != "":
		return c.shelf.absence(member)
	case slices.ContainsFunc(c.damaged, hole.overlaps):
		return lacunav1.GapDamaged
	case hasPrevious:
		return lacunav1.GapMissing
	}
	for _, began := range c.o.Began[1:] {
		if restoredIn(began.UnixNano()) {
			return lacunav1.GapRestore
		}
	}
	if isFirst {
		return lacunav1.GapBeforeLog
	}
	return lacunav1.GapMissing
}
