package importer

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	"github.com/lacuna-ledger/lacuna/internal/importer/timetext"
)

const (
	stdinPath = "-"
	blockSize = 256 << 10
)

var (
	errChanged = errors.New("the file changed after it was checked; import a copy that nothing writes to")
	// Digests are compared within one run and never stored.
	blockSeed = maphash.MakeSeed()
)

// An input is a file or a pipe. It makes sure that the second pass sees exactly
// the bytes that the first one checked.
type input struct {
	name, path string
	stdin      io.Reader
	file       rowfile.File
	// info is set for a regular file, which can be read twice. Anything else is copied to spool.
	info  fs.FileInfo
	spool *scratch

	idPrefix string
	// fresh says that the ledger has none of its ids.
	fresh bool

	// What the first pass learnt.
	blocks []block
	size   int64
	rows   int64
	// shape is set for an input that is known by its rows.
	shape string
	// namedPrefix is set for a file whose name gives away a name in its rows. It begins the ids that would come from that.
	namedPrefix string
	exposure    error
	order       timetext.Order
}

type block struct {
	digest  uint64
	spooled extent
}

func newInput(path string, o Options, columns []string, spool *scratch) (*input, error) {
	in := &input{name: path, path: path, stdin: o.Stdin}
	if path == stdinPath {
		in.name = "standard input"
		in.path, in.info = redirectedFile(o.Stdin)
	} else {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		in.info = info
	}
	if in.info != nil && in.info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; name the files in it", path)
	}
	in.file = rowfile.File{Options: o.Reading, Name: in.path, Wanted: columns}
	regular := in.info != nil && in.info.Mode().IsRegular()
	switch {
	case o.Source != "":
		in.idPrefix = idPrefix(o.Source)
	case regular:
		in.idPrefix = idPrefix(fmt.Sprint(in.baseName(), "\x00", in.info.ModTime().UnixNano()))
	}
	if !regular {
		in.info = nil
		in.spool = spool
	}
	return in, nil
}

// baseName is the same once a file has been compressed, as its modification time is, so a log that was rotated is not new.
func (in *input) baseName() string { return rowfile.UnpackedName(filepath.Base(in.path)) }

// redirectedFile finds the file behind `< FILE`, so that it gets the same ids as FILE.
func redirectedFile(stdin io.Reader) (string, fs.FileInfo) {
	f, ok := stdin.(*os.File)
	if !ok {
		return stdinPath, nil
	}
	path, linkErr := filepath.EvalSymlinks(fmt.Sprint("/dev/fd/", f.Fd()))
	info, statErr := os.Stat(path)
	offset, seekErr := f.Seek(0, io.SeekCurrent)
	if errors.Join(linkErr, statErr, seekErr) != nil || !info.Mode().IsRegular() || offset != 0 ||
		strings.HasPrefix(path, "/dev/fd/") {
		return stdinPath, nil
	}
	return path, info
}

// unchanged reports a file that is visibly no longer the one that was checked.
func (in *input) unchanged() error {
	if in.info == nil {
		return nil
	}
	now, err := os.Stat(in.path)
	if err == nil && (now.Size() != in.info.Size() || !now.ModTime().Equal(in.info.ModTime())) {
		return errChanged
	}
	return err
}

func (in *input) firstPass(out *rowfile.Chunker) error {
	src := in.stdin
	if in.path != stdinPath {
		f, err := os.Open(in.path)
		if err != nil {
			return err
		}
		defer f.Close()
		src = f
	}
	stored := newBlockReader(func(buf []byte) ([]byte, error) {
		data, err := readBlock(src, buf)
		if err != nil {
			return nil, err
		}
		b := block{digest: maphash.Bytes(blockSeed, data)}
		if in.spool != nil {
			b.spooled, err = in.spool.put(data)
		}
		in.blocks = append(in.blocks, b)
		in.size += int64(len(data))
		return data, err
	})
	return in.file.Read(stored, out)
}

// secondPass hands on no byte of a block until the whole block is known to be the checked one.
func (in *input) secondPass(out *rowfile.Chunker) error {
	load := func(buf []byte, b block) ([]byte, error) { return in.spool.get(buf[:0], b.spooled) }
	if in.spool == nil {
		f, err := os.Open(in.path)
		if err != nil {
			return err
		}
		defer f.Close()
		checked := io.LimitReader(f, in.size)
		load = func(buf []byte, _ block) ([]byte, error) { return readBlock(checked, buf) }
	}
	blocks := in.blocks
	stored := newBlockReader(func(buf []byte) ([]byte, error) {
		if len(blocks) == 0 {
			return nil, io.EOF
		}
		data, err := load(buf, blocks[0])
		if errors.Is(err, io.EOF) || err == nil && maphash.Bytes(blockSeed, data) != blocks[0].digest {
			err = errChanged
		}
		blocks = blocks[1:]
		return data, err
	})
	return in.file.Read(stored, out)
}

func readBlock(r io.Reader, buf []byte) ([]byte, error) {
	n, err := io.ReadFull(r, buf)
	if err == io.ErrUnexpectedEOF {
		err = nil
	}
	return buf[:n], err
}

// A blockReader joins blocks into a stream, which a short block ends.
type blockReader struct {
	next      func(buf []byte) ([]byte, error)
	buf, left []byte
	err       error
}

func newBlockReader(next func(buf []byte) ([]byte, error)) *blockReader {
	return &blockReader{next: next, buf: make([]byte, blockSize)}
}

func (r *blockReader) Read(p []byte) (int, error) {
	if len(r.left) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		data, err := r.next(r.buf)
		if err != nil {
			r.err = err
			return 0, err
		}
		r.left = data
		if len(data) < blockSize {
			r.err = io.EOF
		}
	}
	n := copy(p, r.left)
	r.left = r.left[n:]
	return n, nil
}
