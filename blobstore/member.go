package blobstore

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// HasChunks reports whether the store has the file of a large blob, here or in the tier.
func (s *Store) HasChunks(number chain.BlobNumber) (bool, error) {
	for _, path := range []string{s.large.path(number), s.large.path(number) + stubSuffix} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return err == nil, err
		}
	}
	return false, nil
}

// ReceiveChunks durably stores the file of a large blob from another member of a cluster, whole or not at all.
func (s *Store) ReceiveChunks(number chain.BlobNumber, fill func(io.Writer) error) error {
	if err := s.large.disk.MkdirAll(s.large.shard(number)); err != nil {
		return err
	}
	return s.large.disk.Replace(s.large.path(number), func(f *durable.File) error { return fill(io.NewOffsetWriter(f, 0)) })
}

// KeepChunks makes sure that a file which HasChunks has found outlasts a power cut. Its name may not be synced yet.
func (s *Store) KeepChunks(number chain.BlobNumber) error {
	return s.large.disk.SyncDir(s.large.shard(number))
}

// SweepClosed is Sweep for a member of a cluster, which has staged every blob before closed that will ever be.
// No blob from closed on was staged before the position since. owned yields every blob that was staged from a position on.
func (s *Store) SweepClosed(closed chain.BlobNumber, since uint64, owned func(since uint64) iter.Seq2[chain.BlobNumber, error]) error {
	first, firstSince := s.keys.BeginSweep(closed)
	if first >= closed {
		return nil
	}
	// A blob whose sealed bytes or location are lost has an owner too, and its secret is what a backup needs.
	doubtful := map[chain.BlobNumber]bool{}
	for numbers := range s.unstored(first, closed) {
		for _, number := range numbers {
			if s.HasSecret(number) {
				doubtful[number] = false
			}
		}
	}
	if len(doubtful) > 0 {
		for number, err := range owned(firstSince) {
			if err != nil {
				return err
			}
			if _, is := doubtful[number]; is {
				doubtful[number] = true
			}
		}
	}
	for numbers := range s.unstored(first, closed) {
		if err := s.Abandon(slices.DeleteFunc(numbers, func(number chain.BlobNumber) bool { return doubtful[number] })); err != nil {
			return err
		}
	}
	return s.keys.EndSweep(closed, since)
}

// unstored yields, a few at a time, the slots in a range whose blobs are neither staged nor in a pack.
func (s *Store) unstored(from, to chain.BlobNumber) iter.Seq[[]chain.BlobNumber] {
	return func(yield func([]chain.BlobNumber) bool) {
		for window := range s.keys.Windows(from, to) {
			var numbers []chain.BlobNumber
			s.mu.RLock() // a blob leaves staged only once it has a location
			for number := window.First; number < window.End; number++ {
				if _, located := s.packs.locate(number); !located && s.staged[number] == nil {
					numbers = append(numbers, number)
				}
			}
			s.mu.RUnlock()
			if !yield(numbers) {
				return
			}
		}
	}
}
