package httpport

import (
	"io"
	"net/http"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/server/admission"
)

// impatient cuts off a client that stops sending or reading. One timeout for the
// whole exchange would end uploads and subscriptions too.
func (p *port) impatient(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d := deadlines{http.NewResponseController(w), p.slowClient}
		if r.ContentLength != 0 {
			d.extendRead() // for a body that its handler leaves unread
			// net/http goes on using the original, to know what is left unread.
			r = r.WithContext(r.Context())
			r.Body = &timedBody{ReadCloser: r.Body, controller: d.controller, patience: p.Gate.NewPatience()}
		}
		defer d.extendWrite()
		next.ServeHTTP(timedResponse{w, d}, r)
	})
}

// Setting a deadline fails only on a closed connection, which the next read or write reports.
type deadlines struct {
	controller *http.ResponseController
	patience   time.Duration
}

func (d deadlines) extendRead()  { _ = d.controller.SetReadDeadline(time.Now().Add(d.patience)) }
func (d deadlines) extendWrite() { _ = d.controller.SetWriteDeadline(time.Now().Add(d.patience)) }

type timedBody struct {
	io.ReadCloser
	controller *http.ResponseController
	patience   admission.Patience
	// Once the body has ended, net/http clears the deadline and reads on, to notice a client that leaves.
	ended bool
}

func (b *timedBody) Read(p []byte) (int, error) {
	started := time.Now()
	if !b.ended {
		_ = b.controller.SetReadDeadline(started.Add(b.patience.Left))
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	b.patience.Waited(time.Since(started), n)
	return n, err
}

type timedResponse struct {
	http.ResponseWriter
	deadlines
}

// WriteHeader adds what HTTP asks of a refusal, also to those that the gateway writes.
func (w timedResponse) WriteHeader(code int) {
	switch code {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.ResponseWriter.WriteHeader(code)
}

func (w timedResponse) Write(p []byte) (int, error) {
	w.extendWrite()
	return w.ResponseWriter.Write(p)
}

func (w timedResponse) Flush() {
	w.extendWrite()
	_ = w.controller.Flush() // the next write fails likewise
}

func (w timedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }
