package web

import (
	"io"
	"iter"
	"mime"
	"net/http"
)

// A File arrives in chunks, and is whole only if none comes with an error.
type File = iter.Seq2[[]byte, error]

// Whole returns a file of one chunk.
func Whole(data []byte, err error) File {
	return func(yield func([]byte, error) bool) { yield(data, err) }
}

// Chunks returns the file that a call streams.
func Chunks[T interface{ GetData() []byte }](messages iter.Seq2[T, error]) File {
	return func(yield func([]byte, error) bool) {
		for message, err := range messages {
			if !yield(message.GetData(), err) {
				return
			}
		}
	}
}

// Gather reads a file into memory. It stops once it has more than limit bytes.
func Gather(f File, limit int) (data []byte, _ error) {
	for chunk, err := range f {
		if err != nil {
			return nil, err
		}
		data = append(data, chunk...)
		if len(data) > limit {
			break
		}
	}
	return data, nil
}

// Copy writes a file out.
func Copy(w io.Writer, f File) error {
	for chunk, err := range f {
		if err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// Send offers a file to be saved, never to be shown.
func (r *Request) Send(name string, f File) error {
	return r.SendAs(func([]byte) string { return name }, func(w io.Writer) error { return Copy(w, f) })
}

// SendAs is Send for a file that write makes, and that is named by its first bytes.
func (r *Request) SendAs(name func(start []byte) string, write func(io.Writer) error) error {
	d := &download{writer: r.Writer, name: name}
	err := write(d)
	if err != nil && d.started {
		panic(http.ErrAbortHandler) // the only way left to tell the browser that the file is not whole
	}
	if err == nil && !d.started {
		d.start(nil)
	}
	return err
}

// A download sends its headers with its first bytes, so that a failure before those can still be a page.
type download struct {
	writer  http.ResponseWriter
	name    func(start []byte) string
	started bool
}

func (d *download) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	if !d.started {
		d.start(data)
	}
	return d.writer.Write(data)
}

func (d *download) start(data []byte) {
	h := d.writer.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name(data)}))
	d.started = true
}
