package simulation

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASnapshotCountsABlobThatTheKeyringAndTheStoreHaveBothLost(t *testing.T) {
	for _, inStore := range []string{"keys/secrets/*", "data/*/large/*"} {
		for _, keyringIsLost := range []bool{true, false} {
			err := simulate(t, 1, func(w *world) {
				tr := newTrial(w, map[string]int{})
				defer tr.shutDown(kill)
				tr.boot()
				tr.appendUpload()
				tr.takeSnapshot()
				tr.shutDown(stop)

				tr.harmed = true
				tr.backups[0].promised = false
				keyring := filepath.Join(tr.options().KeysDir, "keyring.000000")
				secrets, err := os.ReadFile(keyring)
				tr.must(err)
				secrets[32] ^= 1 // of blob 1, the upload
				tr.must(os.WriteFile(keyring, secrets, 0o600))
				if keyringIsLost {
					tr.must(os.Remove(keyring))
				}
				paths, err := filepath.Glob(filepath.Join(tr.store().Store, inStore))
				tr.must(err)
				tr.must(os.Remove(paths[0]))

				tr.require(tr.boot(), "the ledger does not open")
				tr.takeSnapshot()
				tr.ask()
			})
			if err != nil {
				t.Errorf("without %s, and the keyring lost: %t: %v", inStore, keyringIsLost, err)
			}
		}
	}
}
