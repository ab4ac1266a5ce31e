package blobstore

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

// SecretSize is the length of a secret.
const SecretSize = len(keyring.Secret{})

// Copy is a blob outside any store, as a backup has it.
type Copy struct {
	Ref chain.BlobRef
	// Secret is all zeros, and Envelope empty, in a blob that was shredded.
	Secret   [SecretSize]byte
	Envelope []byte
}

// Exporter copies envelopes out of a store, with memory that it reuses. It belongs to one goroutine.
type Exporter struct {
	store   *Store
	scratch []byte
}

// NewExporter starts a copy.
func (s *Store) NewExporter() *Exporter { return &Exporter{store: s, scratch: make([]byte, 64<<10)} }

// Append appends a blob's envelope to envelopes, after making sure that it opens. It
// fails as Get does. A large blob needs [Store.ExportChunks] too.
func (x *Exporter) Append(envelopes []byte, number chain.BlobNumber) (_ []byte, large bool, err error) {
	secret := x.store.keys.Secret(number)
	if secret.IsZero() {
		return envelopes, false, ErrNoSecret
	}
	r, err := x.store.envelopeInto(x.scratch, number)
	if err != nil {
		return envelopes, false, err
	}
	extended := append(envelopes, r...) // before unseal overwrites r
	if _, err := r.unseal(secret); err != nil {
		return envelopes, false, err
	}
	return extended, r.isLarge(), nil
}

// ExportChunks opens the sealed bytes of a large blob.
func (s *Store) ExportChunks(number chain.BlobNumber) (Chunks, error) { return s.large.chunks(number) }

// ExportChecked is ExportChunks for a backup, which must not take damage for
// content. Reading fails with ErrDamaged at the first chunk that does not open.
func (s *Store) ExportChecked(number chain.BlobNumber) (Chunks, error) {
	secret := s.keys.Secret(number)
	if secret.IsZero() {
		return Chunks{}, ErrNoSecret
	}
	file, err := s.large.chunks(number)
	if err != nil {
		return Chunks{}, err
	}
	if file.Size == 0 {
		return Chunks{}, errors.Join(ErrDamaged, file.Close())
	}
	r := &checkedChunks{Closer: file}
	file.ReadCloser = io.NopCloser(io.TeeReader(file.ReadCloser, &r.sealed))
	r.opener = newChunkReader(file, secret)
	return Chunks{r, file.Size}, nil
}

// checkedChunks gives the sealed bytes of each chunk once opener has opened it.
type checkedChunks struct {
	io.Closer
	opener *chunkReader
	sealed bytes.Buffer
}

func (r *checkedChunks) Read(p []byte) (int, error) {
	if r.sealed.Len() == 0 {
		if err := r.opener.next(); err != nil {
			r.sealed.Reset()
			return 0, err
		}
	}
	return r.sealed.Read(p)
}

// KeyCheck returns what an entry holds of a blob's secret.
func KeyCheck(of [SecretSize]byte) uint64 { return keyring.Secret(of).KeyCheck() }

// SecretIsDamaged reports whether a blob's slot holds something other than its secret or zeros.
func (s *Store) SecretIsDamaged(id chain.BlobID) bool {
	secret := s.keys.Secret(id.Number)
	return !secret.IsZero() && secret.KeyCheck() != id.KeyCheck
}

// WithoutSecret returns the stored blobs whose secret is zeros, in ascending
// order. They are being shredded, or the keyring has lost them.
func (s *Store) WithoutSecret() (numbers []chain.BlobNumber) {
	for _, located := range s.packs.locations.Ranges() {
		for number := range s.keys.EmptySlots(located) {
			if _, stored := s.packs.locate(number); stored {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return numbers
}

// LastExported divides the blob numbers into groups of a size, and returns of
// each group the last for which ExportSecrets gives a secret, in ascending order.
func (s *Store) LastExported(group chain.BlobNumber) (lasts []chain.BlobNumber) {
	var one [SecretSize]byte
	defer clear(one[:])
	for _, file := range s.keys.Ranges() {
		for first := file.First; first < file.End; first += group {
			for number := min(first+group, file.End); number > first; {
				number--
				if !s.HasSecret(number) {
					continue
				}
				s.ExportSecrets(one[:], number)
				if !keyring.Secret(one).IsZero() {
					lasts = append(lasts, number)
					break
				}
			}
		}
	}
	slices.Sort(lasts)
	return lasts
}

// ExportSecrets fills secrets with those of the blobs from first on. Where no
// blob has been staged, or one has been shredded, it leaves zeros. It reports
// whether each blob that is stored has its secret: one has not while it is
// being shredded, or if the keyring is damaged.
func (s *Store) ExportSecrets(secrets []byte, first chain.BlobNumber) (whole bool) {
	clear(secrets)
	whole = true
	floor := s.keys.Floor()
	s.mu.RLock() // a blob leaves staged only once it has a location
	defer s.mu.RUnlock()
	for i := range len(secrets) / SecretSize {
		number := first + chain.BlobNumber(i)
		_, located := s.packs.locate(number)
		if located || number < floor || s.staged[number] != nil {
			secret := s.keys.Secret(number)
			copy(secrets[i*SecretSize:], secret[:])
			whole = whole && (!located || !secret.IsZero())
		}
	}
	return whole
}

// AliasedEnvelopes yields the envelopes that an Exporter appended, up to any that is cut short. Each is a part of envelopes.
func AliasedEnvelopes(envelopes []byte) iter.Seq2[chain.BlobNumber, []byte] {
	return func(yield func(chain.BlobNumber, []byte) bool) {
		for _, r := range walk(0, envelopes) {
			if !yield(r.number(), r) {
				return
			}
		}
	}
}

// IsLarge reports whether an envelope is that of a large blob, whose content is in a file of its own.
func IsLarge(sealed []byte) bool { return envelope(sealed).isLarge() }

// Checker checks copies, with memory that it reuses. It belongs to one goroutine.
type Checker struct {
	// Open gives the chunks of a large blob, or ErrMissing.
	Open func(chain.BlobNumber) (Chunks, error)

	scratch []byte
}

// Check reads the whole of a copy, and fails as [Store.Check] does.
func (k *Checker) Check(c *Copy) error {
	k.scratch = append(k.scratch[:0], c.Envelope...)
	b, err := c.openIn(k.scratch)
	if err != nil {
		return err
	}
	return b.check(c.Ref, k.Open)
}

// Get opens a copy, and fails as [Store.Get] does.
func (c *Copy) Get() (Blob, error) { return c.openIn(slices.Clone(c.Envelope)) }

// openIn opens a copy of the envelope, which it overwrites.
func (c *Copy) openIn(scratch []byte) (Blob, error) {
	if keyring.Secret(c.Secret).IsZero() {
		return Blob{}, ErrNoSecret
	} else if len(scratch) == 0 {
		return Blob{}, ErrMissing
	}
	r, ok := nextEnvelope(scratch)
	if !ok || len(r) != len(scratch) || r.number() != c.Ref.Number {
		return Blob{}, ErrDamaged
	}
	b, err := r.blob(c.Secret)
	if err != nil {
		return Blob{}, err
	} else if !b.matches(c.Ref) {
		return Blob{}, ErrDamaged
	}
	return b, nil
}

// Import makes copies durable under their own numbers, which this store must
// never hand out: see SkipTo. They have passed a Checker, or have no Envelope.
func (s *Store) Import(copies []Copy) error {
	numbers := make([]chain.BlobNumber, len(copies))
	envelopes := make([]envelope, 0, len(copies))
	for i := range copies {
		numbers[i] = copies[i].Ref.Number
		if r := copies[i].Envelope; len(r) > 0 {
			envelopes = append(envelopes, r)
		}
	}
	if err := s.keys.Import(numbers, func(i int) []byte { return copies[i].Secret[:] }); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.packs.put(envelopes)
}

// ImportChunks durably stores the sealed bytes of a large blob.
func (s *Store) ImportChunks(number chain.BlobNumber, chunks io.Reader) error {
	f, err := s.large.create(number)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(io.NewOffsetWriter(f, 0), chunks, make([]byte, writeSize))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return s.large.disk.SyncDir(s.large.shard(number))
}

// SkipTo makes first the number of the next blob, in a store that has sealed nothing.
func (s *Store) SkipTo(first chain.BlobNumber) error { return s.keys.SkipTo(first) }
