package witness

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	cosign "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A notary is the other side of the protocol, unless it is told to misbehave.
type notary struct {
	Witness
	seen      chain.Checkpoint
	requests  atomic.Int64
	misbehave atomic.Pointer[http.HandlerFunc]
	// limited makes it refuse a request that comes within a second of the last, as a public witness may.
	limited bool
	last    atomic.Pointer[time.Time]
}

func newNotary(t *testing.T, name string) *notary {
	secret, key, err := note.GenerateKey(rand.Reader, name)
	signer, n := must(cosign.NewSignerForCosignatureV1(must(secret, err))), new(notary)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /prefix/add-checkpoint", func(w http.ResponseWriter, r *http.Request) {
		n.requests.Add(1)
		if last := n.last.Swap(new(time.Now())); n.limited && last != nil && time.Since(*last) < time.Second {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		head, signed, _ := strings.Cut(string(must(io.ReadAll(r.Body))), "\n\n")
		if misbehave := n.misbehave.Load(); misbehave != nil {
			(*misbehave)(w, r)
			return
		}
		lines, next := strings.Split(head, "\n"), must(chain.ReadCheckpoint([]byte(signed)))
		var proof tlog.TreeProof
		for _, line := range lines[1:] {
			proof = append(proof, must(tlog.ParseHash(line)))
		}
		if lines[0] != fmt.Sprint("old ", n.seen.Size) {
			http.Error(w, fmt.Sprint(n.seen.Size), http.StatusConflict)
		} else if n.seen.Size > 0 && tlog.CheckTree(proof, int64(next.Size), next.Root, int64(n.seen.Size), n.seen.Root) != nil {
			w.WriteHeader(http.StatusUnprocessableEntity)
		} else {
			_, line, _ := bytes.Cut(must(next.Sign(signer)), []byte("\n\n"))
			n.seen = next
			_, _ = w.Write(line)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	n.Witness = must(New(server.URL+"/prefix/", must(cosign.VKeyToCosignatureV1(key))))
	return n
}

func panelOf(l *ledger.Ledger, notaries ...*notary) *Panel {
	var witnesses []Witness
	for _, n := range notaries {
		witnesses = append(witnesses, n.Witness)
	}
	p := NewPanel(l, witnesses, slog.New(slog.DiscardHandler))
	for i, n := range notaries {
		if !n.limited {
			p.seats[i].spacing = 0
		}
	}
	return p
}

func grow(t *testing.T, l *ledger.Ledger) chain.Seq {
	return ledgertest.Append(t, l, ledgertest.Fact("loan", "text"))[0]
}

// wantCosigned proves an entry, and demands the cosignatures of exactly these notaries.
func wantCosigned(t *testing.T, p *Panel, seq chain.Seq, notaries ...*notary) {
	t.Helper()
	var verifiers []note.Verifier
	for _, n := range notaries {
		verifiers = append(verifiers, n.verifier)
	}
	proved, err := must(p.Prove(t.Context(), seq)).Check([]string{p.ledger.(*ledger.Ledger).Key()}, verifiers...)
	if err != nil || len(proved.Cosignatures) != len(notaries) {
		t.Fatalf("%+v, %v; the witnesses: %+v", proved, err, p.Status())
	}
}

func TestCosigningAcrossGrowthAndRestart(t *testing.T) {
	l, a, b := ledgertest.New(t), newNotary(t, "a.example"), newNotary(t, "b.example")
	p := panelOf(l, a, b)
	for range 40 {
		wantCosigned(t, p, grow(t, l), a, b)
		wantCosigned(t, p, 1, a, b)
	}
	if asked := a.requests.Load(); asked != 40 {
		t.Errorf("%d requests for 40 checkpoints", asked)
	}
	wantCosigned(t, panelOf(l, a, b), 1, a, b)
	if s := p.Status()[1]; s.Name != "b.example" || s.Size != 41 || s.Time.IsZero() || s.Failure != "" {
		t.Errorf("%+v", s)
	}
}

func TestAWitnessIsAskedAtMostOnceASecond(t *testing.T) {
	t.Parallel()
	l, n := ledgertest.New(t), newNotary(t, "public.example")
	wantCosigned(t, panelOf(l, n), grow(t, l), n)
	n.last.Store(nil)
	n.limited = true
	p := panelOf(l, n)
	wantCosigned(t, p, grow(t, l), n) // after a restart that takes two requests

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := p.Prove(gone, grow(t, l)); err == nil {
		t.Error("a caller who has gone was served")
	}
	var callers sync.WaitGroup
	for range 25 {
		seq := grow(t, l)
		callers.Go(func() { wantCosigned(t, p, seq, n) })
	}
	callers.Wait()
}

func TestAFailingWitnessCostsOnlyItsCosignature(t *testing.T) {
	l := ledgertest.New(t)
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
	}
	for cause, misbehave := range map[string]http.HandlerFunc{
		"HTTP 500":          answer(500, ""),
		"does not know":     answer(404, ""),
		"rolled back":       answer(409, "1000"),
		"fewer requests":    answer(429, ""),
		"no size":           answer(409, "soon"),
		"another history":   answer(422, ""),
		"not a cosignature": answer(200, "— bad.example "+strings.Repeat("A", 104)),
		"HTTP 307":          http.RedirectHandler("/prefix/add-checkpoint", http.StatusTemporaryRedirect).ServeHTTP,
	} {
		good, bad := newNotary(t, "good.example"), newNotary(t, "bad.example")
		p := panelOf(l, bad, good)
		bad.misbehave.Store(&misbehave)
		wantCosigned(t, p, grow(t, l), good)
		wantCosigned(t, p, grow(t, l), good)
		if failure := p.Status()[0].Failure; !strings.Contains(failure, cause) || bad.requests.Load() != 1 {
			t.Errorf("want %q after one request, got %q after %d", cause, failure, bad.requests.Load())
		}
		bad.misbehave.Store(nil)
		p.seats[0].retryAt = time.Time{}
		wantCosigned(t, p, 1, good, bad)
	}
}

func TestAHangingWitnessHoldsUpNoAppend(t *testing.T) {
	l, n := ledgertest.New(t), newNotary(t, "slow.example")
	p, cosigned := panelOf(l, n), grow(t, l)
	wantCosigned(t, p, cosigned, n)

	reached, release, proved := make(chan struct{}), make(chan struct{}), make(chan error)
	n.misbehave.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		close(reached)
		<-release
		w.WriteHeader(http.StatusBadGateway)
	})))
	newer := grow(t, l)
	go func() {
		_, err := p.Prove(t.Context(), newer)
		proved <- err
	}()
	<-reached
	grow(t, l)
	wantCosigned(t, p, cosigned, n)
	close(release)
	must(0, <-proved)
	wantCosigned(t, p, newer)
	wantCosigned(t, p, cosigned, n)
}
