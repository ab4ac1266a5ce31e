// Package tiles gives a ledger's Merkle tree and entries as the files of C2SP
// tlog-tiles. A file never changes once it exists, so the daemon and a bucket
// serve the same bytes.
package tiles

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

const (
	height = 8
	// tlog's paths differ from those of C2SP only in how they begin.
	hashPrefix, tlogHashPrefix = "tile/", "tile/8/"
	bundlePrefix               = "tile/entries/"
	tlogBundlePrefix           = "tile/8/data/"
)

// Log is the chain that tiles are made of.
type Log interface {
	tlog.HashReader
	Size() chain.Seq
	Encoded(ctx context.Context, from, to chain.Seq) iter.Seq2[[][]byte, error]
}

// Added yields the paths that a reader of size entries needs, beyond those of
// oldSize. Publish them before the checkpoint.
func Added(oldSize, size chain.Seq) iter.Seq[string] {
	const step = 1 << 20 // bounds the list that tlog makes
	return func(yield func(string) bool) {
		for from := oldSize; from < size; {
			to := min(size, (from/step+1)*step)
			for _, tile := range tlog.NewTiles(height, int64(from), int64(to)) {
				rest := strings.TrimPrefix(tile.Path(), tlogHashPrefix)
				if !yield(hashPrefix+rest) || tile.L == 0 && !yield(bundlePrefix+strings.TrimPrefix(rest, "0/")) {
					return
				}
			}
			from = to
		}
	}
}

// Read returns the tile or entry bundle at a path such as "tile/0/x001/234.p/17".
// The error is [fault.ErrNotFound] if there is none, or none yet.
func Read(ctx context.Context, l Log, path string) ([]byte, error) {
	tile, ok := parse(path)
	nodes := int64(l.Size() >> (height * max(tile.L, 0)))
	if !ok || tile.N < 0 || tile.N > nodes>>height || tile.N<<height+int64(tile.W) > nodes {
		return nil, fmt.Errorf("the tile is %w", fault.ErrNotFound)
	}
	if tile.L > 0 {
		return tlog.ReadTileData(tile, l)
	}
	var data []byte
	first := chain.Seq(tile.N << height)
	for entries, err := range l.Encoded(ctx, first, first+chain.Seq(tile.W)) {
		if err != nil {
			return nil, err
		}
		for _, encoded := range entries {
			if len(encoded) == 0 {
				return nil, fmt.Errorf("an entry of the tile is %w", fault.ErrDamaged)
			}
			if tile.L < 0 {
				data = chain.AppendBundled(data, encoded)
			} else {
				leaf := tlog.RecordHash(encoded)
				data = append(data, leaf[:]...)
			}
		}
	}
	return data, nil
}

func parse(path string) (tlog.Tile, bool) {
	if rest, ok := strings.CutPrefix(path, bundlePrefix); ok {
		tile, err := tlog.ParseTilePath(tlogBundlePrefix + rest)
		return tile, err == nil
	}
	rest, ok := strings.CutPrefix(path, hashPrefix)
	tile, err := tlog.ParseTilePath(tlogHashPrefix + rest)
	return tile, ok && err == nil && tile.L >= 0 && tile.L < 64/height
}
