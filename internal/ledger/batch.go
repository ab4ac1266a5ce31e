package ledger

import (
	"context"
	"slices"
	"sync"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A batch is one call's facts on their way to the sequencer.
type batch struct {
	submission
	l    *Ledger
	who  chain.Principal
	call *Call

	basis     chain.Seq
	madeIDs   []bool
	drafts    []draft             // the facts that are new
	earlier   []*lacunav1.Receipt // by index, the receipts of those that are not
	repeats   map[int]int         // a fact's index → the draft that it repeats
	ids       map[string]int      // → draft
	uploaded  map[chain.Claim]bool
	redundant []redundantUpload

	// How many names and links its drafts have, at most.
	mentions, links int

	sealers     []sealer
	names       []freshName
	nameNumbers []chain.BlobNumber // of names, which a large batch lets go of early
	nameRecords []byte             // the chunk that is being filled
	nameIndex   map[string]int
	// replacedNames are the fresh names that another caller was first with, and that caller's blobs.
	replacedNames map[chain.BlobNumber]chain.BlobRef
}

// largeBatch is the size past which a batch lets go of each part as soon as it
// is done with it. A smaller one keeps its memory for the next call.
const largeBatch = 8 << 20

func (b *batch) large() bool { return b.size > largeBatch }

// A draft is a fact whose entry lacks only its place.
type draft struct {
	index   int
	entry   chain.Entry
	idTerm  index.Term
	parts   [3]part
	uploads []chain.Claim // that it alone may cite
	hash    chain.Hash
}

var batches = sync.Pool{New: func() any {
	b := &batch{ids: map[string]int{}, nameIndex: map[string]int{}}
	b.submission.link = b.link
	return b
}}

func newBatch(l *Ledger, who chain.Principal, call *Call) *batch {
	b, _ := batches.Get().(*batch)
	b.l, b.who, b.call, b.madeIDs = l, who, call, nil
	return b
}

// prepare does everything that needs no place in the chain. It seals nothing
// before the whole batch has passed the checks that it can.
func (b *batch) prepare(ctx context.Context) error {
	b.linked, b.size, b.earlier, b.repeats, b.uploaded, b.redundant = false, 0, nil, nil, nil, nil
	b.drafts, b.sealers, b.names, b.nameRecords = b.drafts[:0], b.sealers[:0], b.names[:0], b.nameRecords[:0]
	b.nameNumbers, b.replacedNames = b.nameNumbers[:0], nil
	clear(b.ids)
	clear(b.nameIndex)
	past := b.l.Past()
	b.basis = past.Size()
	b.drafts = slices.Grow(b.drafts, len(b.call.Facts))
	for i, fact := range b.call.Facts {
		if i%prefetchCount == 0 {
			// Comparing a retry may read from the tier, which takes long.
			if err := ctx.Err(); err != nil {
				return err
			}
			b.prefetchIDs(i)
		}
		if err := b.draft(past, i, fact); err != nil || past.Err() != nil {
			return &FactError{i, firstError(past.Err(), err)}
		}
	}
	if len(b.drafts) == 0 {
		return nil
	}
	if err := b.l.admit(ctx); err != nil {
		return err
	}
	err := b.seal()
	b.l.options.Reserve.Spend(err)
	return writeError(err)
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func checkBatch(facts []*lacunav1.NewFact) error {
	if len(facts) == 0 {
		return invalid("facts", "is empty")
	}
	if len(facts) > lacunav1.MaxBatchFacts {
		return chain.OverLimit("facts", int64(len(facts)), lacunav1.MaxBatchFacts, "facts")
	}
	size := 0
	for _, fact := range facts {
		size += fact.SizeVT()
	}
	if size > lacunav1.MaxBatchSize {
		return chain.OverLimit("facts", int64(size), lacunav1.MaxBatchSize, "bytes")
	}
	return nil
}

// draft checks a fact, and adds it to the drafts unless it is a repeat.
func (b *batch) draft(past *Past, i int, fact *lacunav1.NewFact) error {
	if fact == nil {
		return invalid("fact", "is required")
	}
	if fact.GetId() == "" {
		if b.madeIDs == nil {
			b.madeIDs = make([]bool, len(b.call.Facts))
		}
		fact.Id, b.madeIDs[i] = uuid.Must(uuid.NewV7()).String(), true
	}
	d := &b.drafts[:len(b.drafts)+1][len(b.drafts)]
	d.index, d.uploads, d.entry.Principal = i, nil, b.who
	if err := fact.Permanent(&d.entry.Fact); err != nil {
		return err
	}
	if err := d.describe(fact); err != nil {
		return err
	}
	if repeat, err := b.repeat(past, d, fact); repeat || err != nil {
		return err
	}
	if err := b.citeUploads(past, d); err != nil {
		return err
	}
	if err := b.l.checkContext(d, fact); err != nil {
		return err
	}
	if len(b.call.Facts) > 1 {
		b.ids[fact.GetId()] = len(b.drafts)
	}
	b.drafts = b.drafts[:len(b.drafts)+1]
	return nil
}

// finish gives the call its outcome, and the batch back to the pool.
func (b *batch) finish() {
	if b.call.Err = b.err; b.err == nil {
		b.call.Receipts = b.receipts()
	}
	if b.large() {
		return
	}
	// Salts and content stay no longer than the call, and one string would keep its whole request.
	for drafts := b.drafts[:min(len(b.drafts)+1, cap(b.drafts))]; len(drafts) > 0; drafts = drafts[1:] {
		f := &drafts[0].entry.Fact
		clear(f.Labels)
		drafts[0].parts, *f = [3]part{}, chain.Fact{DerivedFrom: f.DerivedFrom, Labels: f.Labels, Subjects: f.Subjects}
	}
	clear(b.ids)
	clear(b.names)
	clear(b.nameIndex)
	b.l, b.call, b.earlier = nil, nil, nil
	batches.Put(b)
}

func (b *batch) receipts() []*lacunav1.Receipt {
	receipts := b.earlier
	if receipts == nil {
		receipts = make([]*lacunav1.Receipt, len(b.call.Facts))
	}
	var at *timestamppb.Timestamp
	slab, arena := make([]lacunav1.Receipt, len(b.drafts)), make(arena, 0, 3*32*len(b.drafts))
	for i := range b.drafts {
		d := &b.drafts[i]
		if at == nil {
			at = timestamppb.New(d.entry.Time())
		}
		d.fillReceipt(&slab[i], at, &arena)
		if receipts[d.index] = &slab[i]; b.madeIDs != nil && b.madeIDs[d.index] {
			slab[i].Id = d.entry.Fact.ID
		}
	}
	for i, first := range b.repeats {
		receipts[i] = proto.CloneOf(&slab[first])
		receipts[i].Duplicate = true
	}
	return receipts
}

func (d *draft) fillReceipt(r *lacunav1.Receipt, at *timestamppb.Timestamp, a *arena) {
	r.Seq, r.Revision, r.RecordedAt = uint64(d.entry.Seq), d.entry.Fact.Revision, at
	r.Hash, r.Claim = a.keep(d.hash), a.keep(d.entry.Fact.Payload.Claim)
	for i, salt := range [...]*[]byte{&r.Salt, &r.ViewSalt, &r.ProjectionSalt} {
		if p := &d.parts[i]; p.Salt != (chain.Salt{}) {
			*salt = a.keep(p.Salt)
		}
	}
}

// An arena gives many hashes one allocation.
type arena []byte

func (a *arena) keep(hash [32]byte) []byte {
	if cap(*a)-len(*a) < len(hash) {
		*a = make(arena, 0, min(max(2*cap(*a), 4*len(hash)), 8<<10))
	}
	*a = append(*a, hash[:]...)
	return (*a)[len(*a)-len(hash) : len(*a) : len(*a)]
}
