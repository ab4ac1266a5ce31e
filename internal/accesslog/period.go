package accesslog

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lacuna-ledger/lacuna/chain"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A period closes before its hour has ended once it has this many rows, or its bitmaps take this much memory.
const (
	maxRows    = 4096
	maxBitmaps = 4 << 20
	// weighEvery is how many numbers are added between two looks at that memory.
	weighEvery = 1 << 16
	// maxGaps bounds what a daemon that crashes again and again carries along.
	maxGaps = 256
)

// The kinds of things that are given, in the order of [Given.lists].
const (
	facts = iota
	names
	blobs
	reasons
	kinds
)

type key struct {
	Caller
	refusal string
	// awaited keeps apart the rows that hold only what is durable.
	awaited bool
}

type row struct {
	key
	first, last int64
	refused     uint64
	// taken is what has gone to the journal, and fresh what was given since. Each may be nil.
	taken, fresh [kinds]*roaring64.Bitmap
	touched      bool
}

// A period is the segment that is being filled, in memory.
type period struct {
	o *Options
	// head is the segment without its rows. Its opened_at is 0 until it has one.
	head  *accesslogv1.Segment
	rows  []*row
	byKey map[key]*row
	// touched are the rows that have changed since the last write. Only a new row, or a new number in one, is worth a write.
	touched []*row
	hasNews bool

	unweighed int
	isFull    bool
}

func newPeriod(o *Options, from int64) *period {
	head := &accesslogv1.Segment{Salt: make([]byte, 32), From: from, To: from, Member: o.Member, Joined: o.Joined}
	rand.Read(head.Salt)
	for _, era := range o.Lineage {
		head.Lineage = append(head.Lineage, &accesslogv1.Era{Key: era.Key, First: uint64(era.First)})
	}
	return &period{o: o, head: head, byKey: map[key]*row{}}
}

func (p *period) hourEnd() int64 {
	return timeOf(p.head.GetOpenedAt()).Truncate(time.Hour).Add(time.Hour).UnixNano()
}

func (p *period) isOpened() bool { return p.head.GetOpenedAt() != 0 }

func (p *period) isOver(now int64) bool {
	return p.isOpened() && (p.isFull || len(p.rows) >= maxRows || now >= p.hourEnd())
}

// open gives the period its hour. The name must differ from the last one's even while the clock stands still.
func (p *period) open(now int64) {
	p.head.OpenedAt = max(now, p.head.GetFrom()+1)
	p.head.ExpiresAt = timeOf(p.head.GetOpenedAt()).Truncate(day).Add(day + p.o.Retention).UnixNano()
}

// touch returns the row of a key, which a call has come for.
func (p *period) touch(k key, now int64) *row {
	r := p.byKey[k]
	if r == nil {
		if !p.isOpened() {
			p.open(now)
		}
		r = &row{key: k, first: now}
		p.byKey[k] = r
		p.rows = append(p.rows, r)
		p.hasNews = true
	}
	r.last = max(r.last, now)
	if !r.touched {
		r.touched = true
		p.touched = append(p.touched, r)
	}
	return r
}

// has reports whether all of given is in the journal under a key.
func (p *period) has(k key, given *Given) bool {
	r := p.byKey[k]
	if r == nil {
		return false
	}
	for kind, numbers := range given.lists() {
		for _, number := range numbers {
			if r.taken[kind] == nil || !r.taken[kind].Contains(number) {
				return false
			}
		}
	}
	return true
}

func (p *period) add(k key, given *Given, now int64) {
	r := p.touch(k, now)
	for kind, numbers := range given.lists() {
		if len(numbers) > 0 {
			made(&r.fresh[kind]).AddMany(numbers)
			p.grew(len(numbers))
		}
	}
}

func made(bitmap **roaring64.Bitmap) *roaring64.Bitmap {
	if *bitmap == nil {
		*bitmap = roaring64.New()
	}
	return *bitmap
}

func (p *period) grew(numbers int) {
	p.unweighed += numbers
	if p.unweighed < weighEvery {
		return
	}
	p.unweighed = 0
	var size uint64
	for _, r := range p.rows {
		for _, bitmap := range slices.Concat(r.taken[:], r.fresh[:]) {
			if bitmap != nil {
				size += bitmap.GetSizeInBytes()
			}
		}
	}
	p.isFull = p.isFull || size > maxBitmaps
}

// changes returns the rows that have changed, with only their new numbers, if any is worth a write or force is set.
func (p *period) changes(force bool) (changed []*accesslogv1.Row, due bool) {
	for _, r := range p.touched {
		for kind, fresh := range r.fresh {
			if fresh == nil {
				continue
			}
			fresh.AndNot(made(&r.taken[kind]))
			p.hasNews = p.hasNews || !fresh.IsEmpty()
		}
	}
	if !p.hasNews && !force {
		return nil, false
	}
	for _, r := range p.touched {
		changed = append(changed, r.stored(r.fresh))
		r.take()
		r.touched = false
	}
	p.touched = nil
	p.hasNews = false
	return changed, true
}

func (r *row) take() {
	for kind, fresh := range r.fresh {
		if fresh != nil {
			made(&r.taken[kind]).Or(fresh)
		}
	}
	clear(r.fresh[:])
}

// whole returns the period as a segment, as far as a time.
func (p *period) whole(to int64) *accesslogv1.Segment {
	h := p.head
	s := &accesslogv1.Segment{
		Salt: h.GetSalt(), Lineage: h.GetLineage(), From: h.GetFrom(), To: to, OpenedAt: h.GetOpenedAt(), ExpiresAt: h.GetExpiresAt(),
		Previous: h.GetPrevious(), PreviousExpiresAt: h.GetPreviousExpiresAt(), Gaps: slices.Clone(h.GetGaps()),
		Member: h.GetMember(), Joined: h.GetJoined(), Leads: h.GetLeads(),
	}
	for _, r := range p.rows {
		var all [kinds]*roaring64.Bitmap
		for kind := range all {
			for _, part := range []*roaring64.Bitmap{r.taken[kind], r.fresh[kind]} {
				if part != nil {
					made(&all[kind]).Or(part)
				}
			}
		}
		s.Rows = append(s.Rows, r.stored(all))
	}
	return s
}

func (r *row) stored(bitmaps [kinds]*roaring64.Bitmap) *accesslogv1.Row {
	stored := &accesslogv1.Row{
		Call: r.Call, Purpose: r.Purpose, Refusal: r.refusal, Awaited: r.awaited, First: r.first, Last: r.last, Refused: r.refused,
	}
	if r.Principal != (chain.Principal{}) {
		stored.Principal = r.Principal.Proto()
	}
	for kind, field := range bitmapsOf(stored) {
		if bitmap := bitmaps[kind]; bitmap != nil && !bitmap.IsEmpty() {
			bitmap.RunOptimize()
			*field, _ = bitmap.ToBytes() // it writes to memory
		}
	}
	return stored
}

func bitmapsOf(r *accesslogv1.Row) [kinds]*[]byte {
	return [kinds]*[]byte{&r.Facts, &r.Names, &r.Blobs, &r.Reasons}
}

// merge adds rows that are in the journal.
func (p *period) merge(rows []*accesslogv1.Row) error {
	for _, stored := range rows {
		by := Caller{chain.PrincipalFromProto(stored.GetPrincipal()), stored.GetCall(), stored.GetPurpose()}
		r := p.touch(key{by, stored.GetRefusal(), stored.GetAwaited()}, stored.GetFirst())
		r.last = max(r.last, stored.GetLast())
		r.refused = max(r.refused, stored.GetRefused())
		bitmaps, err := decodeBitmaps(stored)
		if err != nil {
			return err
		}
		for kind, bitmap := range bitmaps {
			if !bitmap.IsEmpty() {
				made(&r.taken[kind]).Or(bitmap)
				p.grew(int(bitmap.GetCardinality()))
			}
		}
	}
	return nil
}

// addDurable adds a read that the journal has just taken.
func (p *period) addDurable(read awaitedRead, now int64) {
	hadNews := p.hasNews
	r := p.touch(read.key, now)
	p.hasNews = hadNews
	for kind, numbers := range read.given.lists() {
		if len(numbers) > 0 {
			made(&r.taken[kind]).AddMany(numbers)
			p.grew(len(numbers))
		}
	}
}

func (p *period) addGap(from, to int64, cause string) {
	gaps := p.head.GetGaps()
	if n := len(gaps); n > 0 && (n == maxGaps || gaps[n-1].GetTo() >= from && gaps[n-1].GetCause() == cause) {
		from = min(from, gaps[n-1].GetFrom())
		gaps = gaps[:n-1]
	}
	p.head.Gaps = append(gaps, &accesslogv1.Gap{From: from, To: to, Cause: cause})
	p.hasNews = true
}

// close ends the period, and returns the next. A gap that outlasts the hour goes on in that one.
func (p *period) close(now int64) *period {
	p.head.To = max(min(now, p.hourEnd()), p.head.GetOpenedAt())
	next := newPeriod(p.o, p.head.GetTo())
	next.head.Previous = nameOf(p.head)
	next.head.PreviousExpiresAt = p.head.GetExpiresAt()
	for _, gap := range p.head.GetGaps() {
		if gap.GetTo() > p.head.GetTo() {
			next.addGap(max(gap.GetFrom(), p.head.GetTo()), gap.GetTo(), gap.GetCause())
		}
	}
	next.hasNews = true
	return next
}

// dropped returns what takes the place of a period for which there is no room: one with a gap, and no rows.
func (p *period) dropped(now int64) *period {
	next := &period{o: p.o, head: p.head, byKey: map[key]*row{}}
	next.addGap(p.head.GetOpenedAt()-1, min(now, p.hourEnd()), lacunav1.GapUnwritten)
	next.head.OpenedAt = 0
	return next
}

func timeOf(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds).UTC() }
