// Package rootkey keeps the key that wraps all others of one keys folder.
//
// A root has numbered versions. Once a version is destroyed, nothing that it wrapped can be
// opened, wherever a copy lies. Roots live in a [Home]: a [Folder], or a key service. For a setting that begins with
// vault.Scheme, vault.Open returns the home, and package vaulttest starts a server for tests.
//
// A call that fails may still have had its effect, and every call is safe to repeat.
package rootkey

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
)

// Each error of a [Root] is exactly one of these three.
var (
	// ErrUnavailable means that the outcome is unknown, and that the same call may work later.
	ErrUnavailable = errors.New("the root key is out of reach")
	// ErrMissing means that the home answered, and has no such root or version.
	ErrMissing = errors.New("no such root key")
	// ErrRefused means that somebody has to change something first: a permission, a setting, or the input.
	ErrRefused = errors.New("the root key cannot be used")
)

// ID names the root of one keys folder. It is random and no secret.
type ID [16]byte

// NewID returns an id that no other folder has.
func NewID() ID {
	var id ID
	rand.Read(id[:])
	return id
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Version numbers the keys of a root, from 1.
type Version uint64

// Versions are those that a root still has. One that is only partly destroyed counts,
// so a version is gone for good exactly if it is less than Oldest.
type Versions struct {
	Oldest, Newest Version
}

// CheckKept returns an error unless version is among them.
func (v Versions) CheckKept(version Version) error {
	if version < v.Oldest || version > v.Newest {
		return fmt.Errorf("%w: version %d is wanted, and there are versions %d to %d", ErrMissing, version, v.Oldest, v.Newest)
	}
	return nil
}

// Wrapped is a data key under one version of a root. The caller stores both fields.
type Wrapped struct {
	Version Version
	Sealed  []byte
}

// Home is where roots live.
type Home interface {
	// Root returns the root with this id, which need not exist. It does no I/O.
	Root(id ID) Root
	// String says where the home is, without secrets.
	String() string
}

// Root is the root of one keys folder. It is safe for concurrent use.
type Root interface {
	// Create makes the root with version 1, unless it exists. No other call makes one.
	Create(ctx context.Context) error
	// Versions returns the versions that exist.
	Versions(ctx context.Context) (Versions, error)
	// Wrap seals a small key under the newest version, which is durable when it returns.
	Wrap(ctx context.Context, key []byte) (Wrapped, error)
	// Unwrap opens what Wrap returned. It changes nothing. What another root wrapped is refused.
	Unwrap(ctx context.Context, wrapped Wrapped) ([]byte, error)
	// Begin makes version after+1, unless there is one newer than after already.
	// In a key service, a request that timed out can land after its repeat, and so add a second version.
	Begin(ctx context.Context, after Version) error
	// DestroyBefore destroys, durably, every version older than keep. If keep does not exist, it destroys nothing.
	DestroyBefore(ctx context.Context, keep Version) error
	// Destroy destroys the whole root, durably. It succeeds if there is none.
	Destroy(ctx context.Context) error
	// String says where the root is, without secrets.
	String() string
}
