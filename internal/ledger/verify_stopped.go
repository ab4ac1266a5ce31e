package ledger

import (
	"context"
	"errors"
	"io/fs"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/signer"
)

// AsFinding turns a failure to open a ledger's files into a finding, unless it
// says nothing against them: they are in use, newer than this build, or out of reach, or their root key is.
func AsFinding(err error) (chain.Finding, bool) {
	_, system := errors.AsType[*fs.PathError](err)
	if system && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fault.ErrDamaged) ||
		errors.Is(err, durable.ErrLocked) || errors.Is(err, chain.ErrUnsupported) || isOfRoot(err) {
		return chain.Finding{}, false
	}
	return chain.Finding{Damage: chain.DamageStore, Detail: err.Error()}, true
}

func isOfRoot(err error) bool {
	return errors.Is(err, rootkey.ErrUnavailable) || errors.Is(err, rootkey.ErrMissing) || errors.Is(err, rootkey.ErrRefused)
}

// VerifyStopped is [audit.Source.VerifyDeep] for files from [Inspect]. It also finds what
// would keep a daemon from starting: blobs or keys that do not open, and a wrong signing key.
func (f *Files) VerifyStopped(ctx context.Context, v chain.Verifier) (summary audit.DeepSummary, err error) {
	damage := f.openBlobs()
	if damage == nil {
		summary, err = f.Source().VerifyDeep(ctx, v)
		if err == nil && summary.Findings == 0 {
			damage = errors.Join(f.checkSigningKey(summary.Summary), f.blobs.Keys().CheckTable())
		}
	} else {
		v.Quick = false
		v.UnsignedTail = true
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
	summary.Findings++
	summary.Trust = nil
	return summary, nil
}

func (f *Files) checkSigningKey(summary chain.Summary) error {
	key, err := signer.New(f.blobs.Keys().SigningKey())
	if err != nil {
		return err
	}
	return key.Confirm(summary.Checkpoint.Size, summary.Checkpoint.Root, f.stored.Checkpoint)
}
