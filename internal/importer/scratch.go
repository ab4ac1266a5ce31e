package importer

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
)

// A scratch holds what is too large for memory. Content may reach no disk
// unsealed, so the file has no name and its key lives only in this process.
// The zero value is ready, and makes no file until it is needed.
type scratch struct {
	mu     sync.Mutex
	file   *os.File
	aead   cipher.AEAD
	size   int64
	sealed []byte
	closed bool
}

// An extent is where a sealed block lies.
type extent struct {
	offset int64
	length int
}

// No offset is written twice, so it serves as the nonce.
func (e extent) nonce() []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 4, 12), uint64(e.offset))
}

func (s *scratch) create() error {
	if s.closed {
		return os.ErrClosed
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	s.aead, err = cipher.NewGCM(block)
	if err != nil {
		return err
	}
	s.file, err = os.CreateTemp("", "lacuna-import-")
	if err != nil {
		return err
	}
	return os.Remove(s.file.Name())
}

func (s *scratch) put(block []byte) (extent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if err := s.create(); err != nil {
			return extent{}, scratchError(err)
		}
	}
	e := extent{s.size, len(block) + s.aead.Overhead()}
	s.size += int64(e.length)
	s.sealed = s.aead.Seal(s.sealed[:0], e.nonce(), block, nil)
	_, err := s.file.WriteAt(s.sealed, e.offset)
	return e, scratchError(err)
}

// get appends the block at e to dst.
func (s *scratch) get(dst []byte, e extent) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = slices.Grow(s.sealed[:0], e.length)[:e.length]
	if _, err := s.file.ReadAt(s.sealed, e.offset); err != nil {
		return nil, scratchError(err)
	}
	dst, err := s.aead.Open(dst, e.nonce(), s.sealed, nil)
	return dst, scratchError(err)
}

func (s *scratch) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

func scratchError(err error) error {
	if err == nil || errors.Is(err, os.ErrClosed) {
		return err
	}
	return fmt.Errorf("the temporary file failed (TMPDIR names another folder for it): %w", err)
}
