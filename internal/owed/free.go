package owed

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	"github.com/lacuna-ledger/lacuna/internal/terms"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// The values of keptUntil that are no time.
const (
	unknown     = math.MaxInt64
	indefinite  = math.MaxInt64 - 1
	unprotected = math.MinInt64
)

// freedom is what was free to go when the ledger had a size. It holds until a protection ends, or an entry bears on it.
type freedom struct {
	size      chain.Seq
	at, until int64
	total     uint64
	byErasure map[chain.Seq]uint64
	blobs     []chain.BlobRef
}

// protectionKinds are the records that change what is protected.
var protectionKinds = []chain.Kind{chain.KindHold, chain.KindExtension, chain.KindRelease, chain.KindRetention, chain.KindRepeal}

// judge brings b.freedom up to date.
func (b *Book) judge(ctx context.Context) error {
	past := b.state.PastAt(b.size)
	now := b.state.Clock().Unix()
	if len(b.open) == 0 {
		b.freedom = freedom{size: b.size}
		return nil
	}
	changed := b.protectionChanged(past)
	if !changed && b.freedom.at <= now && now < b.freedom.until && !b.needsChanged(past) {
		b.freedom.size = b.size
		return nil
	}
	if err := b.readProtection(ctx, past, changed); err != nil {
		return err
	}
	f := freedom{size: b.size, at: now, until: indefinite, byErasure: map[chain.Seq]uint64{}}
	for key, d := range b.open {
		if d.cause != entryv1.Cause_CAUSE_WITHHELD {
			continue
		}
		until := d.keptUntil
		if d.fact == 0 {
			var err error
			until, err = b.blobKeptUntil(ctx, past, b.blobs[key.Blob], now)
			if err != nil {
				return err
			}
		}
		if until > now {
			f.until = min(f.until, until)
			continue
		}
		f.total++
		f.byErasure[d.erasure]++
		if d.fact == 0 {
			f.blobs = append(f.blobs, b.blobs[key.Blob])
		}
	}
	b.freedom = f
	return nil
}

// protectionChanged reports whether a hold, a rule or a fact that a rule counts from has come since the last judgement.
func (b *Book) protectionChanged(past *state.Past) bool {
	for _, kind := range protectionKinds {
		if past.HasKindSince(b.freedom.size, kind) {
			return true
		}
	}
	return slices.ContainsFunc(b.state.Standing().Retentions(), func(e *chain.Entry) bool {
		rule := e.Record.GetRetention()
		return rule.GetKeepForSeconds() > 0 && rule.GetFromType() != "" &&
			b.state.HasFacts(state.Selection{From: b.freedom.size, To: past.Size(), Types: []string{rule.GetFromType()}})
	})
}

// needsChanged reports whether anything was erased since the last judgement, or a name that was free has been cited.
func (b *Book) needsChanged(past *state.Past) bool {
	if past.HasSince(b.freedom.size, terms.Shreddings) {
		return true
	}
	for _, ref := range b.freedom.blobs {
		for _, term := range terms.Citing(ref) {
			if past.HasSince(b.freedom.size, term) {
				return true
			}
		}
	}
	return false
}

// readProtection sets keptUntil for the withheld facts and parts that lack it, or for all of them.
func (b *Book) readProtection(ctx context.Context, past *state.Past, all bool) error {
	var seqs []chain.Seq
	for _, d := range b.open {
		if d.fact != 0 && d.cause == entryv1.Cause_CAUSE_WITHHELD && (all || d.keptUntil == unknown) {
			seqs = append(seqs, d.fact)
		}
	}
	slices.Sort(seqs)
	for e, err := range b.state.EntriesAt(ctx, slices.Values(slices.Compact(seqs))) {
		if _, damaged := fault.DamagedSeq(err); damaged {
			continue // no erasure can take it, and it stays unknown
		}
		if err != nil {
			return err
		}
		until := b.keptUntil(past, e)
		for _, key := range keysIn(e) {
			if d, known := b.open[key]; known {
				d.keptUntil = until
				b.open[key] = d
			}
		}
	}
	return ignoreDamage(past.Err())
}

// ignoreDamage is for a fact that a rule counts from. If that cannot be read the period has not begun, so nothing passes for free.
func ignoreDamage(err error) error {
	if errors.Is(err, fault.ErrDamaged) {
		return nil
	}
	return err
}

// keysIn returns all that can be owed of a fact.
func keysIn(e *chain.Entry) []Key {
	keys := []Key{{Fact: e.Seq}}
	for _, part := range e.Fact.Parts {
		keys = append(keys, Key{Blob: part.Blob.Number})
	}
	return keys
}

// keptUntil returns the first whole second at which no hold or rule that is in force keeps a fact.
func (b *Book) keptUntil(past *state.Past, e *chain.Entry) int64 {
	footprint := e.Footprint()
	until := int64(unprotected)
	for _, by := range b.state.Standing().Blockers(footprint, b.state.Clock().UnixNano(), past.LastOfType) {
		rule := by.Record.GetRetention()
		if rule == nil {
			return indefinite
		}
		end, begun := chain.PeriodEnd(rule, footprint.Stream, footprint.Times, past.LastOfType)
		if !begun {
			return indefinite
		}
		until = max(until, end.Add(1e9-1).Unix())
	}
	return until
}

// blobKeptUntil is keptUntil for a name or other blob. It stops at the first fact that keeps it beyond now.
func (b *Book) blobKeptUntil(ctx context.Context, past *state.Past, ref chain.BlobRef, now int64) (int64, error) {
	if b.state.Standing().HoldsName(ref.Number) {
		return indefinite, nil
	}
	for seq := range past.Needing(past.Citing(ref), ref.Number) {
		e, err := b.state.Entry(seq)
		if err != nil {
			return indefinite, ignoreDamage(err)
		}
		if !b.letsGo(past, e, ref) {
			return indefinite, nil
		}
		if until := b.keptUntil(past, e); until > now || ctx.Err() != nil {
			return until, ctx.Err()
		}
	}
	return unprotected, nil
}

// letsGo reports whether a fact that cites a blob lets it go once what was withheld is erased.
// A stream's name waits for all its facts, and a person's for those about her.
func (b *Book) letsGo(past *state.Past, e *chain.Entry, ref chain.BlobRef) bool {
	withheld := func(key Key) bool { return b.open[key].cause == entryv1.Cause_CAUSE_WITHHELD }
	if ref.Sharing == chain.SharedStream {
		return withheld(Key{Fact: e.Seq})
	}
	subject := slices.Index(e.Fact.Subjects, ref)
	if subject < 0 || withheld(Key{Fact: e.Seq}) {
		return true
	}
	if i := slices.IndexFunc(e.Fact.Parts, func(part chain.PersonalPart) bool { return part.Subject == subject }); i >= 0 {
		own := e.Fact.Parts[i].Blob.Number
		return withheld(Key{Blob: own}) || past.Shredded(own)
	}
	// Her part may be under another of her names.
	return slices.ContainsFunc(keysIn(e), withheld)
}
