package ledgertest

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"io/fs"
	"path/filepath"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
)

// killed is what release 0.1 left when it was killed. It is never regenerated.
//
//	 1  fact zoe-1 in loan-1, about "Zoë Müller"; then the snapshot KilledEarly
//	 4  fact zoe-2 in loan-1, about the same name, decomposed
//	 5  fact zoe-3 in loan-2, about "ZOË MÜLLER"
//	 6  fact bob-1 in loan-3, about "Bob"
//	 7  fact cy-1 in loan-4, about "Cy"
//	 8  fact dee-1 in loan-5, about "Dee"
//	 9  a hold on "Zoë Müller"
//	10  a hold on loan-to-come, which has no fact; then the snapshot KilledLate
//	12  the erasure of Dee, complete; then the store was moved to store/
//	14  the erasure of Bob, which waits for the store
//	15  fact tail in loan-4, about "Cy", only in the journal
//
// Each fact has the type "noted" and KilledPayload. Beside ledger/ and store/ are
// deletions/, ledger.trust, fact.proof of fact 1, and payload.
//
//go:embed testdata/killed.zip
var killed []byte

// What tests need to know of the killed ledger.
const (
	KilledSize    = 16
	KilledPayload = `{"amount":100}`
	KilledEarly   = "df0007432465-3"
	KilledLate    = "df0007432465-11"
	// KilledStore is where its chain says that the store is.
	KilledStore = "/tmp/lacuna-backup"
)

// UnpackKilled writes what release 0.1 left into a folder, and returns the options of that ledger.
func UnpackKilled(disk durable.Disk, dir string) (ledger.Options, error) {
	o := ledger.Options{
		Dir: filepath.Join(dir, "ledger", "tenants", "default"), KeysDir: filepath.Join(dir, "ledger", "keys", "default"),
		Tenant: "default", Disk: disk,
	}
	archive, err := zip.NewReader(bytes.NewReader(killed), int64(len(killed)))
	if err != nil {
		return o, err
	}
	return o, fs.WalkDir(archive, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return disk.MkdirAll(filepath.Join(dir, name))
		}
		content, err := fs.ReadFile(archive, name)
		if err != nil {
			return err
		}
		return disk.WriteFile(filepath.Join(dir, name), content)
	})
}
