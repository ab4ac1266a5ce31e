package accesslog

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/protobuf/types/known/timestamppb"

	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxSeqs is how many of its facts a line lists.
const maxSeqs = 100

// A Question picks lines of the log. It is about some entries and names, unless Principal or Refused is set.
type Question struct {
	// Entries are seqs under the ledger's present origin, and Names the numbers of names. Either may be nil.
	Entries, Names *roaring64.Bitmap
	// Citing returns those of Entries that cite some shared content.
	Citing func(blob uint64) *roaring64.Bitmap
	// Acted has, for some of Names, the facts that show that name as their actor's.
	Acted map[uint64]*roaring64.Bitmap
	// AboutPerson says that the facts which a restore lost may have been among Entries.
	AboutPerson bool

	Principal string
	Refused   bool

	// Since and Until may be zero.
	Since, Until time.Time
}

func (q *Question) span() span {
	// Outside of these, a time has no count of nanoseconds.
	earliest, latest := time.Unix(0, 0), time.Unix(0, math.MaxInt64)
	clamp := func(t time.Time) int64 {
		if t.Before(earliest) {
			return 0
		}
		if t.After(latest) {
			return math.MaxInt64
		}
		return t.UnixNano()
	}
	return span{clamp(q.Since), clamp(cmp.Or(q.Until, latest))}
}

// Answer sends the lines that a question picks, oldest first, and returns the periods that it cannot speak for.
// It holds one segment in memory at a time, beside those that are not written yet. In a cluster it is for the leader.
func (l *Log) Answer(ctx context.Context, q Question, known *Digests, send func(*lacunav1.Access) error) ([]*lacunav1.AccessGap, error) {
	all, err := l.gather(ctx, false)
	if err != nil {
		return nil, err
	}
	a := &answer{Question: q, o: &l.o, asked: q.span(), send: send, coverage: newCoverage(&l.o, all), sums: tallies{}}
	unwritten := slices.Concat(slices.Collect(maps.Values(all.unwritten))...)
	slices.SortFunc(unwritten, func(a, b *accesslogv1.Segment) int { return cmp.Compare(a.GetOpenedAt(), b.GetOpenedAt()) })
	for _, name := range all.names {
		for len(unwritten) > 0 && nameOf(unwritten[0]) < name {
			if err := a.add(unwritten[0]); err != nil {
				return nil, err
			}
			unwritten = unwritten[1:]
		}
		if err := a.addFile(ctx, all, name); err != nil {
			return nil, err
		}
	}
	for _, s := range unwritten {
		if err := a.add(s); err != nil {
			return nil, err
		}
	}
	if err := a.sendLines(); err != nil {
		return nil, err
	}
	a.checkDigests(all, known)
	l.mu.Lock()
	a.coverage.addLeads(l.o.Lineage, l.leads, math.MaxInt64)
	l.mu.Unlock()
	return a.coverage.gaps(a.asked, q.Refused || q.Principal != ""), nil
}

func (a *answer) addFile(ctx context.Context, all *shelf, name string) error {
	d := dayOf(name)
	// A segment covers nothing beyond its hour.
	if d.end().UnixNano() <= a.asked.from {
		return nil
	}
	f, err := all.read(ctx, name)
	if err == nil {
		a.sums.of(d).hashes = append(a.sums.of(d).hashes, f.hash()...)
		if !all.isUnwritten(f.Segment) {
			err = a.add(f.Segment)
		}
	}
	if isDamaged(err) {
		a.sums.of(d).damaged = true
		a.coverage.damaged = append(a.coverage.damaged, hourOf(name))
	}
	if isDamaged(err) || isGone(err) {
		err = nil
	}
	return cmp.Or(ctx.Err(), err)
}

func (a *answer) checkDigests(all *shelf, known *Digests) {
	for d, digest := range known.byDay {
		sum := a.sums.of(d)
		// What a member has taken with it leaves a hole, which has a better cause.
		isElsewhere := sum.count() < digest.segments && (all.unreachable() != nil || all.absence(d.member) != "")
		if !sum.damaged && !isElsewhere && sum.contradicts(digest, a.o.Clock()) {
			whole := span{d.Start.UnixNano(), d.end().UnixNano()}
			a.coverage.certain = append(a.coverage.certain, gap{whole, lacunav1.GapDamaged, d.member})
		}
	}
}

// unwritten returns the periods that are in memory, oldest first.
func (l *Log) unwritten() (segments []*accesslogv1.Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.advance()
	for _, p := range l.waiting {
		segments = append(segments, p.whole(p.head.GetTo()))
	}
	return append(segments, l.current.whole(now))
}

func hourOf(name string) span {
	const layout = dayLayout + "-15"
	start, _ := time.Parse(layout, name[:len(layout)])
	return span{start.UnixNano(), start.Add(time.Hour).UnixNano()}
}

type answer struct {
	Question
	o        *Options
	asked    span
	send     func(*lacunav1.Access) error
	coverage *coverage
	sums     tallies
	// lines are not sent yet. They are of one hour, in which the segments of several members may overlap.
	lines []*lacunav1.Access
	hour  time.Time
}

func (a *answer) sendLines() error {
	slices.SortStableFunc(a.lines, func(a, b *lacunav1.Access) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) })
	for _, line := range a.lines {
		if err := a.send(line); err != nil {
			return err
		}
	}
	a.lines = nil
	return nil
}

func (a *answer) add(s *accesslogv1.Segment) error {
	lineage := lineageOf(s)
	// From here on, the segment's seqs stand for entries that a restore lost.
	shared := uint64(a.o.Lineage.Common(lineage, math.MaxUint64))
	if shared == 0 {
		return nil // it is another ledger's
	}
	hour := timeOf(s.GetOpenedAt()).Truncate(time.Hour)
	if !hour.Equal(a.hour) || len(a.lines) >= maxRows {
		a.hour = hour
		if err := a.sendLines(); err != nil {
			return err
		}
	}
	for _, r := range s.GetRows() {
		if !a.picks(r) {
			continue
		}
		given, err := decodeBitmaps(r)
		if err != nil {
			return err
		}
		if a.AboutPerson && !given[facts].IsEmpty() && given[facts].Maximum() >= shared {
			a.coverage.addLost(s)
		}
		line := a.lineOf(r, given, shared)
		if line == nil {
			continue
		}
		line.Origin = lineage.Current().Origin()
		line.Member = s.GetMember().GetName()
		a.lines = append(a.lines, line)
	}
	a.coverage.add(s)
	return nil
}

func (a *answer) picks(r *accesslogv1.Row) bool {
	switch {
	case !a.asked.overlaps(span{r.GetFirst(), r.GetLast() + 1}):
		return false
	case a.Principal != "":
		return r.GetPrincipal().GetName() == a.Principal
	}
	return a.Refused == (r.GetRefusal() != "")
}

// lineOf returns nil if a row has nothing that was asked about.
func (a *answer) lineOf(r *accesslogv1.Row, given [kinds]*roaring64.Bitmap, shared uint64) *lacunav1.Access {
	if a.Principal == "" && !a.Refused {
		a.narrow(&given, shared)
		if !slices.ContainsFunc(given[:], func(b *roaring64.Bitmap) bool { return !b.IsEmpty() }) {
			return nil
		}
	}
	line := &lacunav1.Access{
		Principal: r.GetPrincipal(), Time: timestamppb.New(timeOf(r.GetFirst())), Last: timestamppb.New(timeOf(r.GetLast())),
		Call: r.GetCall(), Purpose: r.GetPurpose(), Refusal: r.GetRefusal(), Refused: r.GetRefused(),
		Facts: given[facts].GetCardinality(), Names: given[names].GetCardinality(),
		Blobs: given[blobs].GetCardinality(), Reasons: given[reasons].GetCardinality(),
	}
	for seqs := given[facts].Iterator(); seqs.HasNext() && len(line.Seqs) < maxSeqs; {
		line.Seqs = append(line.Seqs, seqs.Next())
	}
	return line
}

// narrow leaves what was asked about, and lies before the seq shared. Shared content counts as given for each of the facts that cite it.
func (a *answer) narrow(given *[kinds]*roaring64.Bitmap, shared uint64) {
	given[names] = common(given[names], a.Names, math.MaxUint64)
	for name, acted := range a.Acted {
		if !common(given[facts], acted, shared).IsEmpty() {
			given[names] = roaring64.Or(given[names], roaring64.BitmapOf(name))
		}
	}
	given[facts] = common(given[facts], a.Entries, shared)
	given[reasons] = common(given[reasons], a.Entries, shared)
	if given[blobs].IsEmpty() {
		return
	}
	cited := roaring64.New()
	for numbers := given[blobs].Iterator(); numbers.HasNext(); {
		number := numbers.Next()
		if citing := common(a.Citing(number), a.Entries, shared); !citing.IsEmpty() {
			cited.Add(number)
			given[facts] = roaring64.Or(given[facts], citing)
		}
	}
	given[blobs] = cited
}

// common returns the numbers before end that are in both. asked may be nil, and the result must not be changed.
func common(given, asked *roaring64.Bitmap, end uint64) *roaring64.Bitmap {
	if asked == nil || !given.Intersects(asked) {
		return none
	}
	both := roaring64.And(given, asked)
	both.RemoveRange(end, math.MaxUint64)
	return both
}
