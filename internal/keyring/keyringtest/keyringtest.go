// Package keyringtest reads keys folders as someone would who has copies of them, and may use their roots.
package keyringtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

// Haul is the slots of some keys folders, with every table of theirs that a root still opens.
type Haul struct {
	tables []*pagekeys.Table
	files  map[string][][]byte // by the ending of their names
}

// Gather reads the folders. It asks home, which may be nil, and each folder itself for the roots.
func Gather(t testing.TB, home rootkey.Home, keysDirs ...string) *Haul {
	t.Helper()
	var homes []rootkey.Home
	if home != nil {
		homes = append(homes, home)
	}
	for _, dir := range keysDirs {
		homes = append(homes, rootkey.Folder{Path: dir})
	}
	h := &Haul{tables: []*pagekeys.Table{{}}, files: map[string][][]byte{}} // the table of format 1 needs no root
	for _, dir := range keysDirs {
		for path, content := range read(t, dir, "keyring*") {
			h.files[filepath.Ext(path)] = append(h.files[filepath.Ext(path)], content)
		}
		for _, content := range read(t, dir, "table.*") {
			h.addTable(t, content, homes)
		}
	}
	return h
}

func read(t testing.TB, dir, pattern string) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil {
		t.Fatal(err)
	}
	contents := map[string][]byte{}
	for _, path := range paths {
		contents[path], err = os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
	}
	return contents
}

// addTable opens one file by itself, so that an older copy or an unfinished one counts too.
func (h *Haul) addTable(t testing.TB, content []byte, homes []rootkey.Home) {
	t.Helper()
	alone := pagekeys.Copies{Dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(alone.Dir, "table.0"), content, 0o600); err != nil {
		t.Fatal(err)
	}
	table, err := alone.Load(unlockWith(homes...))
	if err == nil {
		// The second has only the seed, and so gives the key that a page would have if it were not listed.
		h.tables = append(h.tables, table, &pagekeys.Table{Contents: table.Contents})
	}
}

func unlockWith(homes ...rootkey.Home) func(pagekeys.Lock) (pagekeys.Key, error) {
	return func(lock pagekeys.Lock) (_ pagekeys.Key, err error) {
		for _, home := range homes {
			var key []byte
			key, err = home.Root(lock.Root).Unwrap(context.Background(), lock.Wrapped)
			if err == nil {
				return pagekeys.Key(key), nil
			}
		}
		return pagekeys.Key{}, err
	}
}

// Secret tries every key that there is for a blob's page on every copy of its slot.
func (h *Haul) Secret(id chain.BlobID) (_ keyring.Secret, found bool) {
	offset := int(id.Number%slots.PerFile) * len(keyring.Secret{})
	for _, file := range h.files[fmt.Sprintf(".%06d", id.Number/slots.PerFile)] {
		if offset+len(keyring.Secret{}) > len(file) {
			continue
		}
		for _, table := range h.tables {
			slot := [32]byte(file[offset:])
			key := table.Page(pagekeys.Of(id.Number)).Key
			key.Mask(id.Number, &slot)
			if secret := keyring.Secret(slot); secret.KeyCheck() == id.KeyCheck {
				return secret, true
			}
		}
	}
	return keyring.Secret{}, false
}

// Unwrapped returns the files of secrets in a keys folder, by path, as they would be if they were plain. So a test that
// searches files for a secret finds a wrapped one too. It returns none unless the folder's own root opens its table.
func Unwrapped(keysDir string) map[string][]byte {
	table, err := ownTable(keysDir)
	if err != nil {
		return nil
	}
	files := map[string][]byte{}
	paths, _ := filepath.Glob(filepath.Join(keysDir, "keyring*")) // the pattern is sound
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		files[path] = unwrap(table, path, 0, content)
	}
	return files
}

// UnwrapWrite is Unwrapped for one write to such a file.
func UnwrapWrite(write durable.Op) ([]byte, error) {
	table, err := ownTable(filepath.Dir(write.Path))
	if err != nil {
		return nil, err
	}
	return unwrap(table, write.Path, write.Offset, slices.Clone(write.Data)), nil
}

func ownTable(keysDir string) (*pagekeys.Table, error) {
	return (&pagekeys.Copies{Dir: keysDir}).Load(unlockWith(rootkey.Folder{Path: keysDir}))
}

// unwrap overwrites and returns content, which is at an offset of a file.
func unwrap(table *pagekeys.Table, path string, offset int64, content []byte) []byte {
	const slotSize = len(keyring.Secret{})
	index, _ := strconv.ParseUint(filepath.Ext(path)[1:], 10, 64)
	first := chain.BlobNumber(index*slots.PerFile) + chain.BlobNumber(int(offset)/slotSize)
	for i := range len(content) / slotSize {
		number := first + chain.BlobNumber(i)
		key := table.Page(pagekeys.Of(number)).Key
		key.Mask(number, (*[slotSize]byte)(content[i*slotSize:]))
	}
	return content
}

// Copy copies a folder, as a backup or a volume snapshot would.
func Copy(t testing.TB, dir string) string {
	t.Helper()
	to := filepath.Join(t.TempDir(), "copy")
	if err := os.CopyFS(to, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return to
}
