// Package signer keeps a ledger's signing key, and signs its checkpoints.
package signer

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

const keyName = "signing.key"

// Signer signs with the key of one origin. It is safe for concurrent use.
type Signer struct {
	key  note.Signer
	path string
	last atomic.Pointer[signed]
}

type signed struct {
	size chain.Seq
	note []byte
}

// Create stores a new key in keysDir, and also returns the key that verifies its signatures.
func Create(disk durable.Disk, keysDir, origin string) (_ *Signer, verifierKey string, _ error) {
	secret, verifierKey, err := note.GenerateKey(rand.Reader, origin)
	if err != nil {
		return nil, "", err
	}
	if err := disk.WriteFile(filepath.Join(keysDir, keyName), []byte(secret+"\n")); err != nil {
		return nil, "", err
	}
	s, err := Load(keysDir)
	return s, verifierKey, err
}

// Load reads the key in keysDir.
func Load(keysDir string) (*Signer, error) {
	path := filepath.Join(keysDir, keyName)
	secret, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, err := note.NewSigner(string(bytes.TrimSpace(secret)))
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w", path, fault.ErrDamaged, err)
	}
	return &Signer{key: key, path: path}, nil
}

// Sign returns the checkpoint of a head. A head has only committed entries, so no other history is ever signed.
func (s *Signer) Sign(head *committed.Head) ([]byte, error) {
	if last := s.last.Load(); last != nil && last.size == head.Size {
		return last.note, nil
	}
	checkpoint, err := chain.Checkpoint{Origin: s.key.Name(), Size: head.Size, Root: head.Tree.Root()}.Sign(s.key)
	if err == nil {
		s.last.Store(&signed{head.Size, checkpoint})
	}
	return checkpoint, err
}

// Confirm fails unless this key, and a tree of this size and root, give the stored checkpoint.
func (s *Signer) Confirm(size chain.Seq, root tlog.Hash, stored []byte) error {
	checkpoint, err := chain.Checkpoint{Origin: s.key.Name(), Size: size, Root: root}.Sign(s.key)
	if err != nil || !bytes.Equal(checkpoint, stored) {
		return fmt.Errorf("the chain or %s is %w: together they do not give the last checkpoint; `lacuna verify` checks the chain", s.path, fault.ErrDamaged)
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
