// Package audit gives what an auditor asks of a tenant: checkpoints, proofs,
// disclosures, and the verification of its files.
package audit

import (
	"cmp"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/signer"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// Proofs is safe for concurrent use.
type Proofs struct {
	state    *state.State
	signer   *signer.Signer
	recorder *records.Writer
}

// NewProofs returns the proofs of a tenant.
func NewProofs(s *state.State, key *signer.Signer, recorder *records.Writer) *Proofs {
	return &Proofs{s, key, recorder}
}

// Checkpoint returns a signed checkpoint of everything that is committed, and its size.
func (p *Proofs) Checkpoint() ([]byte, chain.Seq, error) {
	head := p.state.Head()
	signed, err := p.signer.Sign(head)
	return signed, head.Size, err
}

// SignNote signs a text that cannot be taken for a checkpoint.
func (p *Proofs) SignNote(text string) ([]byte, error) { return p.signer.SignNote(text) }

// Prove returns a proof of the entries at seqs under a checkpoint of this
// ledger, which may carry cosignatures. Nil stands for the newest. The name of the first
// entry's stream is read last, so that it is not there if its erasure has come.
func (p *Proofs) Prove(signed []byte, seqs ...chain.Seq) (_ *chain.Proof, err error) {
	if signed == nil {
		signed, _, err = p.Checkpoint()
	}
	checkpoint, unreadable := chain.ReadCheckpoint(signed)
	if err := cmp.Or(err, unreadable); err != nil {
		return nil, err
	}
	size := int64(checkpoint.Size)
	proof := chain.NewProof()
	var first *chain.Entry
	for _, seq := range seqs {
		if seq >= checkpoint.Size {
			return nil, fmt.Errorf("entry %d: %w: the ledger ends at %d", seq, fault.ErrNotFound, size-1)
		}
		stored, err := p.state.Stored(seq)
		if err != nil {
			return nil, err
		}
		path, err := tlog.ProveRecord(size, int64(seq), p.state)
		if err == nil && tlog.CheckRecord(path, size, checkpoint.Root, int64(seq), tlog.RecordHash(stored.Encoded)) != nil {
			err = errDamagedTree
		}
		if err != nil {
			return nil, fmt.Errorf("prove entry %d: %w", seq, err)
		}
		proof.AddPath(seq, stored.Encoded, signed, path)
		first = cmp.Or(first, &stored.Entry)
	}
	if first != nil {
		if err := p.addStreamName(proof, first); err != nil {
			return nil, err
		}
	}
	return proof, nil
}

var errDamagedTree = fmt.Errorf("an entry or a node of the Merkle tree that the proof needs is %w; `lacuna verify --deep` names it", fault.ErrDamaged)

// ProveConsistency proves that the chain at one size begins with the chain at a smaller one.
func (p *Proofs) ProveConsistency(oldSize, newSize chain.Seq) (tlog.TreeProof, error) {
	// The tree in memory vouches for the new root, and that for the proof.
	head := p.state.Head()
	_, newRoot, err := p.provePrefix(newSize, head.Size, head.Tree.Root())
	if err != nil {
		return nil, err
	}
	proof, _, err := p.provePrefix(oldSize, newSize, newRoot)
	return proof, err
}

// provePrefix returns a proof that it has checked against the root of a size, and the root of the prefix.
func (p *Proofs) provePrefix(prefix, size chain.Seq, root tlog.Hash) (tlog.TreeProof, tlog.Hash, error) {
	prefixRoot, err := tlog.TreeHash(int64(prefix), p.state)
	if err != nil {
		return nil, prefixRoot, err
	}
	proof, err := tlog.ProveTree(int64(size), int64(prefix), p.state)
	if err == nil && tlog.CheckTree(proof, int64(size), root, int64(prefix), prefixRoot) != nil {
		err = errDamagedTree
	}
	return proof, prefixRoot, err
}
