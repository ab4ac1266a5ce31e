package rowfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxWindow bounds the memory that a zstd file can ask for. The zstd program has the same limit.
const maxWindow = 128 << 20

var (
	errNotUTF8     = errors.New("the text is not UTF-8; save the file as UTF-8, or convert it with iconv")
	errBrokenUTF16 = errors.New("the UTF-16 text holds half of a surrogate pair, or the U+FFFD that stands for one; " +
		"correct the row, or save the file as UTF-8")
)

// UnpackedName returns a file's name as it was before gzip or zstd added to it.
func UnpackedName(name string) string {
	switch extension := filepath.Ext(name); strings.ToLower(extension) {
	case ".gz", ".gzip", ".zst", ".zstd":
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// A source counts the bytes of a file as it is stored, and keeps their own error apart from those of unpacking.
type source struct {
	r        io.Reader
	consumed *int64
	failure  error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	*s.consumed += int64(n)
	if ignoreEOF(err) != nil {
		s.failure = err
	}
	return n, err
}

// A text is a file unpacked and in UTF-8. It keeps its failure, which parsers would reword.
type text struct {
	r       io.Reader
	source  *source
	failure error
}

func openText(stored io.Reader, out *Chunker) (*text, error) {
	t := &text{source: &source{r: stored, consumed: &out.consumed}}
	unpacked, err := unpack(bufio.NewReader(t.source))
	if err != nil {
		return nil, t.explain(err)
	}
	marked := bufio.NewReader(unpacked)
	mark, err := marked.Peek(2)
	if ignoreEOF(err) != nil {
		return nil, t.explain(err)
	}
	out.fromUTF16 = string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"
	t.r = transform.NewReader(marked, unicode.BOMOverride(transform.Nop))
	return t, nil
}

func unpack(r *bufio.Reader) (io.Reader, error) {
	magic, err := r.Peek(4)
	switch {
	case ignoreEOF(err) != nil:
		return nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case string(magic) == "\x28\xb5\x2f\xfd", string(magic) == "\x50\x2a\x4d\x18": // pzstd begins with a frame to skip
		// With a concurrency of 1 it starts no goroutine, and so needs no closing.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	}
	return r, nil
}

func (t *text) Read(p []byte) (int, error) {
	if t.failure != nil {
		return 0, t.failure
	}
	n, err := t.r.Read(p)
	if ignoreEOF(err) != nil {
		t.failure = t.explain(err)
		err = t.failure
	}
	return n, err
}

func (t *text) explain(err error) error {
	switch {
	case t.source.failure != nil:
		return t.source.failure
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the file needs a window of more than %d MiB; pipe it through `zstd -dc --long=31`", maxWindow>>20)
	}
	return errors.New("the compressed file is damaged or cut short: " + err.Error())
}

// otherKinds are files that would otherwise be refused as bad CSV.
var otherKinds = []struct {
	offset      int
	magic, what string
}{
	{0, "PK\x03\x04", "a workbook or a zip file; save it as CSV, or unpack it"},
	{257, "ustar\x0000", "a tar archive; unpack it, and name the files in it"},
	{257, "ustar  \x00", "a tar archive; unpack it, and name the files in it"},
	{0, "\x1f\x8b", "compressed twice; pipe it through zcat"},
	{4, "1AY&SY", "a bzip2 file; pipe it through bzcat"},
	{0, "\xfd7zXZ\x00", "an xz file; pipe it through xzcat"},
	{0, "\x04\x22\x4d\x18", "an lz4 file; pipe it through lz4cat"},
	{0, "PAR1\x15", "a Parquet file; export it as JSON Lines or CSV"},
}

func refuseOtherKinds(head []byte) error {
	for _, kind := range otherKinds {
		if bytes.HasPrefix(head[min(kind.offset, len(head)):], []byte(kind.magic)) {
			return errors.New("this is " + kind.what)
		}
	}
	return nil
}
