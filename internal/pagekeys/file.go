package pagekeys

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// A table's file is a header in the clear, and then sealed sections: the contents, and the pages of each file of slots.
//
//	header    length (4 bytes) ‖ JSON ‖ CRC-32 of both
//	section   XChaCha20-Poly1305, with the salt and the section's index as nonce
const (
	fileVersion = 1
	maxHeader   = 16 << 20
	// BytesPerPage is what a table's file, and its memory, take for each page.
	BytesPerPage = 34
)

var errDamaged = fmt.Errorf("the table of page keys is %w", fault.ErrDamaged)

type header struct {
	Version int
	// Generation tells the newer of two copies.
	Generation uint64
	Lock
	Salt [16]byte
	// ContentsSize and Files give the length of each section.
	ContentsSize int
	Files        []listedFile

	encoded []byte
}

type listedFile struct {
	Index uint64
	Pages int
}

// newHeader describes one writing of a table. Its salt is new, so no nonce is used for two texts.
func newHeader(t *Table, generation uint64) *header {
	h := &header{Version: fileVersion, Generation: generation, Lock: t.Lock, ContentsSize: len(t.encodeContents())}
	rand.Read(h.Salt[:]) // it never returns an error
	for _, index := range slices.Sorted(maps.Keys(t.pages)) {
		h.Files = append(h.Files, listedFile{index, len(t.pages[index])})
	}
	text, _ := json.Marshal(h) // it has only plain values
	h.encoded = binary.LittleEndian.AppendUint32(nil, uint32(len(text)))
	h.encoded = append(h.encoded, text...)
	h.encoded = binary.LittleEndian.AppendUint32(h.encoded, crc32.ChecksumIEEE(h.encoded))
	return h
}

func readHeader(file io.ReaderAt) (*header, error) {
	length, err := readAt(file, 0, 4)
	if err != nil {
		return nil, err
	}
	end := 4 + int(min(binary.LittleEndian.Uint32(length), maxHeader))
	encoded, err := readAt(file, 0, end+4)
	if err != nil {
		return nil, err
	}
	h := &header{encoded: encoded}
	if crc32.ChecksumIEEE(encoded[:end]) != binary.LittleEndian.Uint32(encoded[end:]) || json.Unmarshal(encoded[4:end], h) != nil {
		return nil, errDamaged
	}
	if h.Version != fileVersion {
		return nil, fmt.Errorf("%w: the table of page keys has version %d", chain.ErrUnsupported, h.Version)
	}
	if h.ContentsSize < 0 || h.ContentsSize > maxHeader ||
		slices.ContainsFunc(h.Files, func(f listedFile) bool { return f.Pages < 0 || f.Pages > pagesPerFile }) {
		return nil, errDamaged
	}
	return h, nil
}

func readAt(file io.ReaderAt, offset int64, size int) ([]byte, error) {
	b := make([]byte, size)
	_, err := file.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		return nil, errDamaged
	}
	return b, err
}

func (h *header) nonce(section int) []byte {
	return binary.LittleEndian.AppendUint64(slices.Clone(h.Salt[:]), uint64(section))
}

// associated ties the first section to the header. That section's tag then vouches for the layout of the rest.
func (h *header) associated(section int) []byte {
	if section == 0 {
		return h.encoded
	}
	return nil
}

func (t *Table) encodeContents() []byte {
	text, _ := json.Marshal(t.Contents) // it has only plain values
	return text
}

func encodePages(pages []Page) []byte {
	b := make([]byte, 0, len(pages)*BytesPerPage+chacha20poly1305.Overhead)
	for _, page := range pages {
		b = append(b, page.Key[:]...)
		b = append(b, byte(page.Side), page.Empty)
	}
	return b
}

func decodePages(b []byte) []Page {
	pages := make([]Page, 0, len(b)/BytesPerPage)
	for page := range slices.Chunk(b, BytesPerPage) {
		pages = append(pages, Page{Key: Key(page), Side: Side(page[len(Key{})] & 1), Empty: page[len(Key{})+1]})
	}
	return pages
}

// write writes the file that a header from newHeader describes.
func (h *header) write(w io.Writer, t *Table) error {
	aead, err := chacha20poly1305.NewX(t.Key[:])
	if err != nil {
		return err
	}
	if _, err := w.Write(aead.Seal(slices.Clone(h.encoded), h.nonce(0), t.encodeContents(), h.associated(0))); err != nil {
		return err
	}
	for i, file := range h.Files {
		plain := encodePages(t.pages[file.Index])
		if _, err := w.Write(aead.Seal(plain[:0], h.nonce(i+1), plain, h.associated(i+1))); err != nil {
			return err
		}
	}
	return nil
}

// read opens a table. It takes each section from the first of the files in which that is sound.
func (h *header) read(key Key, files ...io.ReaderAt) (*Table, error) {
	aead, err := chacha20poly1305.NewX(key[:])
	if err != nil {
		return nil, err
	}
	offset := int64(len(h.encoded))
	next := func(section, size int) (plain []byte, failure error) {
		size += aead.Overhead()
		defer func() { offset += int64(size) }()
		for _, file := range files {
			sealed, err := readAt(file, offset, size)
			if err != nil {
				failure = errors.Join(failure, err)
				continue
			}
			plain, err := aead.Open(sealed[:0], h.nonce(section), sealed, h.associated(section))
			if err == nil {
				return plain, nil
			}
			failure = errors.Join(failure, errDamaged)
		}
		return nil, failure
	}

	t := &Table{Lock: h.Lock, Key: key, pages: map[uint64][]Page{}}
	contents, err := next(0, h.ContentsSize)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(contents, &t.Contents) != nil {
		return nil, errDamaged
	}
	for i, file := range h.Files {
		plain, err := next(i+1, file.Pages*BytesPerPage)
		if err != nil {
			return nil, err
		}
		t.pages[file.Index] = decodePages(plain)
	}
	return t, nil
}

// prove fails unless a file gives exactly the table that was written under this header.
func (h *header) prove(file io.ReaderAt, want *Table) error {
	stored, err := readHeader(file)
	if err != nil {
		return err
	}
	got, err := stored.read(want.Key, file)
	if err != nil {
		return err
	}
	if !bytes.Equal(stored.encoded, h.encoded) || got.Contents != want.Contents || !maps.EqualFunc(got.pages, want.pages, slices.Equal) {
		return errDamaged
	}
	return nil
}
