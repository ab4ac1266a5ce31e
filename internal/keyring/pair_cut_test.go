package keyring

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// A power cut can tear every state that is not synced, so one of a file's two must always be.
func TestAfterAKillOneStateOfEachPairFileStaysSynced(t *testing.T) {
	for killAt := range 5 { // the syncs of a first advance
		root, killed, syncs := t.TempDir(), errors.New("killed"), -1
		o := Options{Dir: filepath.Join(root, "data"), KeysDir: filepath.Join(root, "keys"), Position: func() uint64 { return 0 }}
		check(errors.Join(o.Disk.MkdirAll(o.KeysDir), o.Disk.MkdirAll(o.Dir), Create(o)))
		synced := map[string][]byte{}
		for _, dir := range []string{o.Dir, o.KeysDir} {
			synced[filepath.Join(dir, pairName)] = must(os.ReadFile(filepath.Join(dir, pairName)))
		}
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			now, then := must(os.ReadFile(op.Path)), synced[op.Path]
			if !bytes.Equal(now[:sectorSize], then[:sectorSize]) && !bytes.Equal(now[sectorSize:], then[sectorSize:]) {
				t.Errorf("after a kill at sync %d, both states of %s are unsynced", killAt, op.Path)
			}
			if op.Action == durable.Sync {
				if syncs++; syncs == killAt {
					return killed
				}
				synced[op.Path] = now
			}
			return do()
		}
		for _, want := range []error{killed, nil} {
			p := must(openPair(o))
			if err := p.advance(1, 2, 0); !errors.Is(err, want) {
				t.Errorf("with a kill at sync %d: %v", killAt, err)
			}
			check(p.Close())
		}
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func TestAPairFileThatCannotBeReadWholeIsRefused(t *testing.T) {
	for _, readable := range []int64{0, sectorSize, markSector * sectorSize} {
		root := t.TempDir()
		o := Options{Dir: filepath.Join(root, "data"), KeysDir: filepath.Join(root, "keys"), Position: func() uint64 { return 0 }}
		check(errors.Join(o.Disk.MkdirAll(o.KeysDir), o.Disk.MkdirAll(o.Dir), Create(o)))
		check(os.Truncate(filepath.Join(o.KeysDir, pairName), readable))
		if p, err := openPair(o); err == nil {
			t.Errorf("the keys opened though only %d bytes of their pair file can be read", readable)
			check(p.Close())
		}
	}
}
