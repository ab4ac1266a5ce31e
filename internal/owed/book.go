// Package owed keeps count of what erasures left of their targets: the facts, parts and names
// that were withheld or left by an answer, and that are still there. It erases nothing.
package owed

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	"github.com/lacuna-ledger/lacuna/internal/terms"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Key is one thing that can be owed: a whole fact, or a blob. A part is a blob.
type Key struct {
	Fact chain.Seq
	Blob chain.BlobNumber
}

// Keys returns the things that an item of an erasure's list stands for.
func Keys(item *entryv1.Owed) []Key {
	if len(item.GetParts()) == 0 {
		return []Key{{Fact: chain.Seq(item.GetSeq()), Blob: chain.BlobNumber(item.GetBlob().GetNumber())}}
	}
	var keys []Key
	for _, part := range item.GetParts() {
		keys = append(keys, Key{Blob: chain.BlobNumber(part)})
	}
	return keys
}

// A debt is something that is still owed.
type debt struct {
	// erasure is the last that owes it, and cause is that one's.
	erasure chain.Seq
	cause   entryv1.Cause
	// fact is the fact, or the one that has the part. It is 0 for any other blob.
	fact chain.Seq
	// keptUntil is when that fact's protection ends, in seconds since 1970.
	keptUntil int64
}

// Book follows a ledger's erasures. It holds only what is still owed, and each call reads only the
// entries that bear on that and came since the last. It is safe for concurrent use.
type Book struct {
	state *state.State

	mu sync.Mutex
	// size is how much of the ledger the fields below cover.
	size chain.Seq
	open map[Key]debt
	// blobs has those of the open keys that are neither facts nor parts.
	blobs map[chain.BlobNumber]chain.BlobRef
	// earlier has the debts of the other erasures that owe the same, oldest first.
	earlier map[Key][]debt
	counts  map[chain.Seq]Count
	// damaged has the entries that list something as owed, and cannot be read.
	damaged []chain.Seq
	freedom freedom
}

// Count says how much is still owed.
type Count struct {
	Owed uint64
	// Free is how much of that was withheld, and is kept by nothing any more.
	Free uint64
	// Later is what an erasure owes beside Owed, and is counted for a later one that owes it too.
	Later uint64
}

// NewBook returns a ledger's book, and reads nothing yet.
func NewBook(ledger *state.State) *Book {
	return &Book{
		state: ledger, open: map[Key]debt{}, blobs: map[chain.BlobNumber]chain.BlobRef{},
		earlier: map[Key][]debt{}, counts: map[chain.Seq]Count{},
	}
}

// Total counts what all erasures owe. Beside an error that matches [fault.ErrDamaged] it counts what could be read.
func (b *Book) Total(ctx context.Context) (Count, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.catchUp(ctx); err != nil {
		return Count{}, err
	}
	if err := b.judge(ctx); err != nil {
		return Count{}, err
	}
	return Count{Owed: uint64(len(b.open)), Free: b.freedom.total}, b.damageIn(0, b.size)
}

// Of counts what one erasure owes, whose entries end before a seq.
func (b *Book) Of(ctx context.Context, erasure, end chain.Seq) (Count, error) {
	if !b.state.PastAt(end).HasSince(erasure, terms.Debts) {
		return Count{}, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.catchUp(ctx); err != nil {
		return Count{}, err
	}
	if err := b.judge(ctx); err != nil {
		return Count{}, err
	}
	count := b.counts[erasure]
	count.Free = b.freedom.byErasure[erasure]
	return count, b.damageIn(erasure, end)
}

// Erasures returns those that owe something, oldest first. It fails if one that may cannot be read.
func (b *Book) Erasures(ctx context.Context) (erasures []chain.Seq, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.catchUp(ctx); err != nil {
		return nil, err
	}
	for erasure, count := range b.counts {
		if count.Owed > 0 {
			erasures = append(erasures, erasure)
		}
	}
	slices.Sort(erasures)
	return erasures, b.damageIn(0, b.size)
}

// Owing returns the erasures that owe a thing for a cause, oldest first.
func (b *Book) Owing(ctx context.Context, key Key, cause entryv1.Cause) (erasures []chain.Seq, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.catchUp(ctx); err != nil {
		return nil, err
	}
	for _, d := range append(slices.Clip(b.earlier[key]), b.open[key]) {
		if d.erasure != 0 && d.cause == cause {
			erasures = append(erasures, d.erasure)
		}
	}
	return erasures, nil
}

func (b *Book) damageIn(from, to chain.Seq) error {
	for _, seq := range b.damaged {
		if from <= seq && seq < to {
			return fmt.Errorf("entry %d lists what an erasure owes, and is %w", seq, fault.ErrDamaged)
		}
	}
	return nil
}

// catchUp can be repeated after a failure.
func (b *Book) catchUp(ctx context.Context) error {
	past := b.state.Past()
	if past.Size() == b.size {
		return nil
	}
	if len(b.open) > 0 && b.state.ShreddedSince(b.size) {
		if err := b.strikeErased(ctx, past); err != nil {
			return err
		}
	}
	if past.HasSince(b.size, terms.Debts) {
		if err := b.enterNew(ctx, past); err != nil {
			return err
		}
	}
	b.size = past.Size()
	return nil
}

// strikeErased forgets what the new entries take.
func (b *Book) strikeErased(ctx context.Context, past *state.Past) error {
	for e, err := range b.state.RecordsOf(ctx, []chain.Kind{chain.KindErasure, chain.KindExpiry}, b.size, past.Size()) {
		if _, damaged := fault.DamagedSeq(err); damaged {
			b.strikeByIndex(past)
			return nil
		}
		if err != nil {
			return err
		}
		for _, erased := range e.Record.GetErasure().GetEntries() {
			if !erased.GetPartly() {
				b.strike(Key{Fact: chain.Seq(erased.GetSeq())})
			}
		}
		for id := range e.Shreds() {
			b.strike(Key{Blob: id.Number})
		}
	}
	return nil
}

func (b *Book) strikeByIndex(past *state.Past) {
	for key, d := range b.open {
		if b.isGone(past, key, d.fact) {
			b.strike(key)
		}
	}
}

func (b *Book) isGone(past *state.Past, key Key, fact chain.Seq) bool {
	if fact != 0 && past.IsErased(fact) || key.Blob != 0 && past.Shredded(key.Blob) {
		return true
	}
	// A fact's own blob goes with that fact, and then has no posting of its own.
	if ref, isBlob := b.blobs[key.Blob]; isBlob && ref.Sharing == chain.Own {
		return slices.ContainsFunc(slices.Collect(past.Citing(ref)), past.IsErased)
	}
	return false
}

func (b *Book) strike(key Key) {
	b.uncount(key)
	delete(b.open, key)
	delete(b.earlier, key)
	delete(b.blobs, key.Blob)
}

// enterNew adds what the new entries owe, unless it has gone since.
func (b *Book) enterNew(ctx context.Context, past *state.Past) error {
	for e, err := range b.state.EntriesAt(ctx, past.DebtsFrom(b.size)) {
		if seq, damaged := fault.DamagedSeq(err); damaged {
			b.damaged = append(b.damaged, seq)
			continue
		}
		if err != nil {
			return err
		}
		for _, item := range e.Record.GetErasure().GetOwed() {
			b.enter(past, e.ErasureSeq(), item)
		}
		b.size = e.Seq + 1
	}
	return nil
}

func (b *Book) enter(past *state.Past, erasure chain.Seq, item *entryv1.Owed) {
	fact := chain.Seq(item.GetSeq())
	for _, key := range Keys(item) {
		if fact == 0 {
			b.blobs[key.Blob] = chain.RefFromProto(item.GetBlob())
		}
		if b.isGone(past, key, fact) {
			b.strike(key)
			continue
		}
		b.uncount(key)
		if old, known := b.open[key]; known && old.erasure != erasure {
			b.earlier[key] = append(b.earlier[key], old)
		}
		b.open[key] = debt{erasure: erasure, cause: item.GetCause(), fact: fact, keptUntil: unknown}
		b.count(key, 1)
	}
}

func (b *Book) uncount(key Key) {
	if _, known := b.open[key]; known {
		b.count(key, -1)
	}
}

// count adds an open debt to the counts of its erasures, or takes it from them.
func (b *Book) count(key Key, change int) {
	add := func(erasure chain.Seq, owed, later int) {
		c := b.counts[erasure]
		c.Owed = uint64(int(c.Owed) + owed)
		c.Later = uint64(int(c.Later) + later)
		b.counts[erasure] = c
		if c == (Count{}) {
			delete(b.counts, erasure)
		}
	}
	add(b.open[key].erasure, change, 0)
	for _, d := range b.earlier[key] {
		add(d.erasure, 0, change)
	}
}
