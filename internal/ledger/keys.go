package ledger

import (
	"context"
	"fmt"

	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

// Keys returns the keyring, for its root and rotation.
func (l *Ledger) Keys() *keyring.Keyring { return l.files.blobs.Keys() }

// TendKeys finishes what an interrupted rotation left, mends the table of page keys, and wraps the secrets of
// format 1. Open has tried that once. The ledger works without it, so that a full disk cannot keep it from erasing.
//
// Recovery has marked the chain's file with this version by now, so no earlier build opens keys that it would misread.
func (l *Ledger) TendKeys(ctx context.Context) error {
	keys := l.Keys()
	if damage := keys.CheckTable(); damage != nil {
		l.files.options.Log.Warn("writing the table of page keys again", "error", damage)
	}
	if err := keys.Mend(ctx); err != nil {
		return fmt.Errorf("mend the keys: %w", err)
	}
	if !keys.HasPlainSecrets() {
		return nil
	}
	l.files.options.Log.Info("wrapping the keys of format 1")
	err := l.files.options.Reserve.Hold() // the room that erasures need comes first
	if err == nil {
		err = keys.Migrate(ctx)
	}
	if err != nil {
		return fmt.Errorf("wrap the keys of format 1: %w", err)
	}
	return nil
}
