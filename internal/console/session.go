package console

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
)

const (
	linkLife    = 5 * time.Minute
	sessionIdle = 30 * time.Minute
	sessionLife = 12 * time.Hour
	// maxTargets is how many searches and plans a session can go back to.
	maxTargets = 32
)

// A credential is what every call of a session is made with.
type credential struct{ token, tenant string }

func (c credential) attach(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", "Bearer "+c.token))
}

type session struct {
	credential
	// FormKey is in every form, where a page of another origin cannot read it.
	FormKey string

	mu      sync.Mutex
	targets []target
	notice  string
}

// Sweep drops expired sessions and links, with the tokens and names that they
// hold, until the console's life ends.
func (c *Console) Sweep() {
	for {
		select {
		case <-c.life.Done():
			return
		case <-time.After(time.Minute):
			c.links.sweep(c.now())
			c.sessions.sweep(c.now())
		}
	}
}

// keep returns the id that stands for a target in URLs.
func (s *session) keep(t target) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.ID = rand.Text()
	s.targets = append(s.targets, t)
	if len(s.targets) > maxTargets {
		s.targets = slices.Delete(s.targets, 0, 1)
	}
	return t.ID
}

func (s *session) recall(id string) (target, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.targets, func(t target) bool { return t.ID == id })
	if i < 0 {
		return target{}, errForgotten
	}
	return s.targets[i], nil
}

// forget keeps the Back button from showing a name that has just been erased.
func (s *session) forget(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.targets = slices.DeleteFunc(s.targets, func(t target) bool { return strings.EqualFold(t.Text, text) })
}

// swapNotice leaves a line for the next page, and returns the one that was waiting.
func (s *session) swapNotice(notice string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notice, notice = notice, s.notice
	return notice
}
