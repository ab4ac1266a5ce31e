package chaindb

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

func TestAMetaPageOfAnotherLayoutIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chain.db")
	check(t, Create(durable.Disk{}, path, Batch{Head: Head{Size: 1}, Entries: [][]byte{entry(0)}}))
	db, _, err := Open(durable.Disk{}, path, true)
	check(t, err)
	defer db.Close()
	file, err := os.ReadFile(path)
	check(t, err)
	check(t, db.bolt.View(func(tx *bolt.Tx) error {
		meta := file[tx.ID()%2*pageSize:][:metaSize]
		for _, field := range []int{metaMagic, metaVersion, metaPageSize, metaRoot, metaPages, metaTx} {
			other := bytes.Clone(meta)
			other[field]++
			if err := checkLayout(tx, other); !errors.Is(err, chain.ErrUnsupported) {
				t.Errorf("with another value at offset %d: %v", field, err)
			}
		}
		return checkLayout(tx, meta)
	}))
}
