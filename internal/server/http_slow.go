package server

import (
	"io"
	"net/http"
	"time"
)

// progressStep is how much an HTTP client must move within limits.slow_client.
const progressStep = 64 << 10

// impatient cuts off a client that stops sending or reading. One timeout for the
// whole exchange would end uploads and subscriptions too.
func (s *Server) impatient(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d := deadlines{http.NewResponseController(w), time.Duration(s.config.Limits.SlowClient)}
		if r.ContentLength != 0 {
			d.extendRead()
			// net/http goes on using the original, to know what is left unread.
			r = r.WithContext(r.Context())
			r.Body = &timedBody{ReadCloser: r.Body, deadlines: d}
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

// net/http clears the deadline once the body has ended.
type timedBody struct {
	io.ReadCloser
	deadlines
	moved int
}

func (b *timedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.moved += n; b.moved >= progressStep && err == nil {
		b.moved = 0
		b.extendRead()
	}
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
