package server

import (
	"io"
	"net/http"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

// progressStep is how much a client must move within limits.slow_client.
const progressStep = 64 << 10

// patience is the time that a client has for the next step of what it sends.
// Only waiting for the client uses it up, so a slow disk is not held against it.
type patience struct {
	full, left time.Duration
	moved      int
}

func newPatience(limits config.Limits) patience {
	return patience{full: time.Duration(limits.SlowClient), left: time.Duration(limits.SlowClient)}
}

func (p *patience) waited(took time.Duration, received int) {
	p.left -= took
	p.moved += received
	if p.moved >= progressStep {
		p.left, p.moved = p.full, 0
	}
}

// impatient cuts off a client that stops sending or reading. One timeout for the
// whole exchange would end uploads and subscriptions too.
func (s *Server) impatient(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d := deadlines{http.NewResponseController(w), time.Duration(s.config.Limits.SlowClient)}
		if r.ContentLength != 0 {
			d.extendRead() // for a body that its handler leaves unread
			// net/http goes on using the original, to know what is left unread.
			r = r.WithContext(r.Context())
			r.Body = &timedBody{ReadCloser: r.Body, controller: d.controller, patience: newPatience(s.config.Limits)}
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
	patience   patience
	// Once the body has ended, net/http clears the deadline and reads on, to notice a client that leaves.
	ended bool
}

func (b *timedBody) Read(p []byte) (int, error) {
	started := time.Now()
	if !b.ended {
		_ = b.controller.SetReadDeadline(started.Add(b.patience.left))
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	b.patience.waited(time.Since(started), n)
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
