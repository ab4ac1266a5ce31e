package console

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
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

var errFull = errors.New("the console has reached its limit of 4,096 sign-ins; try again when some have expired")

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

func (v *vault[T]) expired(item *held[T], now time.Time) bool {
	return now.Sub(item.used) >= v.idle || now.Sub(item.made) >= v.life
}

func (v *vault[T]) put(owner digest, value T, now time.Time) (secret string, _ error) {
	v.sweep(now)
	v.mu.Lock()
	defer v.mu.Unlock()
	var oldest digest
	owned := 0
	for key, item := range v.items {
		if item.owner != owner {
			continue
		}
		if owned++; owned == 1 || item.used.Before(v.items[oldest].used) {
			oldest = key
		}
	}
	if owned >= maxPerOwner {
		delete(v.items, oldest)
	} else if len(v.items) >= maxHeld {
		return "", errFull
	}
	secret = rand.Text()
	v.items[digestOf(secret)] = &held[T]{value, owner, now, now}
	return secret, nil
}

func (v *vault[T]) get(secret string, now time.Time) (value T, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	item := v.items[digestOf(secret)]
	if item == nil || v.expired(item, now) {
		return value, false
	}
	item.used = now
	return item.value, true
}

// take is get for the last time. Of any number of callers, one succeeds.
func (v *vault[T]) take(secret string, now time.Time) (value T, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := digestOf(secret)
	item := v.items[key]
	if delete(v.items, key); item == nil || v.expired(item, now) {
		return value, false
	}
	return item.value, true
}

func (v *vault[T]) sweep(now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, item := range v.items {
		if v.expired(item, now) {
			delete(v.items, key)
		}
	}
}
