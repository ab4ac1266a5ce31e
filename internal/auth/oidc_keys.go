package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

const (
	// defaultRefresh is how long a key that its issuer has withdrawn may still verify.
	defaultRefresh = time.Minute
	// keyLifetime is how long a key verifies while its issuer cannot be asked.
	keyLifetime = 24 * time.Hour
	// Tokens that no known key verifies cause at most maxAskedFetches fetches in each askedWindow.
	maxAskedFetches = 3
	askedWindow     = 10 * time.Second
	// retryAfter spares an issuer that is down one request for each call.
	retryAfter = time.Second
)

// A signingKey is one of an issuer's keys. The identities that it verified end with it.
type signingKey struct {
	verifier *oidc.StaticKeySet
	// trustedUntil is in Unix seconds. Each fetch moves it on, or to 0 if the key is no longer published.
	trustedUntil atomic.Int64
}

func (k *signingKey) trusted(now time.Time) bool { return now.Unix() < k.trustedUntil.Load() }

// published is what an issuer published at one time.
type published struct {
	Issuer     string   `json:"issuer"`
	KeysURL    string   `json:"jwks_uri"`
	Algorithms []string `json:"id_token_signing_alg_values_supported"`
	// keys are listed by their thumbprints.
	keys map[string]*signingKey
}

// An issuer caches the keys that it publishes. It stands in for go-oidc's RemoteKeySet,
// which keeps a key until a token fails, and fetches for every token that does.
type issuer struct {
	config.OIDC
	client *http.Client
	log    *slog.Logger

	current atomic.Pointer[published] // nil until a fetch has succeeded
	failure atomic.Pointer[error]     // of the last fetch, or nil

	fetching     sync.Mutex // guards the rest
	fetchedAt    time.Time
	windowStart  time.Time
	askedFetches int
}

// keepFresh fetches after each pause, once a first token has needed the keys.
func (i *issuer) keepFresh(ctx context.Context, pause time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if i.current.Load() != nil || i.failure.Load() != nil {
			i.fetching.Lock()
			i.fetch(ctx)
			i.fetching.Unlock()
		}
	}
}

// ask returns keys that are newer than seen, if there are any or a fetch is allowed. Otherwise it returns seen.
func (i *issuer) ask(ctx context.Context, seen *published) (*published, error) {
	i.fetching.Lock()
	defer i.fetching.Unlock()
	if i.current.Load() == seen && i.allowFetch() {
		// Other calls wait for this fetch, so it outlives its own.
		i.fetch(context.WithoutCancel(ctx))
	}
	if i.failure.Load() != nil {
		return nil, fmt.Errorf("%w; the daemon's log has the cause", ErrIssuerDown)
	}
	return i.current.Load(), nil
}

func (i *issuer) allowFetch() bool {
	if i.failure.Load() != nil {
		return time.Since(i.fetchedAt) >= retryAfter
	}
	if time.Since(i.windowStart) >= askedWindow {
		i.windowStart = time.Now()
		i.askedFetches = 0
	}
	i.askedFetches++
	return i.askedFetches <= maxAskedFetches
}

func (i *issuer) fetch(ctx context.Context) {
	next, err := i.download(ctx)
	i.fetchedAt = time.Now()
	if err != nil {
		earlier := i.failure.Swap(&err)
		if earlier == nil && ctx.Err() == nil {
			i.log.Warn("an OIDC issuer does not give its keys", "issuer", i.Issuer, "error", err)
		}
		return
	}
	if last := i.current.Load(); last != nil {
		for name, key := range last.keys {
			if next.keys[name] == nil {
				key.trustedUntil.Store(0)
			} else {
				next.keys[name] = key
			}
		}
	}
	for _, key := range next.keys {
		key.trustedUntil.Store(i.fetchedAt.Add(keyLifetime).Unix())
	}
	i.current.Store(next)
	i.failure.Store(nil)
}

// A signatureCheck is the [oidc.KeySet] for one token. It keeps what go-oidc does not pass on.
type signatureCheck struct {
	*published
	signer  *signingKey
	unknown bool // the token is well formed, and no key verifies it
}

func (c *signatureCheck) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	for _, key := range c.keys {
		payload, err := key.verifier.VerifySignature(ctx, token)
		if err == nil && key.trusted(time.Now()) {
			c.signer = key
			return payload, nil
		}
	}
	c.unknown = true
	return nil, errors.New("none of the issuer's keys has signed the token")
}
