package snapshot

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// narrow makes whole list what the parts of an erasure take from this ledger.
func (p *repeater) narrow(whole *entryv1.Erasure, parts []listed) bool {
	whole.Remaining, whole.Entries, whole.Uncited, whole.Named, whole.Surviving, whole.Withheld = 0, nil, nil, nil, nil, nil
	past, going := p.l.Past(), map[chain.Seq]bool{}
	var uncited, named []*entryv1.BlobRef
	for _, part := range parts {
		erasure := part.Record.GetErasure()
		for _, erased := range erasure.GetEntries() {
			seq := chain.Seq(erased.GetSeq())
			if seq >= p.list.common {
				named = append(named, p.earlierBlobs(erased)...)
			} else if already, _ := past.Erased(seq); !already {
				whole.Entries, going[seq] = append(whole.Entries, erased), true
			}
		}
		uncited, named = append(uncited, erasure.GetUncited()...), append(named, erasure.GetNamed()...)
		for _, number := range erasure.GetSurviving() {
			if p.l.Blobs().HasSecret(chain.BlobNumber(number)) {
				whole.Surviving = append(whole.Surviving, number)
			}
		}
		for _, withheld := range erasure.GetWithheld() {
			if by := p.here(withheld.GetBy()); by != 0 {
				whole.Withheld = append(whole.Withheld, &entryv1.Withheld{By: by, Facts: withheld.GetFacts()})
			}
		}
	}
	whole.Named = p.known(named)
	for _, ref := range p.known(uncited) {
		// An era that was restored from an earlier snapshot did not know of every fact here.
		if slices.ContainsFunc(p.retaining(ref), func(seq chain.Seq) bool { return !going[seq] }) {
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
	past := p.l.Past()
	return slices.DeleteFunc(refs, func(r *entryv1.BlobRef) bool {
		ref := chain.RefFromProto(r)
		_, gone := p.blobs.gone[ref.Number]
		cited := gone || p.l.Blobs().HasSecret(ref.Number) || p.debuts.Before(ref, p.checkpoint.Size)
		return !cited || past.Shredded(ref.Number)
	})
}

// retaining returns the facts that cite a blob and are not erased.
func (p *repeater) retaining(ref *entryv1.BlobRef) (facts []chain.Seq) {
	past := p.l.Past()
	for seq := range past.Citing(chain.RefFromProto(ref)) {
		if erased, _ := past.Erased(seq); !erased {
			facts = append(facts, seq)
		}
	}
	return facts
}

// narrowExpiry leaves the uploads whose secrets did not come back. The others
// expire here in their own time. One that a fact cites here cannot expire, so
// then the record becomes an erasure that names them.
func (p *repeater) narrowExpiry(record *entryv1.Record) bool {
	gone := slices.DeleteFunc(p.known(record.GetExpiry().GetBlobs()), func(ref *entryv1.BlobRef) bool {
		return p.l.Blobs().HasSecret(chain.BlobNumber(ref.GetNumber()))
	})
	if record.GetExpiry().Blobs = gone; chain.Seq(record.GetExpiry().GetDuplicateOf()) >= p.list.common {
		record.GetExpiry().DuplicateOf = 0
	}
	for _, ref := range gone {
		for range p.l.Past().Citing(chain.RefFromProto(ref)) {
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
	blockers := p.blockers(record)
	for _, blocker := range blockers {
		if _, err := p.target.Repeat(chain.Daemon, lifting(blocker)); err != nil {
			return 0, err
		}
	}
	seq, err := p.target.Repeat(who, record)
	if err != nil {
		return 0, err
	}
	for _, blocker := range blockers {
		again := proto.CloneOf(blocker.Record)
		again.Reason, again.Repeats = nil, nil
		if name := chain.RefFromProto(again.GetHold().GetSubject()); name.IsZero() || !p.l.Past().Shredded(name.Number) {
			if p.replaced[blocker.Seq], err = p.target.Repeat(blocker.Principal, again); err != nil {
				return 0, err
			}
		}
	}
	return seq, p.l.Shred(ctx, seq)
}

func (p *repeater) blockers(record *entryv1.Record) []*chain.Entry {
	standing, erasure := p.l.Standing(), record.GetErasure()
	holds := standing.Holds()
	if len(holds)+len(standing.Retentions()) == 0 {
		return nil
	}
	found := map[chain.Seq]*chain.Entry{}
	var facts []chain.Seq
	for _, erased := range erasure.GetEntries() {
		facts = append(facts, chain.Seq(erased.GetSeq()))
	}
	for _, ref := range slices.Concat(erasure.GetUncited(), erasure.GetNamed()) {
		facts = append(facts, p.retaining(ref)...)
		if standing.HoldsName(chain.BlobNumber(ref.GetNumber())) {
			for _, hold := range holds {
				if hold.Record.GetHold().GetSubject().GetNumber() == ref.GetNumber() {
					found[hold.Seq] = hold
				}
			}
		}
	}
	past, at := p.l.Past(), max(p.l.Now().UnixNano(), record.GetRepeats().GetRecordedAt())
	for _, seq := range facts {
		footprint, _ := past.Footprint(seq) // the rules refuse an entry that has none
		for _, blocker := range standing.Blockers(footprint, at) {
			found[blocker.Seq] = blocker
		}
	}
	blockers := make([]*chain.Entry, 0, len(found))
	for _, seq := range slices.Sorted(maps.Keys(found)) {
		blockers = append(blockers, found[seq])
	}
	return blockers
}

// lifting returns the record that ends a hold, or replaces a rule with one that never acts.
func lifting(blocker *chain.Entry) *entryv1.Record {
	if rule := blocker.Record.GetRetention(); rule != nil {
		idle := &entryv1.Retention{Policy: rule.GetPolicy(), Type: rule.GetType(), EraseAfterSeconds: chain.MaxPeriodSeconds}
		return &entryv1.Record{Kind: &entryv1.Record_Retention{Retention: idle}}
	}
	return &entryv1.Record{Kind: &entryv1.Record_Release{Release: &entryv1.Release{Hold: uint64(blocker.Seq)}}}
}
