package restore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A repeater appends to a restored ledger the records that came after its
// snapshot, each cut down to the entries that were restored.
type repeater struct {
	*restoration
	state *state.State
	// past is the ledger before the record at hand.
	past   *state.Past
	firsts *state.FirstCitations
	// counts has the records that were repeated, and moot those of which nothing was left to repeat.
	counts, moot map[chain.Kind]int
	omitted      []Omission
	// lostHolds has the places in omitted that say what a hold lacks, by its seq in the list.
	lostHolds map[chain.Seq][]int
	// placed has the seq in this ledger of each record that some list repeats,
	// or 0 if nothing was left of it. replaced follows a hold or rule that was lifted and put back.
	placed   map[origin]chain.Seq
	replaced map[chain.Seq]chain.Seq

	// The list being repeated, and the seq in this ledger of each of its later records.
	list  *list
	moved map[chain.Seq]chain.Seq
}

// An origin is where a record was first made, which is the same in every list that has it.
type origin struct {
	name string
	seq  uint64
}

func (r *restoration) repeat(ctx context.Context, l *state.State) (_ *repeater, err error) {
	p := &repeater{
		restoration: r, state: l, counts: map[chain.Kind]int{}, moot: map[chain.Kind]int{},
		placed: map[origin]chain.Seq{}, replaced: map[chain.Seq]chain.Seq{},
	}
	p.firsts, err = l.FirstCitations(ctx)
	if err != nil {
		return nil, err
	}
	p.list = r.keys.covering()
	for _, record := range p.list.records {
		if first := p.first(record); record.Seq < p.list.common {
			p.placed[origin{first.GetOrigin(), first.GetSeq()}] = record.ErasureSeq()
		}
	}
	for _, list := range r.keys.lists {
		p.list = list
		p.moved = map[chain.Seq]chain.Seq{}
		p.lostHolds = map[chain.Seq][]int{}
		for i, record := range p.list.records {
			if record.Seq >= p.list.common && record.ErasureSeq() == record.Seq {
				if err := p.record(ctx, p.list.records[i:]); err != nil {
					return nil, err
				}
			}
		}
	}
	// A hold that was released again is no omission.
	p.omitted = slices.DeleteFunc(p.omitted, func(o Omission) bool { return o.Problem == "" })
	if err := p.rewindConsumers(); err != nil {
		return nil, err
	}
	// This ledger may have spellings that the era of a hold never saw.
	return p, p.target.ExtendHolds(ctx)
}

// omit notes what is missing of a record of the list.
func (p *repeater) omit(e listed, problem string) { p.omitAs(p.first(e), e.Entry, problem) }

func (p *repeater) omitAs(first *entryv1.Repeat, e *chain.Entry, problem string) {
	p.omitted = append(p.omitted, Omission{
		Kind: e.Kind(), Origin: first.GetOrigin(), Seq: chain.Seq(first.GetSeq()),
		Time: time.Unix(0, first.GetRecordedAt()).UTC(), By: e.Principal.Name, Problem: problem,
	})
}

func (p *repeater) first(record listed) *entryv1.Repeat { return firstOf(record.Entry, p.list.Lineage) }

// firstOf returns where and when a record of a chain was first made.
func firstOf(record *chain.Entry, lineage state.Lineage) *entryv1.Repeat {
	if first := record.Record.GetRepeats(); first != nil {
		return first
	}
	key := lineage.At(record.Seq).Key
	return &entryv1.Repeat{Origin: chain.OriginOf(key), Seq: uint64(record.Seq), RecordedAt: record.RecordedAt}
}

// here returns the seq in this ledger of a record of the list, or 0.
func (p *repeater) here(seq uint64) uint64 {
	at := chain.Seq(seq)
	if at >= p.list.common {
		at = p.moved[at]
	}
	for p.replaced[at] != 0 {
		at = p.replaced[at]
	}
	return uint64(at)
}

// record repeats the first of records, with its other entries if it is an erasure.
func (p *repeater) record(ctx context.Context, records []listed) (err error) {
	e := records[0]
	first := p.first(records[0])
	id := origin{first.GetOrigin(), first.GetSeq()}
	seq, placed := p.placed[id]
	if !placed {
		record := proto.CloneOf(e.Record)
		record.Repeats = first
		p.past = p.state.Past()
		seq, err = p.place(ctx, record, records)
		if err := cmp.Or(err, p.past.Err()); err != nil {
			return err
		}
		if err := p.endRequest(e); err != nil {
			return err
		}
		if seq != 0 {
			p.counts[e.Kind()]++
		} else if len(p.lostHolds[e.Seq]) == 0 {
			p.moot[e.Kind()]++
		}
	}
	p.placed[id] = seq
	p.moved[e.Seq] = seq
	return nil
}

func (p *repeater) place(ctx context.Context, record *entryv1.Record, records []listed) (chain.Seq, error) {
	e := records[0]
	if e.Kind() == chain.KindHold {
		return p.placeHold(ctx, record, e)
	}
	matters, err := p.adapt(ctx, record, records)
	if err != nil || !matters {
		return 0, err
	}
	if err := p.importReason(ctx, record, e); err != nil {
		return 0, err
	}
	p.adaptApproval(record, e)
	if record.GetErasure() != nil {
		return p.erase(ctx, e.Principal, record)
	}
	seq, err := p.target.Repeat(e.Principal, record)
	if err == nil && record.GetExpiry() != nil {
		err = p.target.Shred(ctx, seq)
	}
	return seq, err
}

// adapt rewrites a record for this ledger, and reports whether anything is left of it.
func (p *repeater) adapt(ctx context.Context, record *entryv1.Record, records []listed) (bool, error) {
	switch kind := record.GetKind().(type) {
	case *entryv1.Record_Erasure:
		count := min(1+int(kind.Erasure.GetRemaining()), len(records))
		return p.narrow(kind.Erasure, records[:count])
	case *entryv1.Record_Expiry:
		return p.narrowExpiry(record), nil
	case *entryv1.Record_Completion:
		kind.Completion.Erasure = p.here(kind.Completion.GetErasure())
		err := p.adaptRecipients(ctx, kind.Completion)
		return p.endsSomething(record), err
	case *entryv1.Record_Consumer:
		return p.adaptConsumer(ctx, kind.Consumer, records[0])
	case *entryv1.Record_Confirmation:
		return p.adaptConfirmation(kind.Confirmation), nil
	case *entryv1.Record_Dismissal:
		kind.Dismissal.Consumer = p.here(kind.Dismissal.GetConsumer())
		return p.endsSomething(record), nil
	case *entryv1.Record_Extension:
		return p.adaptExtension(ctx, kind.Extension, records[0])
	case *entryv1.Record_Release:
		for _, i := range p.lostHolds[chain.Seq(kind.Release.GetHold())] {
			p.omitted[i].Problem = ""
		}
		kind.Release.Hold = p.here(kind.Release.GetHold())
		return p.endsSomething(record), nil
	case *entryv1.Record_Repeal:
		kind.Repeal.Rule = p.here(kind.Repeal.GetRule())
		return p.endsSomething(record), nil
	case *entryv1.Record_Rejection:
		kind.Rejection.Request = p.here(kind.Rejection.GetRequest())
		return p.endsSomething(record), nil
	case *entryv1.Record_Revocation:
		kind.Revocation.Credential = p.here(kind.Revocation.GetCredential())
		return p.endsSomething(record), nil
	case *entryv1.Record_Retirement:
		kind.Retirement.Store = p.here(kind.Retirement.GetStore())
		return kind.Retirement.GetStore() != 0, nil
	}
	return true, nil
}

// endsSomething reports whether the erasure, hold, rule, request or credential that a record ends is in force here.
func (p *repeater) endsSomething(record *entryv1.Record) bool {
	bare := proto.CloneOf(record)
	bare.Reason = nil
	if approval := chain.ApprovalOf(bare); approval != nil {
		approval.Request = 0
	}
	return p.check(&chain.Entry{Principal: chain.Daemon, Record: bare}) == nil
}

// check returns the rule that a record would break as the next entry.
func (p *repeater) check(e *chain.Entry) error {
	e.Seq = p.state.Size()
	return chain.Rules{History: p.past, Standing: p.state.Standing()}.Check(e)
}
