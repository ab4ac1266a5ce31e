package blobstore

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// SecretSize is the length of a secret.
const SecretSize = len(secret{})

// Copy is a blob outside any store, as a backup has it.
type Copy struct {
	Ref chain.BlobRef
	// Secret is all zeros, and Record empty, in a blob that was shredded.
	Secret [SecretSize]byte
	Record []byte
}

// Exporter copies sealed records out of a store, and reads ahead while they come
// in the order that they were staged in. It belongs to one goroutine.
type Exporter struct {
	store   *Store
	last    location // of the last blob that was not shared
	start   location // of ahead
	ahead   []byte
	scratch record
}

// NewExporter starts a copy.
func (s *Store) NewExporter() *Exporter { return &Exporter{store: s} }

// Append appends a blob's record to records, after making sure that it opens. It
// fails as Get does. A large blob needs [Store.ExportChunks] too.
func (x *Exporter) Append(records []byte, number chain.BlobNumber) (_ []byte, large bool, err error) {
	secret := x.store.keys.secret(number)
	if secret.isZero() {
		return records, false, ErrNoSecret
	}
	r := x.readAhead(number)
	if r == nil || !x.opens(r, secret) { // what was read ahead may have been half written
		if r, err = x.store.record(number); err != nil {
			return records, false, err
		} else if !x.opens(r, secret) {
			return records, false, ErrDamaged
		}
	}
	return append(records, r...), r.flags()&largeFlag != 0, nil
}

func (x *Exporter) opens(r record, secret secret) bool {
	x.scratch = append(x.scratch[:0], r...)
	_, err := x.scratch.unseal(secret)
	return err == nil
}

// readAhead returns nil unless the record is close behind the one before it.
func (x *Exporter) readAhead(number chain.BlobNumber) record {
	p := x.store.packs
	at, located := p.locate(number)
	if !located || at.flags.sharing() != chain.Own {
		return nil
	}
	last := x.last
	x.last = at
	if at.pack != x.start.pack || at.offset < x.start.offset || int(at.offset-x.start.offset)+int(at.length) > len(x.ahead) {
		if at.pack != last.pack || at.offset-last.offset > writeSize/8 {
			return nil
		}
		x.start, x.ahead = at, slices.Grow(x.ahead[:0], writeSize)
		p.mu.RLock()
		if f := p.files[at.pack]; f != nil {
			n, _ := f.ReadAt(x.ahead[:writeSize], int64(at.offset)) // the ordinary read reports any error
			x.ahead = x.ahead[:n]
		}
		p.mu.RUnlock()
	}
	r, _ := nextRecord(x.ahead[at.offset-x.start.offset:])
	return r
}

// ExportChunks opens the sealed bytes of a large blob.
func (s *Store) ExportChunks(number chain.BlobNumber) (Chunks, error) { return s.large.chunks(number) }

// ExportChecked is ExportChunks for a backup, which must not take damage for
// content. Reading fails with ErrDamaged at the first chunk that does not open.
func (s *Store) ExportChecked(number chain.BlobNumber) (Chunks, error) {
	secret := s.keys.secret(number)
	if secret.isZero() {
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
	r.opener = &chunkReader{file: file, aead: secret.cipher(), buffer: make([]byte, min(file.Size, chunkSize+tagSize))}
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
func KeyCheck(of [SecretSize]byte) uint64 { return secret(of).keyCheck() }

// SecretIsDamaged reports whether a blob's slot holds something other than its secret or zeros.
func (s *Store) SecretIsDamaged(id chain.BlobID) bool {
	secret := s.keys.secret(id.Number)
	return !secret.isZero() && secret.keyCheck() != id.KeyCheck
}

// LastExported divides the blob numbers into groups of a size, and returns of
// each group the last for which ExportSecrets gives a secret, in ascending order.
func (s *Store) LastExported(group chain.BlobNumber) (lasts []chain.BlobNumber) {
	var one [SecretSize]byte
	defer clear(one[:])
	for index, f := range *s.keys.slots.files.Load() {
		start := chain.BlobNumber(index * slotsPerFile)
		end := start + chain.BlobNumber(min(f.size.Load()/int64(SecretSize), slotsPerFile))
		for first := start; first < end; first += group {
			for number := min(first+group, end); number > first; {
				number--
				if !s.HasSecret(number) {
					continue
				}
				s.ExportSecrets(one[:], number)
				if !secret(one).isZero() {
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
	whole, settled := true, s.keys.settled()
	s.mu.RLock() // a blob leaves staged only once it has a location
	defer s.mu.RUnlock()
	for i := range len(secrets) / SecretSize {
		number := first + chain.BlobNumber(i)
		_, located := s.packs.locate(number)
		if located || number < settled || s.staged[number] != nil {
			secret := s.keys.secret(number)
			copy(secrets[i*SecretSize:], secret[:])
			whole = whole && (!located || !secret.isZero())
		}
	}
	return whole
}

// Records yields the records that an Exporter appended, up to any that is cut short.
func Records(records []byte) iter.Seq2[chain.BlobNumber, []byte] {
	return func(yield func(chain.BlobNumber, []byte) bool) {
		for r, ok := nextRecord(records); ok && yield(r.number(), r); r, ok = nextRecord(records) {
			records = records[len(r):]
		}
	}
}

// IsLarge reports whether a record from [Records] is that of a large blob, whose content is in a file of its own.
func IsLarge(sealed []byte) bool { return record(sealed).flags()&largeFlag != 0 }

// Checker checks copies, with memory that it reuses. It belongs to one goroutine.
type Checker struct {
	// Open gives the chunks of a large blob, or ErrMissing.
	Open func(chain.BlobNumber) (Chunks, error)
	// Digest is that of the last copy that passed.
	Digest chain.Digest

	scratch []byte
}

// Check reads the whole of a copy, and fails as [Store.Check] does.
func (k *Checker) Check(c *Copy) error {
	if secret(c.Secret).isZero() {
		return ErrNoSecret
	} else if len(c.Record) == 0 {
		return ErrMissing
	}
	k.scratch = append(k.scratch[:0], c.Record...)
	r, ok := nextRecord(k.scratch)
	if !ok || len(r) != len(c.Record) || r.number() != c.Ref.Number {
		return ErrDamaged
	}
	b, flags, err := r.blob(c.Secret)
	if err != nil {
		return err
	} else if !b.matches(c.Ref, flags) {
		return ErrDamaged
	}
	k.Digest = b.Digest
	return b.check(c.Ref, k.Open)
}

// Import makes copies durable under their own numbers, which this store must
// never hand out: see SkipTo. They have passed a Checker, or have no Record.
func (s *Store) Import(copies []Copy) error {
	if err := s.keys.adopt(copies); err != nil {
		return err
	}
	records := make([]record, 0, len(copies))
	for i := range copies {
		if r := copies[i].Record; len(r) > 0 {
			records = append(records, r)
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.packs.put(records)
}

func (k *keyring) adopt(copies []Copy) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	// Blobs are cited in nearly the order of their numbers, so few writes cover them.
	numbers := make([]chain.BlobNumber, len(copies))
	for i := range copies {
		numbers[i] = copies[i].Ref.Number
	}
	if err := k.slots.scatter(numbers, func(i int, slot []byte) { copy(slot, copies[i].Secret[:]) }); err != nil {
		return err
	}
	return k.slots.sync()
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
func (s *Store) SkipTo(first chain.BlobNumber) error {
	if len(s.keys.leases) > 0 || first < s.keys.end {
		return errors.New("skip blob numbers: the store has used some")
	}
	s.keys.next, s.keys.end = first, first
	return s.keys.pair.advance(first, first, s.keys.pair.position())
}
