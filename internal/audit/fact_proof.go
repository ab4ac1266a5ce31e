package audit

import (
	"errors"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// WithErasures returns seq, and then the erasure entries that took the entry, a part of it, or its stream's name.
func (p *Proofs) WithErasures(seq chain.Seq) ([]chain.Seq, error) {
	past := p.state.Past()
	if seq >= past.Size() {
		return []chain.Seq{seq}, nil // Prove refuses it
	}
	if !p.state.ShreddedSince(seq) {
		return []chain.Seq{seq}, nil
	}
	e, err := p.state.Entry(seq)
	if err != nil {
		return nil, err
	}
	var erasures []chain.Seq
	note := func(by chain.Seq, erased bool) {
		if erased {
			erasures = append(erasures, by)
		}
	}
	note(past.ErasedBy(seq))
	for _, part := range e.Fact.Parts {
		note(past.ShreddedBy(part.Blob.Number))
	}
	if name := e.Fact.StreamName; !name.IsZero() {
		note(past.ShreddedBy(name.Number))
	}
	slices.Sort(erasures)
	return append([]chain.Seq{seq}, slices.Compact(erasures)...), nil
}

// addStreamName gives the proof of a fact the name of its stream, unless that is erased. Damage to the name,
// or a tier that is down, must not keep anyone from proving the entry, so the proof then only says so.
func (p *Proofs) addStreamName(proof *chain.Proof, e *chain.Entry) (err error) {
	proof.StreamName, err = p.open(e, e.Fact.StreamName)
	if errors.Is(err, fault.ErrDamaged) || errors.Is(err, blobstore.ErrUnreachable) {
		proof.StreamName = nil
		proof.StreamNameUnread = true
		return nil
	}
	return err
}

// ProveEach returns a file for each seq, under the newest checkpoint. None holds a name that was erased before it returned.
func (p *Proofs) ProveEach(seqs []chain.Seq) ([][]byte, error) {
	files := make([][]byte, len(seqs))
	proofs := make([]*chain.Proof, len(seqs))
	size := p.state.Size()
	for i, seq := range seqs {
		proved, err := p.WithErasures(seq)
		if err != nil {
			return nil, err
		}
		proofs[i], err = p.Prove(nil, proved...)
		if err != nil {
			return nil, err
		}
		files[i] = proofs[i].Marshal()
	}
	if !p.state.ShreddedSince(size) {
		return files, nil
	}
	for i, proof := range proofs {
		e, err := p.state.Entry(seqs[i])
		if err != nil {
			return nil, err
		}
		if err := p.addStreamName(proof, e); err != nil {
			return nil, err
		}
		files[i] = proof.Marshal()
	}
	return files, nil
}
