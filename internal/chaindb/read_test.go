package chaindb

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

func TestScatteredEntriesAreFound(t *testing.T) {
	const count = 12_000 // enough for two levels of branches
	path, batch := filepath.Join(t.TempDir(), "chain.db"), Batch{Head: Head{Size: count}}
	for seq := range count {
		batch.Entries = append(batch.Entries, entry(seq))
	}
	check(t, Create(durable.Disk{}, path, batch, func(db *DB) error {
		for _, stride := range []chain.Seq{1, 7, maxSteps, maxSteps + 1, 1000} {
			var seqs []chain.Seq
			for seq := chain.Seq(0); seq < count; seq += stride {
				seqs = append(seqs, seq)
			}
			entries, err := db.Entries(nil, append(seqs, count), 1<<30)
			check(t, err)
			holds := func(got []byte, seq chain.Seq) bool { return bytes.Equal(got, entry(int(seq))) }
			if !slices.EqualFunc(entries[:len(seqs)], seqs, holds) || len(entries[len(seqs)]) > 0 {
				t.Errorf("stride %d: other entries were read", stride)
			}
		}
		return nil
	}))
}
