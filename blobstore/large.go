package blobstore

import (
	"bytes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/klauspost/compress/s2"
	"github.com/zeebo/blake3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

// A large blob's file is its content as one S2 stream, padded with zeros and
// then cut into sealed chunks of one size. Cutting after compressing keeps the
// chunks from showing how well each part of the content compressed.
const (
	chunkSize     = 256 << 10
	blockSize     = 256 << 10
	blobsPerShard = 1 << 16
	largeName     = "large"
)

// chunkNonce binds a chunk to its place, and says whether the file ends with it.
func chunkNonce(index int64, last bool) []byte {
	nonce := make([]byte, len(envelopeNonce))
	binary.LittleEndian.PutUint64(nonce, uint64(index)+1)
	if last {
		nonce[len(nonce)-1] = 1
	}
	return nonce
}

type largeFiles struct {
	disk durable.Disk
	dir  string
	tier *tier
}

func (l largeFiles) shard(number chain.BlobNumber) string {
	return filepath.Join(l.dir, fmt.Sprintf("%06d", number/blobsPerShard))
}

func (l largeFiles) path(number chain.BlobNumber) string {
	return filepath.Join(l.shard(number), strconv.FormatUint(uint64(number), 10))
}

// create starts a blob's file, which is durable once it and its shard are synced.
func (l largeFiles) create(number chain.BlobNumber) (*durable.File, error) {
	if err := l.disk.MkdirAll(l.shard(number)); err != nil {
		return nil, err
	}
	return l.disk.Create(l.path(number))
}

// remove deletes the files, if any, of blobs given in ascending order.
func (l largeFiles) remove(numbers []chain.BlobNumber) error {
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n]/blobsPerShard == numbers[0]/blobsPerShard {
			n++
		}
		if err := l.removeIn(l.shard(numbers[0]), numbers[:n]); err != nil {
			return err
		}
		numbers = numbers[n:]
	}
	return nil
}

func (l largeFiles) removeIn(shard string, numbers []chain.BlobNumber) error {
	if _, err := os.Stat(shard); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, number := range numbers {
		if _, err := os.Stat(l.path(number)); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := l.disk.Remove(l.path(number)); err != nil {
			return err
		}
	}
	return l.disk.SyncDir(shard)
}

// A chunkWriter seals what it is given into a large blob's file.
type chunkWriter struct {
	file   *durable.File
	aead   cipher.AEAD
	buffer []byte
	index  int64
}

func (w *chunkWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if len(w.buffer) == chunkSize {
			if err := w.seal(false); err != nil {
				return 0, err
			}
		}
		n := min(len(rest), chunkSize-len(w.buffer))
		w.buffer = append(w.buffer, rest[:n]...)
		rest = rest[n:]
	}
	return len(p), nil
}

func (w *chunkWriter) seal(last bool) error {
	sealed := w.aead.Seal(w.buffer[:0], chunkNonce(w.index, last), w.buffer, nil)
	_, err := w.file.WriteAt(sealed, w.index*(chunkSize+tagSize))
	w.buffer = sealed[:0]
	w.index++
	return err
}

func (w *chunkWriter) finish() error {
	size := w.index*chunkSize + int64(len(w.buffer))
	zeros := make([]byte, min(padded(size)-size, chunkSize))
	for rest := padded(size) - size; rest > 0; rest -= chunkSize {
		if _, err := w.Write(zeros[:min(rest, chunkSize)]); err != nil {
			return err
		}
	}
	if err := w.seal(true); err != nil {
		return err
	}
	return w.file.Sync()
}

// A chunkReader is the reverse of a chunkWriter.
type chunkReader struct {
	file          Chunks
	aead          cipher.AEAD
	index         int64
	buffer, ready []byte
	diskErr       error
}

func newChunkReader(file Chunks, secret keyring.Secret) *chunkReader {
	return &chunkReader{file: file, aead: secret.Cipher(), buffer: make([]byte, min(file.Size, chunkSize+tagSize))}
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 {
		if err := r.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// next opens the next chunk into ready.
func (r *chunkReader) next() (err error) {
	offset := r.index * (chunkSize + tagSize)
	if offset >= r.file.Size {
		return io.EOF
	}
	sealed := r.buffer[:min(r.file.Size-offset, chunkSize+tagSize)]
	_, r.diskErr = io.ReadFull(r.file, sealed)
	if errors.Is(r.diskErr, io.EOF) {
		r.diskErr = io.ErrUnexpectedEOF
	}
	if r.diskErr != nil {
		return r.diskErr
	}
	last := offset+int64(len(sealed)) == r.file.Size
	r.ready, err = r.aead.Open(sealed[:0], chunkNonce(r.index, last), sealed, nil)
	if err != nil {
		return ErrDamaged
	}
	r.index++
	return nil
}

type largeReader struct {
	chunks  *chunkReader
	content *s2.Reader
	hasher  *blake3.Hasher
	want    chain.Digest
	left    int64
}

// Chunks streams the sealed bytes of a large blob.
type Chunks struct {
	io.ReadCloser
	Size int64
}

// chunks opens a blob's file, here or in the tier.
func (l largeFiles) chunks(number chain.BlobNumber) (Chunks, error) {
	f, err := os.Open(l.path(number))
	if errors.Is(err, fs.ErrNotExist) {
		size, err := readStub(l.path(number))
		return Chunks{io.NopCloser(io.NewSectionReader(l.tier.object(largeObject(number), size), 0, size)), size}, err
	} else if err != nil {
		return Chunks{}, err
	}
	info, err := f.Stat()
	if err != nil {
		return Chunks{}, errors.Join(err, f.Close())
	}
	return Chunks{f, info.Size()}, nil
}

// reader streams a blob's content. If the blob is large, open gives its chunks.
func (b *Blob) reader(open func(chain.BlobNumber) (Chunks, error)) (io.ReadCloser, error) {
	if !b.Large {
		return io.NopCloser(bytes.NewReader(b.Data)), nil
	}
	file, err := open(b.number)
	if err != nil {
		return nil, err
	}
	chunks := newChunkReader(file, b.secret)
	// The chunks are authenticated, so S2's own checksums add nothing.
	content := s2.NewReader(chunks, s2.ReaderMaxBlockSize(blockSize), s2.ReaderAllocBlock(16<<10), s2.ReaderIgnoreCRC())
	return &largeReader{chunks, content, blake3.New(), b.Digest, b.Size}, nil
}

func (r *largeReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		// The padding is read too, so that no damage to the file goes unseen.
		if _, err := io.Copy(io.Discard, r.chunks); err != nil {
			return 0, err
		}
		if chain.Digest(r.hasher.Sum(nil)) != r.want {
			return 0, ErrDamaged
		}
		return 0, io.EOF
	}
	n, err := r.content.Read(p[:min(int64(len(p)), r.left)])
	if r.chunks.diskErr != nil {
		return 0, r.chunks.diskErr
	} else if err != nil {
		return 0, ErrDamaged
	}
	r.left -= int64(n)
	return r.hasher.Write(p[:n])
}

func (r *largeReader) Close() error { return r.chunks.file.Close() }
