package terminal

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/text/transform"
)

// longWork is the size from which a transfer shows its progress.
const longWork = 16 << 20

// Open opens a file, or for "-" standard input, to be sent to the daemon.
func (t *Terminal) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	if path == "-" {
		if isTerminal(t.Stdin) {
			t.Noticef("Reading from the terminal; end with Ctrl-D.")
		}
		return interruptible(ctx, t.Stdin), nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder", path)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	if info.Size() < longWork {
		return f, nil
	}
	return &watchedFile{f, t.ByteProgress(path, info.Size()).bar}, nil
}

// interruptible ends a read when ctx does, though r may wait for ever.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, r)
		// An interrupt also ends whoever fed the pipe, and what they sent is then not whole.
		writer.CloseWithError(cmp.Or(err, ctx.Err()))
	}()
	return reader
}

// A watchedFile shows how far it has been read. It can seek, so its upload can be retried.
type watchedFile struct {
	file *os.File
	bar  *progressbar.ProgressBar
}

func (w *watchedFile) Read(p []byte) (int, error) {
	n, err := w.file.Read(p)
	_ = w.bar.Add(n)
	return n, err
}

func (w *watchedFile) Seek(offset int64, whence int) (int64, error) {
	w.bar.Reset()
	return w.file.Seek(offset, whence)
}

func (w *watchedFile) Close() error {
	_ = w.bar.Close()
	return w.file.Close()
}

// WriteContent gives a file or a pipe the exact bytes, and a terminal text that
// cannot steer it. A size of -1 is unknown.
func (t *Terminal) WriteContent(size int64, write func(io.Writer) error) error {
	if t.onScreen {
		w := transform.NewWriter(t.Stdout, safeText{})
		return cmp.Or(write(w), w.Close())
	}
	if size >= 0 && size < longWork {
		return write(t.Stdout)
	}
	bar := t.ByteProgress("download", size)
	defer bar.Close()
	return write(io.MultiWriter(t.Stdout, bar.bar))
}

// WriteParts writes a file that the daemon sends in parts.
func WriteParts[Part interface{ GetData() []byte }](out *Terminal, parts iter.Seq2[Part, error]) error {
	for part, err := range parts {
		if err != nil {
			return err
		}
		_, _ = out.Stdout.Write(part.GetData())
	}
	return nil
}
