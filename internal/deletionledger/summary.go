package deletionledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Summary is what a reader must know of a whole deletion ledger to judge one line.
type Summary struct {
	// Gaps says what is missing, though it had not expired.
	Gaps []string
	// Current is the origin of the latest line, or "" if no line has one.
	Current string

	histories map[string]History
	// writers has each member that a line names or that has a segment, and "" for a single daemon.
	writers map[string]bool
	// first is the earliest line that states a history.
	first Line
}

// A segmentFound is what Summarize saw of one segment.
type segmentFound struct {
	head Line
	// position is that of the last line that could be read, and lines also counts those that could not.
	position, lines int
	began           bool
}

// Summarize reads a deletion ledger through, and changes nothing.
func Summarize(dir string, now time.Time) (*Summary, error) {
	s := &Summary{histories: map[string]History{}, writers: map[string]bool{}}
	found := map[string]*segmentFound{}
	var dropped []string
	// By writer: its last line with an origin, and the last of those whose time can be right.
	last, lastSound := map[string]Line{}, map[string]Line{}
	for r, err := range Read(dir) {
		if err != nil {
			return nil, err
		}
		if found[r.Segment] == nil {
			found[r.Segment] = new(segmentFound)
		}
		s.count(found[r.Segment], r)
		if r.Line.Event == Expired {
			dropped = append(dropped, r.Line.Dropped)
		}
		s.learn(r.Line)
		if r.Line.Origin != "" {
			last[memberOf(r.Segment)] = r.Line
			// A line from a clock that was ahead stands last, and may be old.
			if !r.Line.Time.After(now.Add(day)) {
				lastSound[memberOf(r.Segment)] = r.Line
			}
		}
	}
	s.Current = cmp.Or(s.latestOrigin(lastSound), s.latestOrigin(last))
	names, err := segments(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		s.writers[memberOf(name)] = true
	}
	for _, member := range slices.Sorted(maps.Keys(s.writers)) {
		s.findMissing(member, seriesOf(names, member), found, seriesOf(dropped, member), now)
	}
	return s, nil
}

// latestOrigin picks among the writers' last lines. A member of a lost cluster may go on writing after the restore.
func (s *Summary) latestOrigin(lasts map[string]Line) string {
	var latest Line
	for _, member := range slices.Sorted(maps.Keys(lasts)) {
		line := lasts[member]
		if s.isRestoredFrom(line.Origin, latest.Origin) || line.Time.After(latest.Time) && !s.isRestoredFrom(latest.Origin, line.Origin) {
			latest = line
		}
	}
	return latest.Origin
}

func (s *Summary) isRestoredFrom(origin, earlier string) bool {
	return origin != earlier && slices.ContainsFunc(s.histories[origin], func(era Era) bool { return era.Origin == earlier })
}

func (s *Summary) count(segment *segmentFound, r Reading) {
	afterUnreadable := segment.lines > segment.position // which may have been many lines
	segment.lines++
	if r.Problem != "" {
		return
	}
	if r.Line.Position > segment.lines && !afterUnreadable {
		s.gapf("%s lacks the lines from %d to %d", r.Segment, segment.lines, r.Line.Position-1)
	}
	segment.lines = max(segment.lines, r.Line.Position)
	segment.position = segment.lines
	segment.began = segment.began || r.Line.Event == Began
	if r.Line.Event == Segment {
		segment.head = r.Line
	}
}

func (s *Summary) learn(line Line) {
	if len(s.first.Eras) == 0 {
		s.first = line
	}
	for _, member := range line.Members {
		s.writers[member] = true
	}
	for i, era := range line.Eras {
		s.histories[era.Origin] = line.Eras[:i+1]
	}
}

// findMissing holds the first line of each of a writer's segments against the segment that it says came before.
func (s *Summary) findMissing(member string, names []string, found map[string]*segmentFound, dropped []string, now time.Time) {
	if len(names)+len(dropped) == 0 {
		s.gapf("member %s has no segment here; if it has a folder of its own, copy the segments of all members into one", member)
	}
	for i, name := range names {
		segment := found[name]
		if segment == nil {
			s.gapf("%s is empty", name)
			continue
		}
		head := segment.head
		previous := found[head.Previous]
		switch {
		case head.Previous == "":
			if i == 0 && !segment.began && len(dropped) == 0 {
				s.gapf("the segments before %s are missing, and no line says that they expired", name)
			}
		case previous != nil:
			if previous.lines < head.PreviousLines {
				s.gapf("%s had %d lines, and has %d", head.Previous, head.PreviousLines, previous.lines)
			}
		case slices.Contains(dropped, head.Previous) || slices.Contains(names, head.Previous):
		case head.Previous < names[0] && hasExpired(head.Previous, head.Retention, now):
			// A crash can come between dropping a segment and saying so.
		default:
			s.gapf("%s is missing, and no line says that it expired", head.Previous)
		}
	}
}

func hasExpired(name, retention string, now time.Time) bool {
	d, err := parsePeriod(retention)
	return err == nil && !now.Before(dayOf(name).Add(day).Add(d))
}

func (s *Summary) gapf(format string, args ...any) {
	s.Gaps = append(s.Gaps, fmt.Sprintf(format, args...))
}

// Origins returns every origin that the ledger knows, sorted.
func (s *Summary) Origins() []string { return slices.Sorted(maps.Keys(s.histories)) }

// Relation says whether a line is about the fact that its seq names under some origin.
type Relation int

// The relations.
const (
	SameFact Relation = iota
	OtherFact
	// Undecided is for a line that may be from either side of a restore.
	Undecided
)

// Relate judges a line about a fact against an origin that the ledger knows. It also
// returns the origin that the line was written under, or "" if that is not known.
func (s *Summary) Relate(line Line, origin string) (_ Relation, writtenUnder string) {
	if line.Origin == origin {
		return SameFact, origin
	}
	asked := s.histories[origin]
	possible := s.historiesOf(line)
	writtenUnder = line.Origin
	if len(possible) == 1 {
		writtenUnder = possible[0].Origin()
	}
	same := 0
	for _, h := range possible {
		if h.originAt(line.FactSeq()) == asked.originAt(line.FactSeq()) {
			same++
		}
	}
	switch {
	case len(possible) == 0 || len(asked) == 0:
		return Undecided, writtenUnder
	case same == len(possible):
		return SameFact, writtenUnder
	case same == 0:
		return OtherFact, writtenUnder
	}
	return Undecided, writtenUnder
}

// historiesOf returns the histories that a line may have been written in.
func (s *Summary) historiesOf(line Line) []History {
	if line.Origin == "" {
		return s.first.Eras.asOf(line.Time, s.first.Time)
	}
	if h, known := s.histories[line.Origin]; known {
		return []History{h}
	}
	return nil
}
