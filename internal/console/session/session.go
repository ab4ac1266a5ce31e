// Package session keeps what the console knows of a signed-in browser: its credential, what it has
// searched for, and how its last forms ended. All of it is in the memory of one daemon, and none on a disk.
package session

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
)

const (
	linkLife    = 5 * time.Minute
	sessionIdle = 30 * time.Minute
	sessionLife = 12 * time.Hour
)

// A Credential is what every call of a session is made with.
type Credential struct {
	Token, Tenant string
	// Renew, if set, returns the token to use now, which replaces Token.
	Renew func(context.Context) string
}

// Attach returns a context whose calls carry the credential.
func (c Credential) Attach(ctx context.Context) context.Context {
	token := c.Token
	if c.Renew != nil {
		token = c.Renew(ctx)
	}
	return metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", "Bearer "+token))
}

// A Session is safe for concurrent use.
type Session struct {
	Credential
	// FormKey is in every form, where a page of another origin cannot read it.
	FormKey string

	mu       sync.Mutex
	targets  []Target
	outcomes []*Outcome
}

// Store has the sessions and sign-in links of a daemon.
type Store struct {
	now      func() time.Time
	links    *vault[*link]
	sessions *vault[*Session]
}

// NewStore returns an empty store.
func NewStore(now func() time.Time) *Store {
	return &Store{now: now, links: newVault[*link](linkLife, linkLife), sessions: newVault[*Session](sessionIdle, sessionLife)}
}

// Begin returns the secret id of a new session. Owner stands for the person, whose oldest session may give way.
func (s *Store) Begin(who Credential, owner string) (id string, _ error) {
	return s.sessions.put(digestOf(owner), &Session{Credential: who, FormKey: rand.Text()}, s.now())
}

// Get returns a session that has not ended, and counts that as a use.
func (s *Store) Get(id string) (*Session, bool) { return s.sessions.get(id, s.now()) }

// End ends a session, if there is one.
func (s *Store) End(id string) { s.sessions.take(id, s.now()) }

// Sweep drops expired sessions and links, with the tokens and names that they hold, until ctx ends.
func (s *Store) Sweep(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
			s.links.sweep(s.now())
			s.sessions.sweep(s.now())
		}
	}
}
