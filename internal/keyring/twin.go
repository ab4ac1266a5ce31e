package keyring

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// ErrRootCopied reports a folder of roots that was copied to where new roots are made, while the first is still there.
var ErrRootCopied = errors.New("a rotation would not reach the copy of the root key; `lacuna keys move` replaces both")

// twin returns the copy of the root in the configured folder, or nil if that has none or is the root's own. It is called with changing held.
func (k *Keyring) twin(ctx context.Context) (rootkey.Root, error) {
	own, inFolder := k.home.(rootkey.Folder)
	configured, toFolder := k.options.Roots.Home.(rootkey.Folder)
	if !inFolder || !toFolder || own.Path == configured.Path {
		return nil, nil
	}
	twin := configured.Root(k.table.Load().Root)
	_, err := twin.Versions(ctx)
	if errors.Is(err, rootkey.ErrMissing) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	first, errFirst := os.Stat(own.Path)
	second, errSecond := os.Stat(configured.Path)
	if err := errors.Join(errFirst, errSecond); err != nil || os.SameFile(first, second) {
		return nil, err
	}
	return twin, nil
}

// checkNoTwin comes before a rotation. A twin would go on opening earlier copies of the keys. It would
// also stop opening these, and whoever made it is likely to remove the first folder in the belief that it does.
func (k *Keyring) checkNoTwin(ctx context.Context) error {
	twin, err := k.twin(ctx)
	if twin != nil {
		return fmt.Errorf("%s is in %s too: %w", k.Status().Root, k.options.Roots.Home, ErrRootCopied)
	}
	return err
}
