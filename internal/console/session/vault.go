package session

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	// maxHeld is the most sessions, and the most unused links, of a daemon.
	maxHeld = 4096
	// maxPerOwner is the most of one credential, whose oldest then gives way.
	// So nobody can sign others out by signing in.
	maxPerOwner = 16
)

// ErrFull reports that no more sessions or links can be kept.
var ErrFull = errors.New("the console has reached its limit of 4,096 sign-ins; try again when some have expired")

type digest [sha256.Size]byte

// A vault keeps values in memory for a while, each under a secret that it makes.
type vault[T any] struct {
	idle, life time.Duration

	mu sync.Mutex
	// The key is the secret's hash, so the time of a lookup says nothing of any secret.
	items map[digest]*held[T]
}

type held[T any] struct {
	value      T
	owner      digest
	made, used time.Time
}

func newVault[T any](idle, life time.Duration) *vault[T] {
	return &vault[T]{idle: idle, life: life, items: map[digest]*held[T]{}}
}

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

func (r *vault[T]) expired(item *held[T], now time.Time) bool {
	return now.Sub(item.used) >= r.idle || now.Sub(item.made) >= r.life
}

func (r *vault[T]) put(owner digest, value T, now time.Time) (secret string, _ error) {
	r.sweep(now)
	r.mu.Lock()
	defer r.mu.Unlock()
	var oldest digest
	owned := 0
	for key, item := range r.items {
		if item.owner != owner {
			continue
		}
		owned++
		if owned == 1 || item.used.Before(r.items[oldest].used) {
			oldest = key
		}
	}
	if owned >= maxPerOwner {
		delete(r.items, oldest)
	} else if len(r.items) >= maxHeld {
		return "", ErrFull
	}
	secret = rand.Text()
	r.items[digestOf(secret)] = &held[T]{value, owner, now, now}
	return secret, nil
}

func (r *vault[T]) get(secret string, now time.Time) (T, bool) { return r.use(secret, now, false) }

// take is get for the last time. Of any number of callers, one succeeds.
func (r *vault[T]) take(secret string, now time.Time) (T, bool) { return r.use(secret, now, true) }

func (r *vault[T]) use(secret string, now time.Time, remove bool) (value T, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := digestOf(secret)
	item := r.items[key]
	if remove {
		delete(r.items, key)
	}
	if item == nil || r.expired(item, now) {
		return value, false
	}
	item.used = now
	return item.value, true
}

func (r *vault[T]) sweep(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.items, func(_ digest, item *held[T]) bool { return r.expired(item, now) })
}
