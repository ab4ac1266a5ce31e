package chain

import (
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Fingerprint identifies content as "blake3:HEX" or "sha256:HEX", in lower
// case. A submitter may give one in place of the content.
type Fingerprint string

// Fingerprint returns d as "blake3:HEX".
func (d Digest) Fingerprint() Fingerprint { return Fingerprint("blake3:" + hex.EncodeToString(d[:])) }

// ParseFingerprint reads a digest in either letter case.
func ParseFingerprint(s string) (Fingerprint, error) {
	s = strings.ToLower(s)
	algorithm, digits, _ := strings.Cut(s, ":")
	if b, err := hex.DecodeString(digits); err != nil || len(b) != 32 || algorithm != "sha256" && algorithm != "blake3" {
		return "", errors.New(`a digest is "sha256:" or "blake3:" followed by 64 hex digits`)
	}
	return Fingerprint(s), nil
}

// Statement is what an actor signs: what they did, and what they were shown.
type Statement struct {
	Ledger LedgerID
	// Fact gives the id, stream, type, valid times, links and engine commit.
	Fact *Fact
	// View and Projection are empty if the fact has none.
	Payload, View, Projection Fingerprint
}

// Bytes returns the text that is signed. No value can hold a line break.
func (s Statement) Bytes() []byte {
	f := s.Fact
	b := fmt.Appendf(nil, "lacuna-statement/1\nledger=%s\nid=%s\nstream=%s\ntype=%s\nvalid-from=%s\nvalid-to=%s\nderived-from=",
		s.Ledger, f.ID, f.Stream, f.Type, statementTime(f.ValidFrom), statementTime(f.ValidTo))
	for i, seq := range f.DerivedFrom {
		if i > 0 {
			b = append(b, ',')
		}
		b = fmt.Appendf(b, "%d", seq)
	}
	return fmt.Appendf(b, "\nsupersedes=%d\nengine-commit=%s\npayload=%s\nview=%s\nprojection=%s\n",
		f.Supersedes, f.EngineCommit, s.Payload, s.View, s.Projection)
}

func statementTime(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000000Z")
}

// Verify checks the content of a signature blob, an Ed25519 public key
// followed by a signature, and returns the key.
func (s Statement) Verify(blob []byte) (ed25519.PublicKey, error) {
	if len(blob) != ed25519.PublicKeySize+ed25519.SignatureSize {
		return nil, errors.New("needs a 32-byte Ed25519 public key and a 64-byte signature")
	}
	key := ed25519.PublicKey(blob[:ed25519.PublicKeySize])
	if !ed25519.Verify(key, s.Bytes(), blob[ed25519.PublicKeySize:]) {
		return nil, errors.New("does not match this fact and its content")
	}
	return key, nil
}
