package httpport

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/server/admission"
)

// impatient cuts off a client that stops sending or reading. One timeout for the
// whole exchange would end uploads and subscriptions too.
func (p *port) impatient(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Setting a deadline fails only on a closed connection, which the next read or write reports.
		controller := http.NewResponseController(w)
		if r.ContentLength != 0 {
			_ = controller.SetReadDeadline(time.Now().Add(p.slowClient)) // for a body that its handler leaves unread
			// net/http goes on using the original, to know what is left unread.
			r = r.WithContext(r.Context())
			body := &timedBody{ReadCloser: r.Body, controller: controller, patience: p.Gate.NewPatience()}
			r.Body = body
			defer func() {
				if r.Close && !body.ended {
					closeGently(w)
				}
			}()
		}
		timed := timedResponse{w, controller, p.slowClient}
		defer timed.extendWrite()
		next.ServeHTTP(timed, r)
	})
}

// closeGently has net/http wait a moment before it closes the connection, as it does for any body that is too long.
// A close with bytes unread resets the connection, and a client that is still sending would lose its refusal.
func closeGently(w http.ResponseWriter) {
	tooLong := http.MaxBytesReader(w, io.NopCloser(strings.NewReader("x")), 0)
	_, _ = io.ReadAll(tooLong) // its failure is what tells net/http
}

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
	controller *http.ResponseController
	patience   time.Duration
}

func (w timedResponse) extendWrite() { _ = w.controller.SetWriteDeadline(time.Now().Add(w.patience)) }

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
