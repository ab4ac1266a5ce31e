package restore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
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
	// lostHolds has the place in omitted of each hold that could not be repeated, by its seq in the list.
	lostHolds map[chain.Seq]int
	// placed has the seq in this ledger of each record that some list repeats,
	// or 0 if nothing was left of it. replaced follows a hold that was placed again.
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
		p.lostHolds = map[chain.Seq]int{}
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
	return p, nil
}

// omit notes what is missing of a record.
func (p *repeater) omit(e listed, problem string) {
	first := p.first(e)
	p.omitted = append(p.omitted, Omission{
		Kind: e.Kind(), Origin: first.GetOrigin(), Seq: chain.Seq(first.GetSeq()),
		Time: time.Unix(0, first.GetRecordedAt()).UTC(), By: e.Principal.Name, Problem: problem,
	})
}

func (p *repeater) first(record listed) *entryv1.Repeat {
	if first := record.Record.GetRepeats(); first != nil {
		return first
	}
	key := p.list.Lineage.At(record.Seq).Key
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

// record repeats the first of records, with its other parts if it is an erasure.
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
		if _, lost := p.lostHolds[e.Seq]; seq != 0 {
			p.counts[e.Kind()]++
		} else if !lost {
			p.moot[e.Kind()]++
		}
	}
	p.placed[id] = seq
	p.moved[e.Seq] = seq
	return nil
}

func (p *repeater) place(ctx context.Context, record *entryv1.Record, records []listed) (chain.Seq, error) {
	e := records[0]
	if matters, err := p.adapt(ctx, record, records); err != nil || !matters {
		return 0, err
	}
	reason, err := p.importBlob(ctx, e, record.GetReason())
	if err != nil {
		return 0, err
	}
	if reason == nil && p.isLost(record.GetReason()) {
		p.omit(e, "was repeated without its reason, which the store lacks")
	}
	record.Reason = reason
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
		parts := min(1+int(kind.Erasure.GetRemaining()), len(records))
		return p.narrow(kind.Erasure, records[:parts]), nil
	case *entryv1.Record_Expiry:
		return p.narrowExpiry(record), nil
	case *entryv1.Record_Completion:
		kind.Completion.Erasure = p.here(kind.Completion.GetErasure())
		return p.endsSomething(record), nil
	case *entryv1.Record_Hold:
		if subject := kind.Hold.GetSubject(); subject != nil {
			name, err := p.importBlob(ctx, records[0], subject)
			if name == nil && p.isLost(subject) {
				p.lostHolds[records[0].Seq] = len(p.omitted)
				p.omit(records[0], "is NOT in force, because the store lacks the name of its subject; place it again")
			}
			kind.Hold.Subject = name
			return name != nil, err
		}
		kind.Hold.Facts = slices.DeleteFunc(kind.Hold.Facts, func(seq uint64) bool { return chain.Seq(seq) >= p.list.common })
		return len(kind.Hold.GetFacts()) > 0 || kind.Hold.GetStream() != "", nil
	case *entryv1.Record_Release:
		if i, lost := p.lostHolds[chain.Seq(kind.Release.GetHold())]; lost {
			p.omitted[i].Problem = ""
		}
		kind.Release.Hold = p.here(kind.Release.GetHold())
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

// endsSomething reports whether the erasure, hold or credential that a record ends is in force here.
func (p *repeater) endsSomething(record *entryv1.Record) bool {
	rules := chain.Rules{History: p.past, Standing: p.state.Standing()}
	return rules.Check(&chain.Entry{Seq: p.state.Size(), Record: &entryv1.Record{Kind: record.GetKind()}}) == nil
}

// isLost reports whether a blob that could not be imported is gone for no recorded reason.
func (p *repeater) isLost(cited *entryv1.BlobRef) bool {
	ref := chain.RefFromProto(cited)
	return !ref.IsZero() && p.keys.fates[ref.Number] == retained && !p.past.Shredded(ref.Number)
}

// importBlob makes a record's reason or name readable here, and returns what to
// cite for it: nil if it has been erased or lost.
func (p *repeater) importBlob(ctx context.Context, e listed, cited *entryv1.BlobRef) (_ *entryv1.BlobRef, err error) {
	b := blobstore.Copy{Ref: chain.RefFromProto(cited)}
	blobs := p.target.Blobs()
	number := b.Ref.Number
	switch {
	case b.Ref.IsZero() || p.past.Shredded(number):
		return nil, nil
	case blobs.HasSecret(number) || p.firsts.Before(b.Ref, p.Head.Size):
		return cited, nil
	case p.keys.fates[number] != retained:
		return nil, nil
	}
	b.Secret, err = p.keys.Secret(ctx, number)
	if err != nil {
		return nil, err
	}
	b.Envelope = snapstore.EnvelopeOf(e.Envelopes, number)
	checker := blobstore.Checker{Open: func(chain.BlobNumber) (blobstore.Chunks, error) { return blobstore.Chunks{}, blobstore.ErrMissing }}
	if blobstore.IsLoss(checker.Check(&b)) {
		return nil, nil
	}
	if b.Ref.Sharing != chain.Own {
		// Another era may have sealed anew a name that this ledger has.
		if known, ok := blobs.Lookup(b.Ref.Sharing, checker.Digest); ok {
			return known.Ref.Proto(), nil
		}
		blobs.Share(blobstore.Sealed{Ref: b.Ref, Digest: checker.Digest})
	}
	return cited, blobs.Import([]blobstore.Copy{b})
}
