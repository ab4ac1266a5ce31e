package restore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// A blobCheck opens each blob of a snapshot where it is first cited.
type blobCheck struct {
	*reading
	// met has the start of the claim of each name and upload, which later entries
	// may cite again. gone has the uploads and reasons that are shredded, for a restore to list.
	met     map[chain.BlobNumber]uint64
	gone    map[chain.BlobNumber]chain.BlobRef
	highest chain.BlobNumber
	opened  uint64
	// presence, if set, takes the place of opening the blobs.
	presence *presenceCheck

	// open gives the chunks of a large blob, and keep, if set, takes a checked segment.
	open func(context.Context, chain.BlobNumber) (blobstore.Chunks, error)
	keep func(entries [][]byte, copies []blobstore.Copy) error
}

func newBlobCheck(r *reading) *blobCheck {
	return &blobCheck{reading: r, open: r.openLarge, met: map[chain.BlobNumber]uint64{}, gone: map[chain.BlobNumber]chain.BlobRef{}}
}

// A citation says where a copy is first cited, and what became of it.
type citation struct {
	seq    chain.Seq
	record bool
	loss   error
	// cut is the fact, if it has parts and this copy is its remainder.
	cut *chain.Fact
}

func (c *blobCheck) segment(ctx context.Context, items []snapstore.Item, entries [][]byte) error {
	if c.keys == nil {
		c.presence.withoutKeys(items)
		return nil
	}
	copies, cited, err := c.gather(ctx, items)
	if err != nil {
		return err
	}
	if err := c.check(ctx, copies, cited); err != nil {
		return err
	}
	for i := range copies {
		if cited[i].loss != nil && !c.excused(copies[i].Ref.Number, cited[i].loss) {
			if _, err := c.keys.refresh(ctx); err != nil {
				return err
			}
			break
		}
	}
	for i := range copies {
		c.judge(&copies[i], cited[i])
	}
	if c.presence == nil {
		if err := c.checkWholes(ctx, copies, cited); err != nil {
			return err
		}
	}
	if c.keep == nil {
		return nil
	}
	return c.keep(entries, copies)
}

func (c *blobCheck) gather(ctx context.Context, items []snapstore.Item) (copies []blobstore.Copy, cited []citation, err error) {
	copies = make([]blobstore.Copy, 0, len(items))
	cited = make([]citation, 0, len(items))
	var e chain.Entry
	for _, it := range items {
		if e.DecodeAliased(it.Entry) != nil {
			continue // the verifier names it
		}
		for ref := range e.Blobs() {
			if c.metBefore(&e, ref) {
				continue
			}
			b := blobstore.Copy{Ref: ref, Envelope: snapstore.EnvelopeOf(it.Envelopes, ref.Number)}
			if c.keys.fates[ref.Number] != shredded {
				b.Secret, err = c.keys.secret(ctx, ref.Number)
				if err != nil {
					return nil, nil, err
				}
			}
			copies = append(copies, b)
			at := citation{seq: e.Seq, record: !e.IsFact()}
			if f := &e.Fact; f.HasParts() && ref.Number == f.Payload.Number {
				at.cut = &chain.Fact{Payload: f.Payload, Remainder: f.Remainder, Parts: slices.Clone(f.Parts)}
			}
			cited = append(cited, at)
			c.highest = max(c.highest, ref.Number)
		}
	}
	return copies, cited, nil
}

func (c *blobCheck) metBefore(e *chain.Entry, ref chain.BlobRef) bool {
	start := binary.LittleEndian.Uint64(ref.Claim[:])
	first, met := c.met[ref.Number]
	if met && first != start {
		detail := fmt.Sprintf("blob %d is cited under another claim than before", ref.Number)
		c.find(chain.Finding{Seq: e.Seq, Damage: chain.DamageBlob, Detail: detail})
	} else if !met && (!e.IsFact() || ref.Sharing != chain.Own) {
		c.met[ref.Number] = start
	}
	return met
}

// check opens the copies, and notes each loss.
func (c *blobCheck) check(ctx context.Context, copies []blobstore.Copy, cited []citation) error {
	if c.presence != nil {
		for i := range copies {
			cited[i].loss = c.presence.check(&copies[i])
		}
		return nil
	}
	return onEveryCore(ctx, len(copies), func(ctx context.Context, from, to int) error {
		checker := blobstore.Checker{Open: func(number chain.BlobNumber) (blobstore.Chunks, error) { return c.open(ctx, number) }}
		for i := from; i < to; i++ {
			err := checker.Check(&copies[i])
			if err != nil && !blobstore.IsLoss(err) {
				return fmt.Errorf("blob %d: %w", copies[i].Ref.Number, err)
			}
			cited[i].loss = err
		}
		return nil
	})
}

// excused reports whether a list explains why a blob does not open.
func (c *blobCheck) excused(number chain.BlobNumber, loss error) bool {
	return loss != nil && c.keys.fates[number] != retained
}

// judge reports a loss that no list explains, and takes from a copy what must not be kept.
func (c *blobCheck) judge(b *blobstore.Copy, at citation) {
	number := b.Ref.Number
	switch {
	case c.keys.fates[number] == shredded || c.excused(number, at.loss):
		*b = (blobstore.Copy{Ref: b.Ref})
		if at.record {
			c.gone[number] = b.Ref
		}
	case at.loss == nil:
		c.opened++
	default:
		damage := chain.DamageBlob
		b.Envelope = nil
		if !errors.Is(at.loss, blobstore.ErrDamaged) {
			damage = chain.DamageMissingBlob
		}
		c.find(chain.Finding{Seq: at.seq, Damage: damage, Detail: fmt.Sprintf("blob %d is not erased, but %v", number, at.loss)})
	}
}
