package chaindb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Entries appends copies of the entries at seqs to entries, and stops early
// once it has copied budget bytes. An entry that damage hides comes back
// empty, so that a verifier can name it and go on.
func (db *DB) Entries(entries [][]byte, seqs []chain.Seq, budget int) ([][]byte, error) {
	var arena []byte
	done := 0
	for done < len(seqs) && budget > 0 {
		err := db.view(entriesBucket, func(b *bolt.Bucket) error {
			c := cursor{Cursor: b.Cursor()}
			db.readAhead(b, seqs[done:])
			defer db.pace.note(time.Now(), len(seqs)-done)
			for ; done < len(seqs) && budget > 0; done++ {
				value := c.get(uint64(seqs[done]))
				if len(value) > chain.MaxEntrySize {
					value = nil
				}
				if len(value) > cap(arena)-len(arena) {
					arena = make([]byte, 0, min((len(value)+8)*(len(seqs)-done), budget+len(value)))
				}
				arena = append(arena, value...)
				entries = append(entries, arena[len(arena)-len(value):len(arena):len(arena)])
				budget -= len(value)
			}
			return nil
		})
		if errors.Is(err, ErrDamaged) {
			entries = append(entries, nil)
			done++
		} else if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// Nodes returns the hashes stored at indexes.
func (db *DB) Nodes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	return hashes, db.view(nodesBucket, func(b *bolt.Bucket) error {
		c := cursor{Cursor: b.Cursor()}
		for i, index := range indexes {
			value := c.get(uint64(index))
			if len(value) != tlog.HashSize {
				return fmt.Errorf("%w: node %d of the Merkle tree is missing", ErrDamaged, index)
			}
			hashes[i] = tlog.Hash(value)
		}
		return nil
	})
}

// maxSteps is about how many steps cost what a seek does.
const maxSteps = 32

// A cursor steps, rather than seeks, to a key that comes soon after the last.
type cursor struct {
	*bolt.Cursor
	follows uint64 // the key after the one that it stands on, or 0
	key     [8]byte
}

func (c *cursor) get(want uint64) []byte {
	binary.BigEndian.PutUint64(c.key[:], want)
	var key, value []byte
	if c.follows != 0 && want-c.follows < maxSteps {
		for range want - c.follows + 1 {
			key, value = c.Next()
		}
	}
	if !bytes.Equal(key, c.key[:]) {
		key, value = c.Seek(c.key[:])
	}
	if !bytes.Equal(key, c.key[:]) {
		c.follows = 0
		return nil
	}
	c.follows = want + 1
	return value
}
