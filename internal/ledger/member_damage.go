package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

// ErrUnopened reports a member's copy that does not open because of what its files hold, or lack. Another member's may take its place.
var ErrUnopened = errors.New("its copy is damaged, and does not open")

// MarkUnopened adds ErrUnopened to a failure of Open that is damage. A disk that fails, a root that is away, or a newer format is not.
func MarkUnopened(err error) error {
	_, ofSystem := errors.AsType[syscall.Errno](err)
	if _, isFinding := AsFinding(err); !isFinding || ofSystem && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnopened, err)
}

// HasLostChain reports whether a member has secrets of a ledger whose chain's file is gone, though it was not discarding it.
func HasLostChain(o Options) bool {
	member, _, _ := readMemberFile(o.Dir) // one that cannot be read says nothing
	return !Exists(o.Dir) && !member.Discarding && keyring.HasSlots(o.KeysDir)
}

// CheckReplaceable fails unless Discard would destroy all that a member has of a ledger which does not open, and nothing else.
func CheckReplaceable(o Options, id chain.LedgerID) error {
	if _, err := os.Stat(o.KeysDir); err != nil {
		return fmt.Errorf("its keys may be on a volume that is not mounted; if they are lost for good, make that folder anew: %w", err)
	}
	lock, err := durable.Lock(o.KeysDir, false)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, dir := range []string{o.KeysDir, filepath.Join(o.Dir, blobsName)} {
		if owner, known := keyring.OwnerOf(dir); known && owner != id {
			return fmt.Errorf("%s belongs to ledger %s, which is not the cluster's; move it away", dir, owner)
		}
	}
	return nil
}
