package tiles_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/tiles"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A bucket holds what was published, and is a [tlog.TileReader].
type bucket map[string][]byte

func (bucket) Height() int                     { return 8 }
func (bucket) SaveTiles([]tlog.Tile, [][]byte) {}

func (b bucket) ReadTiles(wanted []tlog.Tile) (data [][]byte, _ error) {
	for _, tile := range wanted {
		data = append(data, b[strings.Replace(tile.Path(), "/8/", "/", 1)])
	}
	return data, nil
}

func TestPublishedTilesProveEveryEntry(t *testing.T) {
	l, published, old := ledgertest.New(t), bucket{}, chain.Seq(0)
	for _, added := range []int{1, 254, 1, 300} {
		facts := make([]*lacunav1.NewFact, added)
		for i := range facts {
			facts[i] = ledgertest.Fact("loan", "text")
		}
		ledgertest.Append(t, l, facts...)
		signed, size, _ := l.Checkpoint()
		for path := range tiles.Added(old, size) {
			data, err := tiles.Read(t.Context(), l, path)
			if err != nil || published[path] != nil {
				t.Fatalf("%s: %v, or it was published before", path, err)
			}
			published[path] = data
		}
		checkpoint, _ := chain.ReadCheckpoint(signed)
		hashes := tlog.TileHashReader(tlog.Tree{N: int64(size), Hash: checkpoint.Root}, published)
		for seq := range size {
			stored, _ := l.Stored(seq)
			leaf, err := hashes.ReadHashes([]int64{tlog.StoredHashIndex(0, int64(seq))})
			if err != nil || leaf[0] != tlog.RecordHash(stored.Encoded) {
				t.Fatalf("entry %d of %d: %v", seq, size, err)
			}
		}
		old = size
	}
	var want []byte
	for entries, err := range l.Encoded(t.Context(), 256, 512) {
		if err != nil {
			t.Fatal(err)
		}
		want = chain.AppendBundled(want, entries...)
	}
	if !bytes.Equal(published["tile/entries/001"], want) {
		t.Error("the second bundle is not entries 256 to 511")
	}

	for _, path := range []string{
		"tile/0/002", "tile/0/002.p/46", "tile/entries/003.p/1", "tile/1/000.p/3", "tile/2/000.p/1", "tile/63/000", "tile/data/000",
		"tile/0/0", "tile/00/000", "tile/0/000.p/256", "tile/0/000.p/0", "tile/-1/000", "tile/0/../0/000", "0/000", "",
		"tile/0/x009/x223/x372/x036/x854/x775/807", "tile/0/x072/x057/x594/x037/x927/936",
	} {
		if _, err := tiles.Read(t.Context(), l, path); !errors.Is(err, fault.ErrNotFound) {
			t.Errorf("%q: %v", path, err)
		}
	}
}

func TestAddedListsEachTileOfALargeLogOnce(t *testing.T) {
	const size = 3<<20 + 5
	paths := slices.Sorted(tiles.Added(0, size))
	for _, path := range []string{"tile/entries/x012/287", "tile/entries/x012/288.p/5", "tile/0/x012/288.p/5", "tile/1/047", "tile/2/000.p/48"} {
		if !slices.Contains(paths, path) {
			t.Errorf("%s is missing", path)
		}
	}
	if listed := len(paths); len(slices.Compact(paths)) != listed {
		t.Error("a tile is listed twice")
	}
}
