package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/blobstore"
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

	sealed      []chain.BlobNumber // own blobs, whose records follow
	records     []byte
	names       []freshName
	nameRecords []byte
	nameIndex   map[string]int
}

// A draft is a fact whose entry lacks only its place.
type draft struct {
	index   int
	entry   chain.Entry
	idTerm  index.Term
	parts   [3]part
	uploads []chain.Claim // that it alone may cite
	hash    chain.Hash
}

type freshName struct {
	blobstore.Sealed
	start, end int  // of its record
	unused     bool // another caller was first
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
	b.drafts, b.sealed, b.records, b.names, b.nameRecords = b.drafts[:0], b.sealed[:0], b.records[:0], b.names[:0], b.nameRecords[:0]
	clear(b.ids)
	clear(b.nameIndex)
	if err := ctx.Err(); err != nil {
		return err
	}
	past := b.l.Past()
	b.basis = past.Size()
	b.drafts = slices.Grow(b.drafts, len(b.call.Facts))
	for i, fact := range b.call.Facts {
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
	for i := range b.drafts {
		if err := b.seal(&b.drafts[i]); err != nil {
			b.l.options.Reserve.Spend(err)
			return writeError(err)
		}
	}
	b.size += len(b.records) + len(b.nameRecords)
	return nil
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
		return overLimit("facts", int64(len(facts)), lacunav1.MaxBatchFacts, "facts")
	}
	size := 0
	for _, fact := range facts {
		size += proto.Size(fact)
	}
	if size > lacunav1.MaxBatchSize {
		return overLimit("facts", int64(size), lacunav1.MaxBatchSize, "bytes")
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

// seal gives a draft its blobs.
func (b *batch) seal(d *draft) (err error) {
	fact, f := b.call.Facts[d.index], &d.entry.Fact
	for i, ref := range contentRefs(f) {
		p := &d.parts[i]
		if p.present && p.Ref.IsZero() {
			if p.Sealed, err = b.sealOwn(p.content, p.Digest); err != nil {
				return err
			}
			p.Ref.DigestOnly = p.digestOnly
		}
		*ref = p.Ref
	}
	if signature := signatureBlob(fact); signature != nil {
		sealed, err := b.sealOwn(signature, chain.DigestOf(signature))
		if f.Signature = sealed.Ref; err != nil {
			return err
		}
	}
	for i, subject := range fact.GetSubjects() {
		if !slices.Contains(fact.GetSubjects()[:i], subject) {
			ref, err := b.name(subject)
			if f.Subjects = append(f.Subjects, ref); err != nil {
				return err
			}
		}
	}
	if fact.GetActor() != "" {
		f.Actor, err = b.name(fact.GetActor())
	}
	b.size += d.entry.MaxSize() + 2
	return err
}

func (b *batch) sealOwn(content []byte, digest chain.Digest) (sealed blobstore.Sealed, err error) {
	if b.records, sealed, err = b.l.blobs.Seal(b.records, content, digest, chain.Own); err == nil {
		b.sealed = append(b.sealed, sealed.Ref.Number)
	}
	return sealed, err
}

func (b *batch) name(name string) (chain.BlobRef, error) {
	if ref, ok := b.l.Name(name); ok {
		return ref, nil
	}
	if i, ok := b.nameIndex[name]; ok {
		return b.names[i].Ref, nil
	}
	content := []byte(name)
	records, sealed, err := b.l.blobs.Seal(b.nameRecords, content, chain.DigestOf(content), chain.SharedName)
	if err != nil {
		return chain.BlobRef{}, fmt.Errorf("seal a name: %w", err)
	}
	b.nameIndex[name] = len(b.names)
	b.names, b.nameRecords = append(b.names, freshName{Sealed: sealed, start: len(b.nameRecords), end: len(records)}), records
	return sealed.Ref, nil
}

// discardUnused gives up the blobs that went into no entry.
func (b *batch) discardUnused() {
	if !b.linked {
		b.l.blobs.Discard(b.sealed...)
	}
	for _, name := range b.names {
		if !b.linked || name.unused {
			b.l.blobs.Discard(name.Ref.Number)
		}
	}
}

// finish gives the call its outcome, and the batch back to the pool.
func (b *batch) finish() {
	if b.call.Err = b.err; b.err == nil {
		b.call.Receipts = b.receipts()
	}
	for i := range b.drafts {
		b.drafts[i].parts = [3]part{} // salts and content stay no longer than the call
	}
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
