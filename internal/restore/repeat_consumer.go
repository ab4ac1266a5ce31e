package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// adaptConsumer makes the creation or the amendment of a consumer cite this ledger's names and seqs.
func (p *repeater) adaptConsumer(ctx context.Context, consumer *entryv1.Consumer, e listed) (matters bool, _ error) {
	isNew := consumer.GetAmends() == 0
	consumer.Amends = p.here(consumer.GetAmends())
	known, inForce := p.consumerInForce(consumer.GetAmends())
	if !isNew && (!inForce || consumer.GetRestored()) { // rewindConsumers speaks for every restore
		return false, nil
	}
	if slices.ContainsFunc(p.state.Standing().Consumers(), func(c chain.Consumer) bool { return c.Name == consumer.GetName() }) {
		p.omit(e, fmt.Sprintf("is NOT in force, because another restore of this ledger has a consumer named %s too", consumer.GetName()))
		return false, nil
	}
	names, lost, err := p.importNames(ctx, e)
	if err != nil {
		return false, err
	}
	if lost > 0 {
		p.omit(e, "lacks the name of its subject or stream, which the store lacks; create it again with the same filter")
	}
	filter := cmp.Or(consumer.GetFilter(), new(entryv1.ConsumerFilter))
	cited, err := p.sameStreams(records.HeldNames{Names: names, TextStreams: slices.DeleteFunc([]string{filter.GetStream()}, isEmpty)})
	if err != nil {
		return false, err
	}
	filter.Names = nil
	for _, name := range cited.Names {
		if !known.Cites(name.Number) {
			filter.Names = append(filter.Names, name.Proto())
		}
	}
	if !isNew {
		consumer.Rewind = min(consumer.GetRewind(), uint64(p.list.common))
		return len(filter.GetNames()) > 0 || consumer.GetRewind() != 0, nil
	}
	filter.Stream = cmp.Or(cited.TextStreams...)
	if chain.Seq(filter.GetDerivedFrom()) >= p.list.common {
		// Another fact will get that seq. Nothing can derive from the restoration's entry.
		filter.DerivedFrom = uint64(p.state.Lineage().Current().First)
		p.omit(e, "matches NOTHING now, because the fact that its filter derives from was lost")
	}
	return true, nil
}

func isEmpty(text string) bool { return text == "" }

func (p *repeater) consumerInForce(seq uint64) (chain.Consumer, bool) {
	c, ok := p.state.Standing().Consumer(chain.Seq(seq))
	return c, ok && c.Dismissal == 0
}

// adaptConfirmation keeps the erasures that are here. Each takes no more than it did when the consumer confirmed it.
func (p *repeater) adaptConfirmation(confirmation *entryv1.Confirmation) (matters bool) {
	confirmation.Consumer = p.here(confirmation.GetConsumer())
	var erasures []uint64
	for _, erasure := range confirmation.GetErasures() {
		if seq := p.here(erasure); seq > confirmation.GetConsumer() {
			erasures = append(erasures, seq)
		}
	}
	slices.Sort(erasures)
	confirmation.Erasures = erasures
	confirmation.Through = min(confirmation.GetThrough(), uint64(max(p.list.common, 1)-1))
	_, inForce := p.consumerInForce(confirmation.GetConsumer())
	return inForce && len(erasures) > 0
}

// adaptRecipients keeps every consumer that a completion listed, even if only lost
// facts matched, since it holds those until it drops them. It adds those that only another era knew.
func (p *repeater) adaptRecipients(ctx context.Context, completion *entryv1.Completion) error {
	erasure := chain.Seq(completion.GetErasure())
	recipients, err := consumers.Matching(ctx, p.state, erasure)
	if err != nil {
		return err
	}
	for _, listed := range completion.GetConsumers() {
		if c, ok := p.state.Standing().Consumer(chain.Seq(p.here(listed.GetConsumer()))); ok && c.InForceAt(erasure) {
			recipients = append(recipients, &entryv1.Recipient{Consumer: uint64(c.Seq), Name: c.Name})
		}
	}
	slices.SortFunc(recipients, func(a, b *entryv1.Recipient) int { return cmp.Compare(a.GetConsumer(), b.GetConsumer()) })
	completion.Consumers = slices.CompactFunc(recipients, func(a, b *entryv1.Recipient) bool { return a.GetConsumer() == b.GetConsumer() })
	return nil
}

// rewindConsumers records for each consumer that it must drop what the restore has lost, and puts it where it was at the snapshot.
func (p *repeater) rewindConsumers() error {
	lineage := p.state.Lineage()
	from := lineage.Current().First
	for _, list := range p.keys.lists {
		// A consumer may have read an era that branched off earlier. For the eras that led here, the snapshot has such records.
		if !slices.ContainsFunc(lineage, func(era state.Era) bool { return era.Key == list.Lineage.Current().Key }) {
			from = min(from, max(list.common, 1))
		}
	}
	for _, c := range p.state.Standing().Consumers() {
		others, err := p.uncitedSpellings(c)
		if err != nil {
			return err
		}
		amendment := &entryv1.Consumer{Amends: uint64(c.Seq), Filter: &entryv1.ConsumerFilter{Names: others}, Rewind: uint64(from), Restored: true}
		if _, err := p.target.Repeat(chain.Daemon, &entryv1.Record{Kind: &entryv1.Record_Consumer{Consumer: amendment}}); err != nil {
			return err
		}
	}
	if len(p.Positions) == 0 {
		return nil
	}
	file, err := consumers.RestoredFile(p.Positions, p.state.Origin())
	if err != nil {
		return err
	}
	return p.target.WriteFile(consumers.FileName, file)
}

// uncitedSpellings returns the blobs of a consumer's subject that its own era never saw.
func (p *repeater) uncitedSpellings(c chain.Consumer) (others []*entryv1.BlobRef, _ error) {
	for _, name := range c.Filter.GetNames() {
		if name.GetSharing() != entryv1.Sharing_SHARING_NAME {
			continue
		}
		blob, err := p.state.Content(new(chain.Entry), chain.RefFromProto(name))
		if fault.IsErased(err) || errors.Is(err, fault.ErrDamaged) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, ref := range p.state.FindName(string(blob.Data)).Blobs {
			if !c.Cites(ref.Number) {
				others = append(others, ref.Proto())
			}
		}
		break
	}
	return others, nil
}
