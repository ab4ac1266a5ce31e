// Package witness has a ledger's checkpoints cosigned, by the C2SP tlog-witness
// protocol. It only reads the ledger, so no witness can hold up an append.
package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
)

const (
	maxAnswer = 64 << 10
	// patience is the longest that a request waits for a witness.
	patience = 3 * time.Second
)

// Witness is one service that cosigns.
type Witness struct {
	endpoint string
	verifier note.Verifier
}

// New returns the witness that has a key, and serves add-checkpoint under a URL.
func New(prefix, key string) (Witness, error) {
	u, err := url.Parse(prefix)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Witness{}, errors.New("url: must begin with https:// or http:// and a host")
	}
	verifier, err := chain.ParseWitness(key)
	if err != nil {
		return Witness{}, fmt.Errorf("key: %w", err)
	}
	return Witness{u.JoinPath("add-checkpoint").String(), verifier}, nil
}

// The daemon talks to the configured URL and no other.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// A session is one ledger's requests to one witness, which are made one at a time.
type session struct {
	Witness
	// known is the size that the witness is thought to have seen last.
	known chain.Seq
	// spacing is the least time from the end of one request to the start of the next, which may come at nextAt.
	spacing time.Duration
	nextAt  time.Time
}

// awaitSpacing waits until the witness may be asked again.
func (s *session) awaitSpacing(ctx context.Context) error {
	select {
	case <-time.After(time.Until(s.nextAt)):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// cosign returns the witness's signature for a checkpoint.
func (s *session) cosign(ctx context.Context, hashes tlog.HashReader, signed []byte, size chain.Seq) (none note.Signature, _ error) {
	status, answer, err := s.post(ctx, hashes, signed, size)
	if err == nil && status == http.StatusConflict {
		seen, parseErr := strconv.ParseUint(strings.TrimSpace(string(answer)), 10, 64)
		if parseErr != nil {
			return none, errors.New("it reports a conflict, and no size")
		} else if chain.Seq(seen) > size {
			return none, fmt.Errorf("it has seen %d entries, and the ledger has %d: the ledger was rolled back", seen, size)
		}
		s.known = chain.Seq(seen)
		status, answer, err = s.post(ctx, hashes, signed, size)
	}
	if err != nil {
		return none, err
	}
	switch status {
	case http.StatusOK:
		s.known = size
		return s.pick(signed, answer)
	case http.StatusNotFound, http.StatusForbidden:
		return none, fmt.Errorf("it does not know this ledger (HTTP %d); give its operator the key from `lacuna status`", status)
	case http.StatusConflict, http.StatusUnprocessableEntity:
		return none, fmt.Errorf("it has seen another history of this ledger (HTTP %d)", status)
	case http.StatusTooManyRequests:
		return none, fmt.Errorf("it allows fewer requests than one a second (HTTP %d)", status)
	}
	return none, fmt.Errorf("it answered HTTP %d", status)
}

func (s *session) post(ctx context.Context, hashes tlog.HashReader, signed []byte, size chain.Seq) (status int, answer []byte, _ error) {
	if err := s.awaitSpacing(ctx); err != nil {
		return 0, nil, err
	}
	defer func() { s.nextAt = time.Now().Add(s.spacing) }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body := fmt.Appendf(nil, "old %d\n", s.known)
	if s.known > 0 {
		proof, err := tlog.ProveTree(int64(size), int64(s.known), hashes)
		if err != nil {
			return 0, nil, err
		}
		for _, hash := range proof {
			body = fmt.Appendf(body, "%s\n", hash)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint, bytes.NewReader(fmt.Appendf(body, "\n%s", signed)))
	if err != nil {
		return 0, nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	return resp.StatusCode, answer, err
}

// pick returns the signature in an answer that the witness's key verifies.
func (w Witness) pick(signed, answer []byte) (note.Signature, error) {
	opened, err := note.Open(append(bytes.Clone(signed), answer...), note.VerifierList(w.verifier))
	if err != nil {
		return note.Signature{}, errors.New("its answer is not a cosignature by the configured key")
	}
	if chain.CosignedAt(opened.Sigs[0]).IsZero() {
		return note.Signature{}, errors.New("its cosignature attests no time")
	}
	return opened.Sigs[0], nil
}
