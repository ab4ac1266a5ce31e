package session

import (
	"crypto/subtle"
	"errors"
	"sync"
	"time"
)

// ErrSpent reports a link that has been used, has expired, or never was one.
var ErrSpent = errors.New("the link is spent")

type link struct {
	mu  sync.Mutex
	who Credential
	// session is what the link began, and form the secret of the form that used it.
	session, form string
}

// NewLink returns the code of a link that signs one browser in.
func (s *Store) NewLink(who Credential) (code string, expires time.Time, _ error) {
	now := s.now()
	code, err := s.links.put(digestOf(who.Token), &link{who: who}, now)
	return code, now.Add(linkLife), err
}

// PeekLink spends nothing.
func (s *Store) PeekLink(code string) (Credential, error) {
	l, ok := s.links.get(code, s.now())
	if !ok {
		return Credential{}, ErrSpent
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != "" {
		return Credential{}, ErrSpent
	}
	return l.who, nil
}

// UseLink spends a link on the session that begin returns. The very form that spent it gets that session again,
// since a browser drops the answer to the first click of a double click.
func (s *Store) UseLink(code, form string, begin func(Credential) (id string, _ error)) (id string, err error) {
	l, ok := s.links.get(code, s.now())
	if !ok {
		return "", ErrSpent
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == "" {
		l.form = form
		l.session, err = begin(l.who)
		return l.session, err
	}
	if form == "" || subtle.ConstantTimeCompare([]byte(form), []byte(l.form)) != 1 {
		return "", ErrSpent
	}
	return l.session, nil
}
