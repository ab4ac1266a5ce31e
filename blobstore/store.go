// Package blobstore keeps content compressed and sealed, each blob under a
// secret of its own, so that destroying 32 bytes erases every copy of a blob.
//
// Secrets sit in a keyring, apart from the packs that hold the sealed bytes.
// A blob's sealed bytes, with their header, are its envelope. A blob's life is:
//
//	Seal     take a secret, and compress and seal the content in memory
//	Stage    the caller has made the envelope durable itself, and owns the blob
//	Flush    write staged envelopes to packs, so the caller can drop its copy
//	Shred    destroy the secret, then the sealed bytes
//
// A sealed blob that will not be staged is given to Discard. The store knows
// nothing of what refers to its blobs. docs/storage.md describes its files.
package blobstore

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

var (
	// ErrNoSecret reports a blob that was shredded, or whose secret is lost.
	// Only the caller can know which.
	ErrNoSecret = errors.New("its secret is gone")
	// ErrMissing reports a blob whose sealed bytes are not in the store.
	ErrMissing = errors.New("its sealed bytes are missing")
	// ErrMislaid is the ErrMissing of a blob whose location a power cut or damage has left unreadable.
	ErrMislaid = fmt.Errorf("%w until the next start finds them, since their location is unreadable", ErrMissing)
	// ErrDamaged reports a blob that does not open, or does not match its claim.
	ErrDamaged = errors.New("it does not match its claim")
	// ErrMismatch reports keys and data that do not belong together.
	ErrMismatch = keyring.ErrMismatch
)

// IsLoss reports whether err says that a blob is gone or damaged, rather than out of reach.
func IsLoss(err error) bool {
	return errors.Is(err, ErrNoSecret) || errors.Is(err, ErrMissing) || errors.Is(err, ErrDamaged)
}

// Options say where a store is and whose it is.
type Options struct {
	// Dir holds the sealed bytes, and KeysDir the secrets.
	Dir, KeysDir string
	Ledger       chain.LedgerID
	ReadOnly     bool
	// Position returns a count that never decreases, such as the size of the
	// caller's log. The keys remember it, and refuse data that has gone back.
	Position func() uint64
	Disk     durable.Disk
	// Roots say where the root key lives that wraps the secrets. By default that is KeysDir.
	Roots keyring.Roots
	// SigningKey is a text of the caller's, which Create keeps wrapped as the secrets are.
	SigningKey string
	// Grant is set in a member of a cluster, and returns once that has agreed to a lease of secrets.
	Grant func(keyring.Grant) error
}

// Store is safe for concurrent use.
type Store struct {
	keys   *keyring.Keyring
	packs  *packs
	shared sharedBlobs
	large  largeFiles
	tier   *tier
	locks  []io.Closer

	// rewriting lets one caller at a time wipe or move stored envelopes. It is taken before writing.
	rewriting sync.Mutex
	// writing orders every change to packs and locations.
	writing sync.Mutex

	mu     sync.RWMutex
	staged map[chain.BlobNumber]envelope
	queue  []envelope // staged, in order
}

// Create makes an empty store. It refuses folders that hold anything but an
// unused store of the same ledger, as an interrupted Create leaves.
func Create(o Options) error {
	for _, dir := range []string{o.KeysDir, o.Dir} {
		if err := o.Disk.MkdirAll(dir); err != nil {
			return err
		}
	}
	locks, err := lock(o)
	if err == nil {
		err = keyring.Create(keyring.Options(o))
	}
	return errors.Join(err, closeAll(locks))
}

// Open locks and checks both folders, and writes nothing. Before it seals, a
// writer stages what it had not flushed, and calls Sweep and LoadShared.
func Open(o Options) (_ *Store, err error) {
	s := &Store{staged: map[chain.BlobNumber]envelope{}, tier: new(tier)}
	s.large = largeFiles{o.Disk, filepath.Join(o.Dir, largeName), s.tier}
	s.shared.init()
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if !keyring.Exists(o.KeysDir) {
		return nil, fmt.Errorf("%w: %s holds no keys; is its volume mounted?", ErrMismatch, o.KeysDir)
	}
	s.locks, err = lock(o)
	if err != nil {
		return nil, err
	}
	s.keys, err = keyring.Open(keyring.Options(o))
	if err != nil {
		return nil, err
	}
	s.packs, err = openPacks(o, s.tier)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func lock(o Options) (locks []io.Closer, _ error) {
	for _, dir := range []string{o.Dir, o.KeysDir} {
		l, err := durable.Lock(dir, o.ReadOnly)
		if err != nil {
			return locks, fmt.Errorf("open the blob store: %w", err)
		}
		locks = append(locks, l)
	}
	return locks, nil
}

// Close releases the store. No other call may be under way or follow.
func (s *Store) Close() (err error) {
	if s.packs != nil {
		err = s.packs.close()
	}
	if s.keys != nil {
		err = errors.Join(err, s.keys.Close())
	}
	return errors.Join(err, s.tier.close(), closeAll(s.locks))
}

func closeAll(closers []io.Closer) (err error) {
	for _, c := range closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

// Keys returns the store's keyring, for its root and rotation. Secrets are taken and destroyed only through the store.
func (s *Store) Keys() *keyring.Keyring { return s.keys }

// Stage makes blobs readable. It takes envelopes from Seal, one after another,
// that are durable in the caller's hands, and keeps the memory until Flush.
// Lookup then finds the shared ones.
func (s *Store) Stage(envelopes []byte) error {
	staged, err := s.enqueue(envelopes)
	var shared []chain.BlobNumber
	for _, r := range staged {
		if r.flags().sharing() != chain.Own {
			shared = append(shared, r.number())
		}
	}
	s.openShared(shared)
	return err
}

func (s *Store) enqueue(envelopes []byte) ([]envelope, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := len(s.queue)
	for len(envelopes) > 0 {
		r, ok := nextEnvelope(envelopes)
		if !ok {
			return nil, errors.New("stage blobs: the bytes are not envelopes")
		}
		s.staged[r.number()] = r
		s.queue = append(s.queue, r)
		envelopes = envelopes[len(r):]
	}
	added := s.queue[first:]
	numbers := make([]chain.BlobNumber, len(added))
	for i, r := range added {
		numbers[i] = r.number()
	}
	s.keys.Resolve(numbers...)
	return added, nil
}

// Flush makes every blob staged so far durable in the packs.
func (s *Store) Flush() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.RLock()
	queue := s.queue
	s.mu.RUnlock()

	live := make([]envelope, 0, len(queue))
	for _, r := range queue {
		if s.HasSecret(r.number()) {
			live = append(live, r)
		}
	}
	if err := s.packs.put(live); err != nil {
		return err
	}

	s.mu.Lock()
	s.queue = append(make([]envelope, 0, len(s.queue)), s.queue[len(queue):]...)
	clear(s.staged)
	for _, r := range s.queue {
		s.staged[r.number()] = r
	}
	s.mu.Unlock()
	return s.keys.MarkPosition()
}

// Rest gives back the memory that a busy spell needed.
func (s *Store) Rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		s.staged = map[chain.BlobNumber]envelope{}
		s.queue = nil
	}
}
