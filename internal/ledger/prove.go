package ledger

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Prove returns a proof of the entries at seqs under a checkpoint of this
// ledger, which may carry cosignatures. Nil stands for the newest.
func (l *Ledger) Prove(signed []byte, seqs ...chain.Seq) (_ *chain.Proof, err error) {
	if signed == nil {
		if signed, _, err = l.Checkpoint(); err != nil {
			return nil, err
		}
	}
	checkpoint, err := chain.ReadCheckpoint(signed)
	if err != nil {
		return nil, err
	}
	proof := chain.NewProof()
	for _, seq := range seqs {
		if seq >= checkpoint.Size {
			return nil, fmt.Errorf("entry %d: %w: the ledger ends at %d", seq, ErrNotFound, checkpoint.Size-1)
		}
		stored, err := l.Stored(seq)
		if err != nil {
			return nil, err
		}
		hashes := &pathHashes{l: l}
		path, err := tlog.ProveRecord(int64(checkpoint.Size), int64(seq), hashes)
		if err != nil {
			return nil, fmt.Errorf("prove entry %d: %w", seq, err)
		}
		if tlog.CheckRecord(path, int64(checkpoint.Size), checkpoint.Root, int64(seq), tlog.RecordHash(stored.Encoded)) != nil {
			return nil, fmt.Errorf("prove entry %d: %w", seq, errDamagedTree)
		}
		if err := proof.Add(seq, stored.Encoded, signed, checkpoint.Size, hashes); err != nil {
			return nil, err
		}
	}
	return proof, nil
}

// pathHashes reads the hashes of one path once, however often it is asked for them.
type pathHashes struct {
	l      *Ledger
	hashes []tlog.Hash
}

func (p *pathHashes) ReadHashes(indexes []int64) (_ []tlog.Hash, err error) {
	if p.hashes == nil {
		p.hashes, err = p.l.ReadHashes(indexes)
	}
	return p.hashes, err
}

var errDamagedTree = fmt.Errorf("an entry or a node of the Merkle tree that the proof needs is %w; `lacuna verify --deep` names it", ErrDamaged)

// ProveConsistency proves that the chain at one size begins with the chain at a smaller one.
func (l *Ledger) ProveConsistency(oldSize, newSize chain.Seq) (tlog.TreeProof, error) {
	// The tree in memory vouches for the new root, and that for the proof.
	tree := l.head.Load().signed.tree
	_, newRoot, err := l.provePrefix(newSize, tree.Size(), tree.Root())
	if err != nil {
		return nil, err
	}
	proof, _, err := l.provePrefix(oldSize, newSize, newRoot)
	return proof, err
}

// provePrefix returns a proof that it has checked against the root of a size, and the root of the prefix.
func (l *Ledger) provePrefix(prefix, size chain.Seq, root tlog.Hash) (tlog.TreeProof, tlog.Hash, error) {
	prefixRoot, err := tlog.TreeHash(int64(prefix), l)
	if err != nil {
		return nil, prefixRoot, err
	}
	proof, err := tlog.ProveTree(int64(size), int64(prefix), l)
	if err == nil && tlog.CheckTree(proof, int64(size), root, int64(prefix), prefixRoot) != nil {
		err = errDamagedTree
	}
	return proof, prefixRoot, err
}

// MaxDisclosed is the most bytes of one blob that a disclosure holds. A larger
// one is disclosed by its salt and digest, against which a download can be checked.
const MaxDisclosed = 16 << 20

// Disclose returns a proof that opens what is retained of a fact. The proof also has
// entry 0, which an actor's signature needs, and a new entry that records the disclosure.
func (l *Ledger) Disclose(
	ctx context.Context, who chain.Principal, seq chain.Seq, prove func(context.Context, ...chain.Seq) (*chain.Proof, error),
) (*chain.Proof, error) {
	disclosure, err := l.disclosure(seq)
	if err != nil {
		return nil, err
	}
	export := &entryv1.Record_Export{Export: &entryv1.Export{Disclosed: uint64(seq)}}
	record, err := l.Record(ctx, who, Draft{Record: &entryv1.Record{Kind: export}})
	if err != nil {
		return nil, err
	}
	proof, err := prove(ctx, seq, 0, record.Seq)
	if err != nil {
		return nil, err
	}
	proof.Disclosure = disclosure
	return proof, nil
}

func (l *Ledger) disclosure(seq chain.Seq) (*chain.Disclosure, error) {
	e, err := l.Entry(seq)
	if err != nil {
		return nil, err
	}
	if !e.IsFact() {
		return nil, invalid("seq", fmt.Sprintf("entry %d is not a fact, so it has nothing to disclose", seq))
	}
	open := func(ref chain.BlobRef) *chain.Opened {
		opened, failure := l.open(e, ref)
		err = firstError(err, failure)
		return opened
	}
	f := &e.Fact
	d := &chain.Disclosure{
		Payload: open(f.Payload), View: open(f.View), Projection: open(f.Projection),
		Actor: open(f.Actor), Signature: open(f.Signature),
	}
	for _, subject := range f.Subjects {
		d.Subjects = append(d.Subjects, open(subject))
	}
	return d, firstError(err, l.Retains(seq, d))
}

// Retains fails with an [*ErasedError] if a fact, or anything that d opens of it, has been erased.
func (l *Ledger) Retains(seq chain.Seq, d *chain.Disclosure) error {
	e, err := l.Entry(seq)
	if err != nil {
		return err
	}
	err = l.explain(e, chain.BlobRef{}, nil)
	for _, part := range d.Parts(&e.Fact) {
		if part.Opened != nil && err == nil {
			err = l.explain(e, part.Ref, nil)
		}
	}
	return err
}

// open returns nil for a blob that is absent or erased.
func (l *Ledger) open(e *chain.Entry, ref chain.BlobRef) (*chain.Opened, error) {
	if ref.IsZero() {
		return nil, nil
	}
	blob, err := l.Content(e, ref)
	opened := &chain.Opened{Salt: blob.Salt[:]}
	if err == nil && blob.Size > MaxDisclosed {
		opened.Digest = blob.Digest[:]
	} else if err == nil {
		opened.Content, err = l.ReadAll(e, ref, blob)
	}
	if _, erased := errors.AsType[*ErasedError](err); erased {
		return nil, nil
	}
	return opened, err
}
