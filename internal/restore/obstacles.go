package restore

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// erase appends an erasure. One from another era may meet a hold or a rule here, and any may meet
// a rule whose period began with a fact that is lost. Its secrets are gone all the same,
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
	held := map[chain.Seq][]chain.BlobRef{}
	for _, obstacle := range obstacles {
		held[obstacle.Seq] = p.state.Standing().NamesOf(obstacle.Seq)
		if _, err := p.target.Repeat(chain.Daemon, lifting(obstacle)); err != nil {
			return 0, err
		}
	}
	seq, err := p.target.Repeat(who, record)
	if err != nil {
		return 0, err
	}
	for _, obstacle := range obstacles {
		p.replaced[obstacle.Seq], err = p.putBack(obstacle, held[obstacle.Seq])
		if err != nil {
			return 0, err
		}
	}
	return seq, nil
}

// lifting returns the record that ends a hold or a rule.
func lifting(obstacle *chain.Entry) *entryv1.Record {
	if obstacle.Kind() == chain.KindRetention {
		return &entryv1.Record{Kind: &entryv1.Record_Repeal{Repeal: &entryv1.Repeal{Rule: uint64(obstacle.Seq)}}}
	}
	return release(obstacle.Seq)
}

func release(hold chain.Seq) *entryv1.Record {
	return &entryv1.Record{Kind: &entryv1.Record_Release{Release: &entryv1.Release{Hold: uint64(hold)}}}
}

// putBack appends a hold or rule again, without the names that are gone. It returns 0 if nothing is left of it.
func (p *repeater) putBack(obstacle *chain.Entry, names []chain.BlobRef) (chain.Seq, error) {
	again := proto.CloneOf(obstacle.Record)
	again.Reason, again.Repeats = nil, nil
	if rule := again.GetRetention(); rule != nil {
		rule.Approval = nil
	}
	if len(names) == 0 {
		return p.target.Repeat(obstacle.Principal, again)
	}
	past := p.state.Past()
	on := records.HeldNames{TextStreams: chain.HeldStreams(again)}
	uncovered := false
	for _, name := range names {
		if !past.Shredded(name.Number) {
			on.Names = append(on.Names, name)
			continue
		}
		for range past.Needing(past.Citing(name), name.Number) {
			uncovered = true
			break
		}
	}
	if uncovered {
		p.omitAs(firstOf(obstacle, p.state.Lineage()), obstacle,
			"NO LONGER covers the facts under a name that another restore of this ledger erased; hold those by their seqs")
	}
	if on.IsEmpty() {
		return 0, past.Err()
	}
	seq, err := p.target.RepeatHold(obstacle.Principal, again, on)
	return seq, cmp.Or(err, past.Err())
}
