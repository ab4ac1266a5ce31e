package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// Source is a ledger up to a size, as a [chain.Verifier] reads it.
type Source struct {
	files      *Files
	size       chain.Seq
	checkpoint []byte
}

// Source returns the stored chain. The checkpoint leaves out a tail that only the journal holds.
func (f *Files) Source() Source { return Source{f, f.Size(), f.stored.Checkpoint} }

// Source returns the chain as it is now.
func (l *Ledger) Source() (Source, error) {
	signed, size, err := l.Checkpoint()
	return Source{l.Files, size, signed}, err
}

// Size returns the number of entries in the source.
func (s Source) Size() chain.Seq { return s.size }

// Checkpoint implements [chain.Source].
func (s Source) Checkpoint() []byte { return s.checkpoint }

// Entries implements [chain.Source].
func (s Source) Entries(ctx context.Context, from chain.Seq) iter.Seq2[[][]byte, error] {
	return s.files.Encoded(ctx, from, s.size)
}

// Shreddings implements [chain.Source].
func (s Source) Shreddings(ctx context.Context) iter.Seq2[[]byte, error] {
	return s.files.Shreddings(ctx, s.size)
}

// Shreddings yields the erasure and expiry entries among the first size, as they are stored.
func (f *Files) Shreddings(ctx context.Context, size chain.Seq) iter.Seq2[[]byte, error] {
	indexed := min(f.index.Next(), size)
	seqs := func(yield func(chain.Seq) bool) {
		for seq := range f.index.Each(number(tagShreds, 0), index.Span{To: indexed}, false) {
			if !yield(seq) {
				return
			}
		}
		between(indexed, size)(yield)
	}
	return func(yield func([]byte, error) bool) {
		var e chain.Entry
		err := f.batches(ctx, seqs, func(_ []chain.Seq, entries [][]byte) bool {
			for _, encoded := range entries {
				if e.Decode(encoded) == nil && e.IsShredding() && !yield(encoded, nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// DeepSummary describes a deep verification.
type DeepSummary struct {
	chain.Summary
	// Blobs counts the times that a blob was opened and matched its claim. A shared one may count twice.
	Blobs uint64
}

// VerifyDeep checks the chain, and with it every blob, every secret that should
// be gone, the index and the stored Merkle tree. It overrides v's Node,
// Inspect, Quick and UnsignedTail.
func (s Source) VerifyDeep(ctx context.Context, v chain.Verifier) (DeepSummary, error) {
	f := s.files
	if err := f.openContent(); err != nil {
		return DeepSummary{}, err
	}
	d := &deepCheck{Source: s, report: v.Report, indexed: min(f.index.Next(), s.size), sums: map[chain.Seq]uint64{}}
	d.sharedSeen = newSharedSeen(max(s.size, 1<<12))
	v.Node, v.Inspect, v.Quick, v.UnsignedTail = d.node, d.inspect, false, true
	ctx, d.fail = context.WithCancelCause(ctx)
	defer d.fail(nil)
	summary, err := v.Verify(ctx, s)
	if err := firstError(context.Cause(ctx), err); err != nil {
		return DeepSummary{}, err
	}
	// After a finding in the chain, what was derived from it differs for that reason alone.
	if summary.Findings == d.blobFindings {
		d.compareNodes()
		if d.badNode != nil {
			d.find(*d.badNode)
		}
		d.compareIndex()
	}
	if err := d.survivors(ctx, summary.Incomplete); err != nil {
		return DeepSummary{}, err
	}
	if summary.Findings += d.findings; summary.Findings > 0 {
		summary.Trust = nil
	}
	return DeepSummary{summary, d.blobs}, nil
}

type deepCheck struct {
	Source
	report   func(chain.Finding)
	fail     context.CancelCauseFunc
	findings uint64
	indexed  chain.Seq

	nodes      []tlog.Hash // computed, and not compared yet
	firstNode  int64
	badNode    *chain.Finding
	sharedSeen sharedSeen

	mu           sync.Mutex
	blobs        uint64
	blobFindings uint64
	sums         map[chain.Seq]uint64 // by the first seq of each stretch, the sum of its postings
}

func (d *deepCheck) find(f chain.Finding) {
	d.findings++
	d.report(f)
}

func (d *deepCheck) inspect(entries []*chain.Entry, shreddings *chain.Shreddings) (findings []chain.Finding) {
	postings := make([]index.Posting, 0, 6*len(entries))
	refs, citers := make([]chain.BlobRef, 0, len(entries)), make([]*chain.Entry, 0, len(entries))
	var blobs uint64
	// judge reports whether to go on.
	judge := func(e *chain.Entry, ref chain.BlobRef, err error) bool {
		if err == nil {
			d.sharedSeen.add(ref)
			blobs++
		} else if errors.Is(err, blobstore.ErrUnreachable) {
			d.fail(err) // which says nothing against the blob
			return false
		} else if !d.shreddedSince(e, ref) {
			findings = append(findings, blobFinding(e, ref, err))
		}
		return true
	}
	d.sharedSeen.prefetch(entries)
	for _, e := range entries {
		if e.Seq < d.indexed {
			postings = d.files.terms.appendPostings(postings, e)
		}
		for ref := range e.Blobs() {
			switch {
			case shreddings.Lists(ref.Number) || d.sharedSeen.has(ref):
			case ref.Sharing == chain.Own:
				refs, citers = append(refs, ref), append(citers, e)
			case !judge(e, ref, d.files.blobs.Check(ref)): // at once, since the next entry may cite it too
				return findings
			}
		}
	}
	for i, err := range d.files.blobs.CheckEach(refs) {
		if !judge(citers[i], refs[i], err) {
			return findings
		}
	}
	slices.SortStableFunc(findings, func(a, b chain.Finding) int { return cmp.Compare(a.Seq, b.Seq) })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.blobs, d.blobFindings = d.blobs+blobs, d.blobFindings+uint64(len(findings))
	sumPostings(d.sums, 1, func(visit func(index.Posting)) {
		for _, p := range postings {
			visit(p)
		}
	})
	return findings
}

// shreddedSince reports whether an erasure that came during the verification took a blob.
func (d *deepCheck) shreddedSince(e *chain.Entry, ref chain.BlobRef) bool {
	x, size := d.files.index, d.files.Size()
	later := index.Span{From: d.size, To: size}
	if _, ok := x.Last(number(tagShredsBlob, ref.Number), later); ok || ref.Sharing != chain.Own {
		return ok
	}
	owner := e.Seq
	if e.Kind() == chain.KindUpload {
		owner, _ = x.Last(claimTerm(ref.Claim), index.Span{To: size})
	}
	_, ok := x.Last(number(tagErases, owner), later)
	return ok
}

func blobFinding(e *chain.Entry, ref chain.BlobRef, err error) chain.Finding {
	damage := chain.DamageBlob
	if errors.Is(err, blobstore.ErrMislaid) {
		damage = chain.DamageIndex
	} else if errors.Is(err, blobstore.ErrMissing) || errors.Is(err, blobstore.ErrNoSecret) {
		damage = chain.DamageMissingBlob
	}
	return chain.Finding{Seq: e.Seq, Damage: damage, Detail: fmt.Sprintf("blob %d is not erased, but %v", ref.Number, err)}
}

// survivors finds the secrets that outlive a completed erasure.
func (d *deepCheck) survivors(ctx context.Context, incomplete []chain.Seq) error {
	for encoded, err := range d.Shreddings(ctx) {
		if err != nil {
			return err
		}
		e, err := chain.Decode(encoded)
		if err != nil || e.Kind() != chain.KindErasure || slices.Contains(incomplete, e.ErasureSeq()) {
			continue
		}
		for id := range e.Shreds() {
			if d.files.blobs.HasSecret(id.Number) {
				d.find(chain.Finding{Seq: e.ErasureSeq(), Damage: chain.DamageSecret,
					Detail: fmt.Sprintf("the erasure is complete, but the keyring still has the secret of blob %d", id.Number)})
			}
		}
	}
	return nil
}
