package rowfile

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"
)

// A chunk ends at whichever of these it reaches first. As a batch it then mostly fits in 1 MiB.
const (
	ChunkRows  = 2000
	chunkBytes = 832 << 10
)

// A Row is what becomes one fact.
type Row struct {
	Line  int
	Data  []byte   // a JSON object: the payload
	Cells []string // CSV only
}

// A Chunk is a run of rows.
type Chunk struct {
	Header   *Header // nil for JSON
	Rows     []Row
	Consumed int64 // bytes of input, as it is stored
	data     []byte
}

func newChunk() *Chunk { return &Chunk{data: make([]byte, 0, chunkBytes+headSize)} }

// IsLarge reports whether the chunk takes much more memory than most.
func (c *Chunk) IsLarge() bool { return cap(c.data) > 2*chunkBytes }

// A Chunker gathers rows on the reading goroutine.
type Chunker struct {
	ctx      context.Context
	full     chan *Chunk
	current  *Chunk
	header   *Header
	consumed int64
	// sinceRow counts the bytes read since the last row, which a parser has to hold.
	sinceRow int
	// fromUTF16 says that a decoder has put U+FFFD in place of whatever it could not read.
	fromUTF16 bool
}

// add copies data.
func (k *Chunker) add(line int, data []byte, cells []string) error {
	if len(data) > MaxRowSize {
		return AtLine(line, errRowTooLarge)
	}
	if k.fromUTF16 && bytes.ContainsRune(data, utf8.RuneError) {
		return AtLine(line, errBrokenUTF16)
	}
	k.sinceRow = 0
	c := k.current
	start := len(c.data)
	c.data = append(c.data, data...)
	c.Rows = append(c.Rows, Row{Line: line, Data: slices.Clip(c.data[start:]), Cells: cells})
	if len(c.Rows) < ChunkRows && len(c.data) < chunkBytes {
		return nil
	}
	return k.handOn()
}

func (k *Chunker) handOn() error {
	c := k.current
	c.Header = k.header
	c.Consumed = k.consumed
	k.current = newChunk()
	k.consumed = 0
	select {
	case k.full <- c:
		return nil
	case <-k.ctx.Done():
		return k.ctx.Err()
	}
}

// Scan runs read beside handle. The rows before a malformed one are still
// handled, so the problem reported is the first in the file.
func Scan(ctx context.Context, read func(*Chunker) error, handle func(*Chunk) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out := &Chunker{ctx: ctx, full: make(chan *Chunk, 1), current: newChunk()}
	var readErr error
	// Nobody waits for this goroutine after a failure, since it may be blocked on a pipe.
	go func() {
		defer close(out.full)
		readErr = read(out)
		readErr = cmp.Or(readErr, out.handOn())
	}()
	for {
		select {
		case c, ok := <-out.full:
			if !ok {
				return readErr
			}
			if err := handle(c); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AtLine says on which line of the input a problem is.
func AtLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// Linef is AtLine with a format.
func Linef(line int, format string, args ...any) error {
	return AtLine(line, fmt.Errorf(format, args...))
}
