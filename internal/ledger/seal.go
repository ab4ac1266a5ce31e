package ledger

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
)

const (
	// minShare is the least content that is worth a core of its own.
	minShare = 64 << 10
	// manyNames is how many new names a batch has before it takes room for all that it may have.
	manyNames = 4096
	// nameChunk is about the most bytes of names' records in one allocation.
	nameChunk = 256 << 10
)

// A sealer seals the own blobs of some of a batch's facts.
type sealer struct {
	numbers []chain.BlobNumber
	records []byte
	err     error
}

// A freshName was not in the ledger when its batch was prepared.
type freshName struct {
	ref    chain.BlobRef
	digest chain.Digest
	record []byte
}

// seal gives the drafts their blobs. A batch that has the ledger to itself, as
// one of an import does, is spread over the cores.
func (b *batch) seal() error {
	content := 0
	b.mentions, b.links = 0, 0
	for i := range b.drafts {
		d := &b.drafts[i]
		content += d.contentSize()
		b.mentions += len(b.call.Facts[d.index].GetSubjects()) + 1 // and an actor
		b.links += len(d.entry.Fact.DerivedFrom)
	}
	cores := 1
	if content >= 2*minShare && b.l.appending.Load() == 1 {
		cores = min(runtime.GOMAXPROCS(0), content/minShare, len(b.drafts))
	}
	b.sealers = slices.Grow(b.sealers, cores)[:cores]
	var others sync.WaitGroup
	for i := 1; i < cores; i++ {
		others.Go(func() { b.sealShare(i) })
	}
	b.sealShare(0)
	err := b.sealNames()
	others.Wait()

	for i := range b.names {
		b.size += len(b.names[i].record)
	}
	for i := range b.sealers {
		b.size, err = b.size+len(b.sealers[i].records), firstError(err, b.sealers[i].err)
	}
	for i := range b.drafts {
		b.size += b.drafts[i].entry.MaxSize() + 2
	}
	if b.large() {
		b.nameIndex = map[string]int{}
	}
	return err
}

func (b *batch) sealShare(share int) {
	s, from, to := &b.sealers[share], share*len(b.drafts)/len(b.sealers), (share+1)*len(b.drafts)/len(b.sealers)
	s.numbers, s.records, s.err = s.numbers[:0], s.records[:0], nil
	for i := from; i < to && s.err == nil; i++ {
		d := &b.drafts[i]
		if i+1 < to {
			digestBoth(&d.parts[0], &b.drafts[i+1].parts[0])
		}
		digestBoth(&d.parts[1], &d.parts[2])
		for i, ref := range contentRefs(&d.entry.Fact) {
			p := &d.parts[i]
			if p.present && p.Ref.IsZero() {
				p.Sealed = s.seal(b.l.blobs, p.content, p.digest())
				p.Ref.DigestOnly = p.digestOnly
			}
			*ref = p.Ref
		}
		if signature := signatureBlob(b.call.Facts[d.index]); signature != nil {
			d.entry.Fact.Signature = s.seal(b.l.blobs, signature, chain.DigestOf(signature)).Ref
		}
	}
}

func (s *sealer) seal(blobs *blobstore.Store, content []byte, digest chain.Digest) (sealed blobstore.Sealed) {
	if s.err == nil {
		if s.records, sealed, s.err = blobs.Seal(s.records, content, digest, chain.Own); s.err == nil {
			s.numbers = append(s.numbers, sealed.Ref.Number)
		}
	}
	return sealed
}

func (b *batch) sealNames() (err error) {
	for i := 0; i < len(b.drafts) && err == nil; i++ {
		if i%prefetchCount == 0 {
			b.prefetchNames(i)
		}
		fact, f := b.call.Facts[b.drafts[i].index], &b.drafts[i].entry.Fact
		f.Subjects = slices.Grow(f.Subjects, len(fact.GetSubjects()))
		for i, subject := range fact.GetSubjects() {
			if err == nil && !slices.Contains(fact.GetSubjects()[:i], subject) {
				var ref chain.BlobRef
				ref, err = b.name(subject)
				f.Subjects = append(f.Subjects, ref)
			}
		}
		if err == nil && fact.GetActor() != "" {
			f.Actor, err = b.name(fact.GetActor())
		}
	}
	return err
}

func (b *batch) name(name string) (chain.BlobRef, error) {
	if ref, ok := b.l.Name(name); ok {
		return ref, nil
	}
	if i, ok := b.nameIndex[name]; ok {
		return b.names[i].ref, nil
	}
	// Full chunks are left to their records, since one slice for all would be copied each time it grew.
	if len(b.nameRecords) >= nameChunk {
		b.nameRecords = make([]byte, 0, nameChunk+4*chain.MaxTextSize)
	}
	content := []byte(name)
	records, sealed, err := b.l.blobs.Seal(b.nameRecords, content, chain.DigestOf(content), chain.SharedName)
	if err != nil {
		return chain.BlobRef{}, fmt.Errorf("seal a name: %w", err)
	}
	if len(b.names) == manyNames {
		b.names = slices.Grow(b.names, b.mentions-manyNames)
	}
	b.nameIndex[name] = len(b.names)
	b.names = append(b.names, freshName{sealed.Ref, sealed.Digest, records[len(b.nameRecords):]})
	b.nameNumbers = append(b.nameNumbers, sealed.Ref.Number)
	b.nameRecords = records
	return sealed.Ref, nil
}

// discardUnused gives up the blobs that went into no entry.
func (b *batch) discardUnused() {
	if b.linked {
		if len(b.replacedNames) > 0 {
			b.l.blobs.Discard(slices.Collect(maps.Keys(b.replacedNames))...)
		}
		return
	}
	for i := range b.sealers {
		b.l.blobs.Discard(b.sealers[i].numbers...)
	}
	b.l.blobs.Discard(b.nameNumbers...)
}
