package chain

import (
	"errors"
	"fmt"

	"github.com/transparency-dev/formats/log"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// Checkpoint states a chain's size and Merkle root. Signed, it is a C2SP tlog-checkpoint.
type Checkpoint struct {
	Origin string
	Size   Seq
	Root   tlog.Hash
}

// Sign returns the checkpoint as a signed note.
func (c Checkpoint) Sign(signer note.Signer) ([]byte, error) {
	text := log.Checkpoint{Origin: c.Origin, Size: uint64(c.Size), Hash: c.Root[:]}.Marshal()
	return note.Sign(&note.Note{Text: string(text)}, signer)
}

// OpenCheckpoint returns what a note states, if key signed it for its own
// origin. A ledger's key is named after its origin.
func OpenCheckpoint(signed []byte, key string) (Checkpoint, error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("the ledger's key: %w", err)
	}
	parsed, _, _, err := log.ParseCheckpoint(signed, verifier.Name(), verifier)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("the checkpoint is not signed by the ledger's key: %w", err)
	}
	if len(parsed.Hash) != tlog.HashSize {
		return Checkpoint{}, errors.New("the checkpoint's root is not 32 bytes")
	}
	return Checkpoint{Origin: parsed.Origin, Size: Seq(parsed.Size), Root: tlog.Hash(parsed.Hash)}, nil
}
