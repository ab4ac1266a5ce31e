package blobstore

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/zeebo/blake3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

// maxPackedUpload is the most content that a Writer puts in a pack. It also
// bounds what LoadShared reads of each shared blob.
const maxPackedUpload = 16 << 10

// compressors are used again, since each has a pool of its own, by which it outlives a collection.
// One for each upload would count as live memory, and so put the next collection off further each time.
var compressors = sync.Pool{New: func() any { return s2.NewWriter(nil, s2.WriterConcurrency(1), s2.WriterBlockSize(blockSize)) }}

// Writer seals a blob of any size in flat memory. It must end with Finish and
// then Stage, or with Abort, which is the only call that may follow an error.
type Writer struct {
	store   *Store
	sharing chain.Sharing
	hasher  *blake3.Hasher
	size    int64
	small   []byte

	number chain.BlobNumber // 0 until a secret is taken
	secret keyring.Secret
	chunks *chunkWriter
	stream *s2.Writer
}

// NewWriter starts a blob.
func (s *Store) NewWriter(sharing chain.Sharing) *Writer {
	return &Writer{store: s, sharing: sharing, hasher: blake3.New()}
}

// Size returns the number of bytes written.
func (w *Writer) Size() int64 { return w.size }

// Digest returns the digest of the bytes written.
func (w *Writer) Digest() chain.Digest { return chain.Digest(w.hasher.Sum(nil)) }

func (w *Writer) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	if w.size <= maxPackedUpload {
		w.small = append(w.small, p...)
		return w.hasher.Write(p)
	}
	if w.stream == nil {
		if err := w.startFile(); err != nil {
			return 0, err
		}
	}
	if _, err := w.stream.Write(p); err != nil {
		return 0, err
	}
	return w.hasher.Write(p)
}

// startFile makes the blob a large one.
func (w *Writer) startFile() (err error) {
	w.number, w.secret, err = w.store.keys.Take()
	if err != nil {
		return err
	}
	file, err := w.store.large.create(w.number)
	if err != nil {
		return err
	}
	w.chunks = &chunkWriter{file: file, aead: w.secret.Cipher(), buffer: make([]byte, 0, chunkSize+tagSize)}
	w.stream = compressors.Get().(*s2.Writer)
	w.stream.Reset(w.chunks)
	_, err = w.stream.Write(w.small)
	return err
}

// Finish returns the blob's envelope. A large blob's own file is durable by then.
func (w *Writer) Finish() ([]byte, Sealed, error) {
	digest := w.Digest()
	if w.stream == nil {
		envelope, sealed, err := w.store.Seal(nil, w.small, digest, w.sharing)
		w.number = sealed.Ref.Number
		return envelope, sealed, err
	}
	if err := w.stream.Close(); err != nil {
		return nil, Sealed{}, err
	}
	if err := errors.Join(w.chunks.finish(), w.closeFile()); err != nil {
		return nil, Sealed{}, err
	}
	if err := w.store.large.disk.SyncDir(w.store.large.shard(w.number)); err != nil {
		return nil, Sealed{}, err
	}
	head := append(binary.LittleEndian.AppendUint64(nil, uint64(w.size)), digest[:]...)
	sealed := newSealed(w.number, w.secret, w.sharing, digest)
	return appendEnvelope(nil, w.number, w.secret, flags(w.sharing)|largeFlag, head), sealed, nil
}

func (w *Writer) closeFile() (err error) {
	if w.stream != nil {
		w.stream.Reset(nil)
		compressors.Put(w.stream)
		w.stream = nil
	}
	if w.chunks != nil {
		err = w.chunks.file.Close()
		w.chunks = nil
	}
	return err
}

// Abort shreds what was written. After a failure the next Sweep does.
func (w *Writer) Abort() error {
	if w.number == 0 {
		return nil
	}
	numbers := []chain.BlobNumber{w.number}
	w.number = 0
	if err := errors.Join(w.closeFile(), w.store.keys.Destroy(numbers), w.store.large.remove(numbers)); err != nil {
		return err
	}
	w.store.keys.Resolve(numbers...)
	return nil
}
