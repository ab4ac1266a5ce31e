package snapshot

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// A keys half in a folder is plain or encrypted for its whole life. Turning a plain one into an encrypted
// one would promise too much: its secrets have been on that disk, and in whatever copied it.
var (
	errPlainStore = errors.New("its secrets are not encrypted, and snapshots.recipients would leave them so; " +
		"set snapshots.store and snapshots.keys to new locations and take a snapshot, then run `lacuna snapshot retire` and destroy this one")
	errEncryptedStore = errors.New("its secrets are encrypted; set snapshots.recipients, or use a new location for a store that is not")
)

// plainFolder returns the keys half if its secrets are overwritten in place. All others are rewritten by the shard.
func (kw *keysWriter) plainFolder() (bucket.Folder, bool) {
	folder, ok := kw.keys.(bucket.Folder)
	return folder, ok && len(kw.own.Recipients) == 0
}

// takesRecipients reports whether the half can follow the configuration. One that cannot is still scrubbed, in its own way.
func (kw *keysWriter) takesRecipients() bool {
	isNew := kw.own.Ledger == "" && len(kw.others) == 0
	if isNew || bucket.IsRemote(kw.store.Keys) {
		return true
	}
	hasRecipients := func(m *snapstore.KeysManifest) bool { return len(m.Recipients) > 0 }
	encrypted := hasRecipients(kw.own) || slices.ContainsFunc(kw.others, hasRecipients)
	return encrypted == (len(kw.options.Recipients) > 0)
}

// checkEncryption refuses a snapshot into a folder that is not what the configuration says.
// It looks at the files too, which may have outlived their manifests.
func (kw *keysWriter) checkEncryption(ctx context.Context) error {
	if bucket.IsRemote(kw.store.Keys) {
		return nil
	}
	names, err := kw.keys.List(ctx, snapstore.SecretsFolder)
	if err != nil {
		return err
	}
	wanted := len(kw.options.Recipients) > 0
	ofOtherKind := func(name string) bool {
		if wanted {
			return strings.Trim(name, "0123456789") == ""
		}
		return strings.Contains(name, ".age")
	}
	switch {
	case kw.takesRecipients() && !slices.ContainsFunc(names, ofOtherKind):
		return nil
	case wanted:
		return errPlainStore
	}
	return errEncryptedStore
}
