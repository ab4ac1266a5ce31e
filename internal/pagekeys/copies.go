package pagekeys

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// ErrNoTable reports a folder in which both copies are known to be absent.
var ErrNoTable = errors.New("there is no table of page keys")

var copyNames = []string{"table.0", "table.1"}

// Copies are the two files of a keys folder that each hold the whole table, since all is lost with it.
// One caller at a time may use them.
type Copies struct {
	Disk durable.Disk
	Dir  string

	generation uint64 // the highest that either file may have
}

// Store replaces both copies, durably, and proves each by reading it back. It leaves the second alone unless the first is sound.
// After a failure, either copy may be the new table or an earlier one.
func (c *Copies) Store(t *Table) error {
	c.generation++
	h := newHeader(t, c.generation)
	for _, name := range copyNames {
		path := filepath.Join(c.Dir, name)
		err := c.Disk.Replace(path, func(f *durable.File) error {
			if err := h.write(io.NewOffsetWriter(f, 0), t); err != nil {
				return err
			}
			return h.prove(f, t)
		})
		if err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	return nil
}

// A found copy is one that is open. Its header is nil if that does not read.
type found struct {
	file   *os.File
	header *header
}

// open returns the copies that exist, the newest first, and what is wrong with any.
func (c *Copies) open() (copies []found, problems []error) {
	for _, name := range copyNames {
		file, err := os.Open(filepath.Join(c.Dir, name))
		if err != nil {
			problems = append(problems, err)
			continue
		}
		h, err := readHeader(file)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", file.Name(), err))
		}
		copies = append(copies, found{file, h})
	}
	slices.SortStableFunc(copies, func(a, b found) int { return cmp.Compare(b.generation(), a.generation()) })
	return copies, problems
}

func (f found) generation() uint64 {
	if f.header == nil {
		return 0
	}
	return f.header.Generation
}

func closeAll(copies []found) {
	for _, one := range copies {
		_ = one.file.Close() // it was only read
	}
}

// Load returns the newest table that is sound, and writes nothing. An error of unlock ends it: an older table
// stands in only for one that is damaged, never for one whose root is away.
func (c *Copies) Load(unlock func(Lock) (Key, error)) (*Table, error) {
	copies, problems := c.open()
	defer closeAll(copies)
	problem := errors.Join(problems...)
	if len(copies) == 0 && !slices.ContainsFunc(problems, func(err error) bool { return !errors.Is(err, fs.ErrNotExist) }) {
		return nil, ErrNoTable
	}
	if errors.Is(problem, chain.ErrUnsupported) {
		return nil, problem
	}
	var files []io.ReaderAt
	for _, one := range copies {
		files = append(files, one.file)
		c.generation = max(c.generation, one.generation())
	}
	for _, one := range copies {
		if one.header == nil {
			continue
		}
		key, err := unlock(one.header.Lock)
		if err != nil {
			return nil, err
		}
		t, err := one.header.read(key, files...)
		if err == nil {
			return t, nil
		}
		problem = errors.Join(problem, fmt.Errorf("%s: %w", one.file.Name(), err))
	}
	return nil, fmt.Errorf("neither copy of the table of page keys opens: %w", problem)
}

// Check reads both copies. It reports whether they are the same writing, which after a crash they need not be,
// and fails if one is missing, or is damaged. A copy under another key than the table's is only checked as far as its header.
func (c *Copies) Check(t *Table) (same bool, _ error) {
	copies, problems := c.open()
	defer closeAll(copies)
	same = len(problems) == 0 && bytes.Equal(copies[0].header.encoded, copies[1].header.encoded)
	for _, one := range copies {
		if one.header == nil {
			continue
		}
		if !bytes.Equal(one.header.Wrapped.Sealed, t.Wrapped.Sealed) {
			same = false
			continue
		}
		if _, err := one.header.read(t.Key, one.file); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", one.file.Name(), err))
		}
	}
	return same && len(problems) == 0, errors.Join(problems...)
}
