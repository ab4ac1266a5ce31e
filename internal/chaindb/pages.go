package chaindb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"

	bolt "go.etcd.io/bbolt"

	"github.com/lacuna-ledger/lacuna/chain"
)

// This is the only file that knows how bbolt lays out its pages.
//
// bbolt checksums only its meta pages, and trusts the rest. A damaged pointer that forms a loop
// overflows the stack, which no program survives, and a damaged free list has it write over entries.
// Its public calls cannot find either: Tx.Check, Bucket.Stats and Bucket.Inspect follow such loops
// themselves and read every leaf, and Tx.Page gives no pointers. So checkPages reads the few pages that point.
//
// The offsets are those of bbolt's file format 2, in the machine's byte order. checkLayout confirms them at each start.
const (
	boltMagic   = 0xed0cdaed
	boltVersion = 2

	pageHeaderSize = 16 // id (8) ‖ flags (2) ‖ count (2) ‖ overflow (4)
	branchFlag     = 0x01
	freeListFlag   = 0x10
	elementSize    = 16     // of a branch: position (4) ‖ key size (4) ‖ page (8)
	longFreeList   = 0xffff // the count is then the first element

	metaMagic    = pageHeaderSize
	metaVersion  = pageHeaderSize + 4
	metaPageSize = pageHeaderSize + 8
	metaRoot     = pageHeaderSize + 16
	metaFreeList = pageHeaderSize + 32
	metaPages    = pageHeaderSize + 40
	metaTx       = pageHeaderSize + 48
	metaSize     = pageHeaderSize + 56
)

// checkLayout compares the meta page that tx began from, as this file reads it, with what bbolt says of it.
func checkLayout(tx *bolt.Tx, meta []byte) error {
	order := binary.NativeEndian
	size := uint64(tx.DB().Info().PageSize)
	matches := order.Uint32(meta[metaMagic:]) == boltMagic &&
		order.Uint32(meta[metaVersion:]) == boltVersion &&
		uint64(order.Uint32(meta[metaPageSize:])) == size &&
		order.Uint64(meta[metaRoot:]) == uint64(tx.Cursor().Bucket().Root()) &&
		order.Uint64(meta[metaPages:])*size == uint64(tx.Size()) &&
		order.Uint64(meta[metaTx:]) == uint64(tx.ID())
	if !matches {
		return fmt.Errorf("%w: its pages are not laid out as in bbolt's format %d, the only one that this build can check",
			chain.ErrUnsupported, boltVersion)
	}
	return nil
}

// maxDepth is more levels of branches than any sound file has.
const maxDepth = 6

// branchLevels returns how many branches lie on the way from a root to a leaf.
func branchLevels(file io.ReaderAt, root uint64) (int, error) {
	start := make([]byte, pageHeaderSize+elementSize)
	for level, page := 0, root; level <= maxDepth; level++ {
		if _, err := file.ReadAt(start, int64(page*pageSize)); err != nil {
			return 0, err
		}
		if flags, _, _ := pageHeader(start); flags != branchFlag {
			return level, nil
		}
		page = binary.NativeEndian.Uint64(start[pageHeaderSize+8:])
	}
	return 0, fmt.Errorf("%w: its pointers form a loop", ErrDamaged)
}

// A subtree is a page, under which lie the keys from first up to end.
type subtree struct{ page, first, end uint64 }

func (s subtree) has(key uint64) bool { return s.first <= key && key < s.end }

// child returns the subtree of s that has a key. branch is the page of s. It panics if that is damaged.
func (s subtree) child(branch []byte, key uint64) subtree {
	element := func(i int) []byte { return branch[pageHeaderSize+i*elementSize:] }
	keyOf := func(i int) uint64 {
		position := binary.NativeEndian.Uint32(element(i))
		return binary.BigEndian.Uint64(element(i)[position:])
	}
	_, count, _ := pageHeader(branch)
	i := sort.Search(int(count)-1, func(i int) bool { return keyOf(i+1) > key })
	child := subtree{page: binary.NativeEndian.Uint64(element(i)[8:]), first: keyOf(i), end: s.end}
	if i+1 < int(count) {
		child.end = keyOf(i + 1)
	}
	return child
}

var errFreeList = fmt.Errorf("%w: its list of free pages is wrong; `lacuna reindex` rebuilds the file", ErrDamaged)

type pageCheck struct {
	file      io.ReaderAt
	pageSize  uint64
	pages     uint64
	used      []bool
	free      map[uint64]bool
	leafDepth int
	freeErr   error
}

// checkPages returns what would stop reading, or else, unless readOnly is set, what would stop writing.
func checkPages(db *bolt.DB, readOnly bool) error {
	file, err := os.Open(db.Path())
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	c := pageCheck{file: file, pageSize: uint64(db.Info().PageSize), free: map[uint64]bool{}}
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("%w: it is cut short", ErrDamaged)
		}
		c.pages = uint64(tx.Size()) / c.pageSize
		c.used = make([]bool, c.pages)
		meta, err := c.read(uint64(tx.ID())%2, metaSize)
		if err != nil {
			return err
		}
		if err := checkLayout(tx, meta); err != nil {
			return err
		}
		c.freeErr = c.readFreeList(binary.NativeEndian.Uint64(meta[metaFreeList:]))
		if err := c.tree(uint64(tx.Cursor().Bucket().Root())); err != nil {
			return err
		}
		for _, name := range [][]byte{entriesBucket, nodesBucket, metaBucket} {
			if b := tx.Bucket(name); b != nil && b.Root() != 0 { // a small bucket has no page of its own
				if err := c.tree(uint64(b.Root())); err != nil {
					return fmt.Errorf("%w, among its %s", err, name)
				}
			}
		}
		if readOnly {
			return nil
		}
		return c.freeErr
	})
}

func (c *pageCheck) read(page, size uint64) ([]byte, error) {
	if page >= c.pages || size > (c.pages-page)*c.pageSize {
		return nil, fmt.Errorf("%w: page %d runs past its end", ErrDamaged, page)
	}
	b := make([]byte, size)
	_, err := c.file.ReadAt(b, int64(page*c.pageSize))
	return b, err
}

func pageHeader(b []byte) (flags, count, overflow uint64) {
	order := binary.NativeEndian
	return uint64(order.Uint16(b[8:])), uint64(order.Uint16(b[10:])), uint64(order.Uint32(b[12:]))
}

func (c *pageCheck) readFreeList(page uint64) error {
	b, err := c.read(page, pageHeaderSize+8)
	if err != nil {
		return errors.Join(errFreeList, err)
	}
	flags, count, overflow := pageHeader(b)
	start := uint64(pageHeaderSize)
	if count == longFreeList {
		count = binary.NativeEndian.Uint64(b[start:])
		start += 8
	}
	if flags != freeListFlag || count > c.pages || binary.NativeEndian.Uint64(b) != page || overflow > (start+8*count)/c.pageSize+1 {
		return errFreeList
	}
	b, err = c.read(page, start+8*count)
	if err != nil {
		return errors.Join(errFreeList, err)
	}
	for own := range overflow + 1 { // the list's own pages are freed by the next commit
		c.free[page+own] = true
	}
	for b = b[start:]; len(b) > 0; b = b[8:] {
		free := binary.NativeEndian.Uint64(b)
		if free < 2 || free >= c.pages || c.free[free] {
			return errFreeList
		}
		c.free[free] = true
	}
	return nil
}

func (c *pageCheck) tree(root uint64) error {
	c.leafDepth = -1
	return c.descend(root, 0)
}

// descend reads no leaf but the first, since all lie at the same depth.
func (c *pageCheck) descend(page uint64, depth int) error {
	if page < 2 || page >= c.pages || c.used[page] {
		return fmt.Errorf("%w: a pointer to page %d is wrong", ErrDamaged, page)
	}
	c.used[page] = true
	if c.free[page] {
		c.freeErr = errFreeList
	} else if depth == c.leafDepth {
		return nil
	}
	header, err := c.read(page, pageHeaderSize)
	if err != nil {
		return err
	}
	flags, count, _ := pageHeader(header)
	if flags != branchFlag {
		if c.leafDepth < 0 {
			c.leafDepth = depth
		}
		return nil
	}
	b, err := c.read(page, pageHeaderSize+count*elementSize)
	if err != nil {
		return err
	}
	for b = b[pageHeaderSize:]; len(b) > 0; b = b[elementSize:] {
		if err := c.descend(binary.NativeEndian.Uint64(b[8:]), depth+1); err != nil {
			return err
		}
	}
	return nil
}
