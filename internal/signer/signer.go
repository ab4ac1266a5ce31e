// Package signer signs a ledger's checkpoints. The keyring keeps its key.
package signer

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// Signer signs with the key of one origin. It is safe for concurrent use.
type Signer struct {
	key  note.Signer
	last atomic.Pointer[signed]
}

type signed struct {
	size chain.Seq
	note []byte
}

// NewKey returns the text of a new signing key, and that of the key which verifies its signatures.
func NewKey(origin string) (signingKey, verifierKey string, _ error) {
	return note.GenerateKey(rand.Reader, origin)
}

// New takes a signing key from NewKey.
func New(signingKey string) (*Signer, error) {
	key, err := note.NewSigner(signingKey)
	if err != nil {
		return nil, fmt.Errorf("the signing key is %w: %w", fault.ErrDamaged, err)
	}
	return &Signer{key: key}, nil
}

// Sign returns the checkpoint of a head. A head has only committed entries, so no other history is ever signed.
func (s *Signer) Sign(head *committed.Head) ([]byte, error) {
	if last := s.last.Load(); last != nil && last.size == head.Size {
		return last.note, nil
	}
	checkpoint, err := s.SignCheckpoint(head.Size, head.Tree.Root())
	if err == nil {
		s.last.Store(&signed{head.Size, checkpoint})
	}
	return checkpoint, err
}

// SignCheckpoint is for a restore, which ends an origin. A daemon uses Sign.
func (s *Signer) SignCheckpoint(size chain.Seq, root tlog.Hash) ([]byte, error) {
	return chain.Checkpoint{Origin: s.key.Name(), Size: size, Root: root}.Sign(s.key)
}

// Confirm fails unless this key, and a tree of this size and root, give the stored checkpoint.
func (s *Signer) Confirm(size chain.Seq, root tlog.Hash, stored []byte) error {
	checkpoint, err := s.SignCheckpoint(size, root)
	if err != nil || !bytes.Equal(checkpoint, stored) {
		return fmt.Errorf("the chain or the signing key is %w: together they do not give the last checkpoint; `lacuna verify` checks the chain", fault.ErrDamaged)
	}
	return nil
}

// SignNote signs a text that cannot be taken for a checkpoint.
func (s *Signer) SignNote(text string) ([]byte, error) {
	if strings.HasPrefix(text, s.key.Name()) {
		return nil, errors.New("sign a note: only a checkpoint begins with the origin")
	}
	return note.Sign(&note.Note{Text: text}, s.key)
}
