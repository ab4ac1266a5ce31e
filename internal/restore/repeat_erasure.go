package restore

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// narrow makes whole list what the parts of an erasure take from this ledger.
func (p *repeater) narrow(whole *entryv1.Erasure, parts []listed) bool {
	whole.Remaining = 0
	whole.Entries, whole.Uncited, whole.Named, whole.Surviving, whole.Withheld = nil, nil, nil, nil, nil
	remains := erasure.Remains{Past: p.past}
	var uncited, named []*entryv1.BlobRef
	for _, part := range parts {
		original := part.Record.GetErasure()
		for _, erased := range original.GetEntries() {
			seq := chain.Seq(erased.GetSeq())
			if seq >= p.list.common {
				named = append(named, p.earlierBlobs(erased)...)
			} else if !p.past.IsErased(seq) {
				whole.Entries = append(whole.Entries, erased)
				remains.Going = append(remains.Going, seq)
			}
		}
		uncited = append(uncited, original.GetUncited()...)
		named = append(named, original.GetNamed()...)
		for _, number := range original.GetSurviving() {
			if p.target.Blobs().HasSecret(chain.BlobNumber(number)) {
				whole.Surviving = append(whole.Surviving, number)
			}
		}
		for _, withheld := range original.GetWithheld() {
			if by := p.here(withheld.GetBy()); by != 0 {
				whole.Withheld = append(whole.Withheld, &entryv1.Withheld{By: by, Facts: withheld.GetFacts()})
			}
		}
	}
	whole.Named = p.known(named)
	for _, ref := range p.known(uncited) {
		// An era that was restored from an earlier snapshot did not know of every fact here.
		if remains.Keeper(chain.RefFromProto(ref)) != 0 {
			whole.Named = append(whole.Named, ref)
		} else {
			whole.Uncited = append(whole.Uncited, ref)
		}
	}
	return len(whole.Entries)+len(whole.Uncited)+len(whole.Named) > 0
}

// earlierBlobs returns the blobs of a lost entry that a restored record cites: an
// upload from before the snapshot, or the reason of a record that was repeated.
func (p *repeater) earlierBlobs(erased *entryv1.Erased) (refs []*entryv1.BlobRef) {
	for _, id := range erased.GetBlobs() {
		if ref, ok := p.blobs.gone[chain.BlobNumber(id.GetNumber())]; ok {
			refs = append(refs, ref.Proto())
		}
	}
	return refs
}

// known leaves the blobs that the restored entries cite, and that are not ordered shredded yet.
func (p *repeater) known(refs []*entryv1.BlobRef) []*entryv1.BlobRef {
	return slices.DeleteFunc(refs, func(r *entryv1.BlobRef) bool {
		ref := chain.RefFromProto(r)
		_, gone := p.blobs.gone[ref.Number]
		cited := gone || p.target.Blobs().HasSecret(ref.Number) || p.firsts.Before(ref, p.Head.Size)
		return !cited || p.past.Shredded(ref.Number)
	})
}

// narrowExpiry leaves the uploads whose secrets did not come back. The others
// expire here in their own time. One that a fact cites here cannot expire, so
// then the record becomes an erasure that names them.
func (p *repeater) narrowExpiry(record *entryv1.Record) bool {
	gone := slices.DeleteFunc(p.known(record.GetExpiry().GetBlobs()), func(ref *entryv1.BlobRef) bool {
		return p.target.Blobs().HasSecret(chain.BlobNumber(ref.GetNumber()))
	})
	record.GetExpiry().Blobs = gone
	if chain.Seq(record.GetExpiry().GetDuplicateOf()) >= p.list.common {
		record.GetExpiry().DuplicateOf = 0
	}
	for _, ref := range gone {
		if p.past.IsCited(chain.RefFromProto(ref)) {
			record.Kind = &entryv1.Record_Erasure{Erasure: &entryv1.Erasure{
				Target: entryv1.Target_TARGET_BLOB, DecidedBy: chain.Daemon.Proto(), Named: gone,
			}}
			return true
		}
	}
	return len(gone) > 0
}

// erase appends an erasure. In its own era nothing stood in its way, but one from
// another era may meet a hold or a rule here. Its secrets are gone all the same,
// so those are lifted for it and put back, in entries that show as much.
func (p *repeater) erase(ctx context.Context, who chain.Principal, record *entryv1.Record) (chain.Seq, error) {
	seq, err := p.target.Repeat(who, record)
	if _, refused := errors.AsType[*chain.RuleError](err); refused {
		seq, err = p.eraseOverObstacles(ctx, who, record)
	}
	if err != nil {
		return 0, err
	}
	return seq, p.target.Shred(ctx, seq)
}

func (p *repeater) eraseOverObstacles(ctx context.Context, who chain.Principal, record *entryv1.Record) (chain.Seq, error) {
	at := max(p.state.Now().UnixNano(), record.GetRepeats().GetRecordedAt())
	obstacles, err := erasure.Obstacles(ctx, p.state, record.GetErasure(), at)
	if err != nil {
		return 0, err
	}
	for _, obstacle := range obstacles {
		if _, err := p.target.Repeat(chain.Daemon, lifting(obstacle)); err != nil {
			return 0, err
		}
	}
	seq, err := p.target.Repeat(who, record)
	if err != nil {
		return 0, err
	}
	after := p.state.Past()
	for _, obstacle := range obstacles {
		again := proto.CloneOf(obstacle.Record)
		again.Reason, again.Repeats = nil, nil
		if name := chain.RefFromProto(again.GetHold().GetSubject()); !name.IsZero() && after.Shredded(name.Number) {
			continue // the name that it held is gone
		}
		p.replaced[obstacle.Seq], err = p.target.Repeat(obstacle.Principal, again)
		if err != nil {
			return 0, err
		}
	}
	return seq, after.Err()
}

// lifting returns the record that ends a hold, or replaces a rule with one that never acts.
func lifting(obstacle *chain.Entry) *entryv1.Record {
	if rule := obstacle.Record.GetRetention(); rule != nil {
		idle := &entryv1.Retention{Policy: rule.GetPolicy(), Type: rule.GetType(), EraseAfterSeconds: chain.MaxPeriodSeconds}
		return &entryv1.Record{Kind: &entryv1.Record_Retention{Retention: idle}}
	}
	return &entryv1.Record{Kind: &entryv1.Record_Release{Release: &entryv1.Release{Hold: uint64(obstacle.Seq)}}}
}
