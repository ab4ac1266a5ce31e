package chain

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/transparency-dev/formats/log"
	cosign "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// maxSize keeps the arithmetic on a tree that a checkpoint states from overflowing.
const maxSize = 1 << 53

// lastCosignedSecond ends the year 9999.
const lastCosignedSecond = 253402300799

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

// OriginOf returns the origin that a ledger's key signs for, which is the key's name.
func OriginOf(key string) string {
	name, _, _ := strings.Cut(key, "+")
	return name
}

// ValidateKey checks that key is a verifier key in the signed note format.
func ValidateKey(key string) error {
	if _, err := note.NewVerifier(key); err != nil {
		return errors.New("not a ledger's key, which has the form ORIGIN+HASH+KEY")
	}
	return nil
}

// ReadCheckpoint returns what a note states, whoever signed it.
func ReadCheckpoint(signed []byte) (Checkpoint, error) {
	var parsed log.Checkpoint
	if _, err := parsed.Unmarshal(signed); err != nil {
		return Checkpoint{}, errors.New("the checkpoint is not an origin, a size and a root")
	}
	if len(parsed.Hash) != tlog.HashSize || parsed.Size == 0 || parsed.Size >= maxSize {
		return Checkpoint{}, errors.New("the checkpoint's size or root is not one that a ledger can have")
	}
	return Checkpoint{Origin: parsed.Origin, Size: Seq(parsed.Size), Root: tlog.Hash(parsed.Hash)}, nil
}

// OpenCheckpoint returns what a note states, if key signed it for its own origin.
func OpenCheckpoint(signed []byte, key string) (Checkpoint, error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return Checkpoint{}, ValidateKey(key)
	}
	_, _, opened, err := log.ParseCheckpoint(signed, verifier.Name(), verifier)
	if err != nil {
		return Checkpoint{}, errors.New("the checkpoint is not signed by the ledger's key")
	}
	return ReadCheckpoint([]byte(opened.Text))
}

// Cosignature is a witness's word that, at a time, the checkpoint extended
// everything that it had seen of the ledger.
type Cosignature struct {
	Witness string    `json:"witness"`
	Time    time.Time `json:"time"`
	// Verified is false if the witness's key was not given. Then anyone could have written it.
	Verified bool `json:"verified"`
}

// ParseWitness reads a witness's key, as C2SP tlog-cosignature defines it.
func ParseWitness(key string) (note.Verifier, error) {
	verifier, err := cosign.NewVerifierForCosignatureV1(key)
	if err != nil {
		return nil, errors.New("not a witness's key, which has the form NAME+HASH+KEY")
	}
	return verifier, nil
}

// Cosignatures returns the cosignatures on a checkpoint that key signed. It
// fails unless each of the witnesses made one.
func Cosignatures(signed []byte, key string, witnesses ...note.Verifier) (all []Cosignature, _ error) {
	own, err := note.NewVerifier(key)
	if err != nil {
		return nil, ValidateKey(key)
	}
	// The library refuses a list that has a key twice.
	verifiers := []note.Verifier{own}
	for _, w := range witnesses {
		if !slices.ContainsFunc(verifiers, func(v note.Verifier) bool { return v.Name() == w.Name() && v.KeyHash() == w.KeyHash() }) {
			verifiers = append(verifiers, w)
		}
	}
	opened, err := note.Open(signed, note.VerifierList(verifiers...))
	if err != nil {
		return nil, fmt.Errorf("a cosignature on the checkpoint does not hold: %w", err)
	}
	for _, w := range witnesses {
		i := slices.IndexFunc(opened.Sigs, func(s note.Signature) bool { return s.Name == w.Name() && s.Hash == w.KeyHash() })
		if i < 0 {
			return nil, fmt.Errorf("the witness %q has not cosigned the checkpoint", w.Name())
		}
		if CosignedAt(opened.Sigs[i]).IsZero() {
			return nil, fmt.Errorf("the cosignature of the witness %q attests no time", w.Name())
		}
	}
	for i, signature := range slices.Concat(opened.Sigs, opened.UnverifiedSigs) {
		if at := CosignedAt(signature); !at.IsZero() {
			all = append(all, Cosignature{signature.Name, at, i < len(opened.Sigs)})
		}
	}
	return all, nil
}

// CosignedAt returns the time in a cosignature. It is zero for a line of another kind, such as the ledger's
// own, for a cosigner that states none by giving 0, and for a time past the year 9999.
func CosignedAt(signature note.Signature) time.Time {
	at, err := cosign.CoSigV1Timestamp(signature)
	if err != nil || at.Unix() <= 0 || at.Unix() > lastCosignedSecond {
		return time.Time{}
	}
	return at.UTC()
}
