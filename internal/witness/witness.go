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

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
)

const maxAnswer = 64 << 10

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

// cosign returns the witness's signature for a checkpoint. known is the size
// that the witness is thought to have seen last, and is kept up to date.
func (w Witness) cosign(ctx context.Context, hashes tlog.HashReader, signed []byte, size chain.Seq, known *chain.Seq) (none note.Signature, _ error) {
	status, answer, err := w.post(ctx, hashes, signed, *known, size)
	if err == nil && status == http.StatusConflict {
		seen, parseErr := strconv.ParseUint(strings.TrimSpace(string(answer)), 10, 64)
		if parseErr != nil {
			return none, errors.New("it reports a conflict, and no size")
		} else if chain.Seq(seen) > size {
			return none, fmt.Errorf("it has seen %d entries, and the ledger has %d: the ledger was rolled back", seen, size)
		}
		*known = chain.Seq(seen)
		status, answer, err = w.post(ctx, hashes, signed, *known, size)
	}
	if err != nil {
		return none, err
	}
	switch status {
	case http.StatusOK:
		*known = size
		return w.pick(signed, answer)
	case http.StatusNotFound, http.StatusForbidden:
		return none, fmt.Errorf("it does not know this ledger (HTTP %d); give its operator the key from `lacuna status`", status)
	case http.StatusConflict, http.StatusUnprocessableEntity:
		return none, fmt.Errorf("it has seen another history of this ledger (HTTP %d)", status)
	}
	return none, fmt.Errorf("it answered HTTP %d", status)
}

func (w Witness) post(ctx context.Context, hashes tlog.HashReader, signed []byte, old, size chain.Seq) (status int, answer []byte, _ error) {
	body := fmt.Appendf(nil, "old %d\n", old)
	if old > 0 {
		proof, err := tlog.ProveTree(int64(size), int64(old), hashes)
		if err != nil {
			return 0, nil, err
		}
		for _, hash := range proof {
			body = fmt.Appendf(body, "%s\n", hash)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.endpoint, bytes.NewReader(fmt.Appendf(body, "\n%s", signed)))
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
	return opened.Sigs[0], nil
}
