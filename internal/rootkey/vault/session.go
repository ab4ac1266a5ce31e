package vault

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"
	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// The bounds of the pause between two renewals. The longest also bounds how long a token that was put into the file goes unrenewed.
const (
	shortestPause = 250 * time.Millisecond
	outagePause   = 5 * time.Second
	longestPause  = 5 * time.Minute
)

// session sends requests with a token that it keeps alive. Weeks may pass between two rotations,
// and a token that the operator gave cannot be had again once it has ended.
type session struct {
	client      *api.Client
	credentials credentials

	turn   *semaphore.Weighted // guards latest; unlike a mutex, it lets a caller give up while another signs in
	latest string              // the token in use

	changed chan struct{} // tells the renewer of a new token
	stop    context.CancelFunc
	renewer sync.WaitGroup
}

func newSession(client *api.Client, credentials credentials) *session {
	ctx, stop := context.WithCancel(context.Background())
	s := &session{client: client, credentials: credentials, turn: semaphore.NewWeighted(1), changed: make(chan struct{}, 1), stop: stop}
	s.renewer.Go(func() { s.keepAlive(ctx) })
	return s
}

func (s *session) close() {
	s.stop()
	s.renewer.Wait()
	s.client.CloneConfig().HttpClient.CloseIdleConnections()
}

// send makes a request, and once more with a new token if the old one has ended. Vault did nothing for a request that it forbade.
func (s *session) send(ctx context.Context, r request) (answer, error) {
	token, err := s.token(ctx, "")
	if err != nil {
		return answer{}, err
	}
	got, forbidden := r.send(ctx, s.client, token)
	if !errors.Is(forbidden, errForbidden) {
		return got, forbidden
	}

	// A new token would not mend a policy, and a secret id may be good for only so many sign-ins.
	_, err = s.renew(ctx, token)
	if errors.Is(err, rootkey.ErrUnavailable) {
		return answer{}, err
	}
	if !errors.Is(err, errForbidden) {
		return answer{}, fmt.Errorf("%w: the token is valid, so compare its policy with deploy/vault-policy.hcl", forbidden)
	}
	next, err := s.token(ctx, token)
	if err != nil {
		return answer{}, err
	}
	if next == token {
		return answer{}, fmt.Errorf("%w: the token in %s is wrong or has ended, or lacks the policy", forbidden, s.credentials.secret.source)
	}
	return r.send(ctx, s.client, next)
}

// token returns the token to use. It signs in if it has none, or only the one that has ended.
func (s *session) token(ctx context.Context, ended string) (string, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return "", fmt.Errorf("%w: %w", rootkey.ErrUnavailable, err)
	}
	defer s.turn.Release(1)
	if s.credentials.signIn != nil && s.latest != "" && s.latest != ended {
		return s.latest, nil
	}
	token, err := s.obtain(ctx)
	if err != nil {
		return "", err
	}
	if token != s.latest {
		s.latest = token
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
	return token, nil
}

func (s *session) obtain(ctx context.Context) (string, error) {
	secret, err := s.credentials.secret.read()
	if err != nil || s.credentials.signIn == nil {
		return secret, err
	}
	signIn := s.credentials.signIn(secret)
	got, err := signIn.send(ctx, s.client, "")
	if err != nil {
		return "", err
	}
	if got.Auth.Token == "" {
		return "", fmt.Errorf("%w: %s gave no token: the role may ask for a second factor", rootkey.ErrRefused, signIn)
	}
	return got.Auth.Token, nil
}

// renew returns how long the token now has to live.
func (s *session) renew(ctx context.Context, token string) (time.Duration, error) {
	got, err := post("auth/token/renew-self", parameters{}).send(ctx, s.client, token)
	return time.Duration(got.Auth.LeaseSeconds) * time.Second, err
}

// keepAlive renews the token at half of its life, from its first use. It reports no failure:
// many tokens need no renewal, and one that ends is replaced, or reported, by the next request.
func (s *session) keepAlive(ctx context.Context) {
	var due <-chan time.Time
	pause := outagePause
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-due:
		}
		var life time.Duration
		token, err := s.token(ctx, "")
		if err == nil {
			life, err = s.renew(ctx, token)
		}
		switch {
		case err == nil && life > 0:
			pause = min(max(life/2, shortestPause), longestPause)
		case errors.Is(err, rootkey.ErrUnavailable), token == "":
			pause = min(pause, outagePause)
		default:
			pause = longestPause
		}
		due = time.After(pause)
	}
}
