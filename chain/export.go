package chain

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
)

const (
	exportFamily = "lacuna-export/"
	exportHeader = exportFamily + "1\n"
	// exportChunk is read at a time. It holds the largest entry several times over.
	exportChunk = 256 << 10
)

// ErrNotExport reports a file that does not begin as an export of a chain does.
var ErrNotExport = errors.New("not an export of a Lacuna chain")

// AppendBundled appends entries as a C2SP entry bundle holds them, each after its length.
func AppendBundled(b []byte, entries ...[]byte) []byte {
	for _, encoded := range entries {
		b = append(binary.BigEndian.AppendUint16(b, uint16(len(encoded))), encoded...)
	}
	return b
}

// WriteExport writes a source's checkpoint and entries to one file.
func WriteExport(ctx context.Context, w io.Writer, source Source, progress func(Seq)) error {
	b := AppendBundled([]byte(exportHeader), source.Checkpoint())
	var size Seq
	for entries, err := range source.Entries(ctx, 0) {
		if err != nil {
			return err
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
		b = AppendBundled(b[:0], entries...)
		size += Seq(len(entries))
		progress(size)
	}
	_, err := w.Write(b)
	return err
}

// Export is a file from [WriteExport], as a [Source].
type Export struct {
	file   io.ReaderAt
	signed []byte
	start  int64
}

// OpenExport reads the beginning of an export.
func OpenExport(file io.ReaderAt) (*Export, error) {
	head, err := readChunk(file, 0)
	if err != nil {
		return nil, err
	}
	rest, ok := bytes.CutPrefix(head, []byte(exportHeader))
	if !ok && bytes.HasPrefix(head, []byte(exportFamily)) {
		return nil, fmt.Errorf("%w: this build reads exports of format 1", ErrUnsupported)
	} else if !ok {
		return nil, ErrNotExport
	}
	// A checkpoint that is cut short is empty, which the verifier reports.
	signed, after, ok := cutBundled(rest)
	if !ok {
		after = nil
	}
	return &Export{file, signed, int64(len(head) - len(after))}, nil
}

func readChunk(file io.ReaderAt, offset int64) ([]byte, error) {
	chunk := make([]byte, exportChunk)
	n, err := file.ReadAt(chunk, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return chunk[:n], err
}

func cutBundled(b []byte) (entry, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, b, false
	}
	end := 2 + int(binary.BigEndian.Uint16(b))
	if end > len(b) {
		return nil, b, false
	}
	return b[2:end:end], b[end:], true
}

// Checkpoint implements [Source].
func (x *Export) Checkpoint() []byte { return x.signed }

// Entries implements [Source]. An entry that is cut short comes as an empty one.
func (x *Export) Entries(ctx context.Context, from Seq) iter.Seq2[[][]byte, error] {
	const most = 1024 // bounds a batch of tiny entries
	return func(yield func([][]byte, error) bool) {
		offset := x.start
		skip := from
		for {
			chunk, err := readChunk(x.file, offset)
			err = errors.Join(err, ctx.Err())
			if err != nil {
				yield(nil, err)
				return
			}
			entries := make([][]byte, 0, most)
			entry, rest, ok := cutBundled(chunk)
			if !ok {
				if len(chunk) > 0 {
					yield([][]byte{nil}, nil)
				}
				return
			}
			for ; ok; entry, rest, ok = cutBundled(rest) {
				offset += 2 + int64(len(entry))
				if skip > 0 {
					skip--
					continue
				}
				entries = append(entries, entry)
				if len(entries) == most {
					if !yield(entries, nil) {
						return
					}
					entries = make([][]byte, 0, most)
				}
			}
			if !yield(entries, nil) {
				return
			}
		}
	}
}

// Shreddings implements [Source], by a pass over the whole file.
func (x *Export) Shreddings(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var e Entry
		for entries, err := range x.Entries(ctx, 0) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, encoded := range entries {
				if e.DecodeAliased(encoded) == nil && e.IsShredding() && !yield(encoded, nil) {
					return
				}
			}
		}
	}
}
