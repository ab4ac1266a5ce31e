package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// DeepSummary describes a deep verification.
type DeepSummary struct {
	chain.Summary
	// Blobs counts the times that a blob was opened and matched its claim. A shared one counts again once sharedSeen has forgotten it.
	Blobs uint64
}

// VerifyDeep checks the chain, and with it every blob, every secret that should
// be gone, the index and the stored Merkle tree. It overrides v's Node,
// Quick and UnsignedTail.
func (s Source) VerifyDeep(ctx context.Context, v chain.Verifier) (DeepSummary, error) {
	blobs, err := s.OpenBlobs()
	if err != nil {
		return DeepSummary{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := &deepCheck{
		Source: s, blobs: blobs, report: v.Report, inspectToo: v.Inspect, fail: fail, sharedSeen: newSharedSeen(s.To),
		postings: newPostingsCheck(s), nodes: nodesCheck{chain: s.Chain},
	}
	v.Node = d.nodes.collector()
	v.Inspect = d.inspect
	v.Quick = false
	v.UnsignedTail = true
	summary, err := v.Verify(ctx, s)
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return DeepSummary{}, err
	}
	// After a finding in the chain, what was derived from it differs for that reason alone.
	if summary.Findings == d.blobFindings.Load() {
		d.nodes.finish(d.find)
		d.postings.finish(d.find)
	}
	if err := d.findSurvivors(ctx, summary.Incomplete); err != nil {
		return DeepSummary{}, err
	}
	summary.Findings += d.otherFindings
	if summary.Findings > 0 {
		summary.Trust = nil
	}
	return DeepSummary{summary, d.opened.Load()}, nil
}

type deepCheck struct {
	Source
	blobs  *blobstore.Store
	report func(chain.Finding)
	fail   context.CancelCauseFunc
	// inspectToo is the caller's own, or nil.
	inspectToo func([]*chain.Entry, *chain.Shreddings) []chain.Finding

	sharedSeen sharedSeen
	postings   *postingsCheck
	nodes      nodesCheck

	opened, blobFindings atomic.Uint64
	otherFindings        uint64
}

func (d *deepCheck) find(f chain.Finding) {
	d.otherFindings++
	d.report(f)
}

// inspect opens the blobs of some entries. The verifier calls it on several cores.
func (d *deepCheck) inspect(entries []*chain.Entry, shreddings *chain.Shreddings) (findings []chain.Finding) {
	d.postings.add(entries)
	if d.inspectToo != nil {
		findings = d.inspectToo(entries, shreddings)
	}
	var opened uint64
	for _, e := range entries {
		var pieces openedPieces
		for ref := range e.Blobs() {
			if shreddings.Lists(ref.Number) || d.sharedSeen.has(ref) {
				continue
			}
			blob, err := d.blobs.GetChecked(ref)
			switch {
			case err == nil:
				pieces.add(&e.Fact, ref, blob)
				if d.sharedSeen.add(ref) {
					opened++
				}
			case errors.Is(err, blobstore.ErrUnreachable):
				d.fail(err) // which says nothing against the blob
				return findings
			case !d.shreddedMeanwhile(e, ref):
				findings = append(findings, blobFinding(e, ref, err))
			}
		}
		if err := pieces.check(&e.Fact); err != nil {
			findings = append(findings, chain.Finding{Seq: e.Seq, Damage: chain.DamageBlob, Detail: err.Error()})
		}
	}
	d.opened.Add(opened)
	d.blobFindings.Add(uint64(len(findings)))
	return findings
}

// shreddedMeanwhile reports whether an erasure that came during the verification took a blob.
func (d *deepCheck) shreddedMeanwhile(e *chain.Entry, ref chain.BlobRef) bool {
	x := d.Index
	later := index.Span{From: d.To, To: d.Chain.Size()}
	if _, listed := x.Last(terms.Of(terms.ShredsBlob, ref.Number), later); listed || ref.Sharing != chain.Own {
		return listed
	}
	owner := e.Seq
	if e.Kind() == chain.KindUpload {
		owner, _ = x.Last(terms.Claim(ref.Claim), index.Span{To: later.To})
	}
	_, erased := x.Last(terms.Of(terms.Erases, owner), later)
	return erased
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

// findSurvivors finds the secrets that outlive a completed erasure.
func (d *deepCheck) findSurvivors(ctx context.Context, incomplete []chain.Seq) error {
	for encoded, err := range d.Shreddings(ctx) {
		if err != nil {
			return err
		}
		e, err := chain.Decode(encoded)
		if err != nil || e.Kind() != chain.KindErasure || slices.Contains(incomplete, e.ErasureSeq()) {
			continue
		}
		for id := range e.Shreds() {
			if d.blobs.HasSecret(id.Number) {
				d.find(chain.Finding{Seq: e.ErasureSeq(), Damage: chain.DamageSecret,
					Detail: fmt.Sprintf("the erasure is complete, but the keyring still has the secret of blob %d", id.Number)})
			}
		}
	}
	return nil
}
