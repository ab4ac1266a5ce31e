package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// AsFinding turns a failure to open a ledger's files into a finding, unless it
// says nothing against them: they are in use, newer than this build, or out of reach.
func AsFinding(err error) (chain.Finding, bool) {
	_, system := errors.AsType[*fs.PathError](err)
	if system && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrDamaged) ||
		errors.Is(err, durable.ErrLocked) || errors.Is(err, chain.ErrUnsupported) {
		return chain.Finding{}, false
	}
	return chain.Finding{Damage: chain.DamageStore, Detail: err.Error()}, true
}

// VerifyStopped is [Source.VerifyDeep] for files from [Inspect]. It also finds what
// would keep a daemon from starting: blobs or keys that do not open, and a wrong signing key.
func (f *Files) VerifyStopped(ctx context.Context, v chain.Verifier) (summary DeepSummary, err error) {
	damage := f.openContent()
	if damage == nil {
		if summary, err = f.Source().VerifyDeep(ctx, v); err == nil && summary.Findings == 0 {
			damage = f.checkSigningKey(summary.Summary)
		}
	} else {
		v.Quick, v.UnsignedTail = false, true
		summary.Summary, err = v.Verify(ctx, f.Source())
	}
	if err != nil || damage == nil {
		return summary, err
	}
	finding, ok := AsFinding(damage)
	if !ok {
		return summary, damage
	}
	v.Report(finding)
	summary.Findings, summary.Trust = summary.Findings+1, nil
	return summary, nil
}

func (f *Files) checkSigningKey(summary chain.Summary) error {
	path := filepath.Join(f.where.KeysDir, signingKeyName)
	secret, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if signer, err := note.NewSigner(string(bytes.TrimSpace(secret))); err == nil {
		if signed, err := summary.Checkpoint.Sign(signer); err == nil && bytes.Equal(signed, f.stored.Checkpoint) {
			return nil
		}
	}
	return fmt.Errorf("%s is not the key that signed the chain", path)
}
