// Package rootkeytest has a key service for tests that fails on demand, and the test that every home of roots must pass.
package rootkeytest

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// Call is one call to a [Fake].
type Call struct {
	Method string // of [rootkey.Root], such as "Wrap"
	ID     rootkey.ID
}

// Fault is what becomes of one call. The zero value lets it succeed.
type Fault struct {
	// Err, if set, is reported. The call has no effect unless Landed is set.
	Err    error
	Landed bool
}

// The two ways for a call to end with an unknown outcome.
var (
	Lost   = Fault{Err: fmt.Errorf("%w: the request was lost", rootkey.ErrUnavailable)}
	Landed = Fault{Err: fmt.Errorf("%w: the answer was lost", rootkey.ErrUnavailable), Landed: true}
)

// Fake is a [rootkey.Home] in memory. Like a key service, it outlives a crash of its caller. The zero value is empty.
type Fake struct {
	mu     sync.Mutex
	decide func(Call) Fault
	roots  map[rootkey.ID]*kept
}

// kept is one root. It keeps each wrapped key under a random handle, so a handle alone tells nothing.
type kept struct {
	versions rootkey.Versions
	keys     map[handle][]byte
}

type handle struct {
	version rootkey.Version
	sealed  string
}

// Decide sets the function that picks each call's fault. It is called for one call at a time, and must not call the Fake. Nil picks none.
func (f *Fake) Decide(decide func(Call) Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.decide = decide
}

// Roots returns the roots that exist.
func (f *Fake) Roots() map[rootkey.ID]rootkey.Versions {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := map[rootkey.ID]rootkey.Versions{}
	for id, root := range f.roots {
		all[id] = root.versions
	}
	return all
}

// Root implements [rootkey.Home].
func (f *Fake) Root(id rootkey.ID) rootkey.Root { return fakeRoot{f, id} }

func (f *Fake) String() string { return "fake://" }

type fakeRoot struct {
	fake *Fake
	id   rootkey.ID
}

func (r fakeRoot) String() string { return r.fake.String() + r.id.String() }

func (r fakeRoot) call(method string, do func() error) error {
	r.fake.mu.Lock()
	defer r.fake.mu.Unlock()
	var fault Fault
	if r.fake.decide != nil {
		fault = r.fake.decide(Call{Method: method, ID: r.id})
	}
	if fault.Err == nil {
		return do()
	}
	if fault.Landed {
		_ = do() // The caller never sees this answer.
	}
	return fault.Err
}

// use is call for the methods that need the root to exist.
func (r fakeRoot) use(method string, do func(*kept) error) error {
	return r.call(method, func() error {
		root := r.fake.roots[r.id]
		if root == nil {
			return fmt.Errorf("%s: %w", r, rootkey.ErrMissing)
		}
		return do(root)
	})
}

func (r fakeRoot) Create(context.Context) error {
	return r.call("Create", func() error {
		if r.fake.roots == nil {
			r.fake.roots = map[rootkey.ID]*kept{}
		}
		if r.fake.roots[r.id] == nil {
			r.fake.roots[r.id] = &kept{versions: rootkey.Versions{Oldest: 1, Newest: 1}, keys: map[handle][]byte{}}
		}
		return nil
	})
}

func (r fakeRoot) Versions(context.Context) (rootkey.Versions, error) {
	var versions rootkey.Versions
	err := r.use("Versions", func(root *kept) error {
		versions = root.versions
		return nil
	})
	if err != nil {
		return rootkey.Versions{}, err
	}
	return versions, nil
}

func (r fakeRoot) Wrap(_ context.Context, key []byte) (rootkey.Wrapped, error) {
	made := handle{sealed: rand.Text()}
	err := r.use("Wrap", func(root *kept) error {
		made.version = root.versions.Newest
		root.keys[made] = slices.Clone(key)
		return nil
	})
	if err != nil {
		return rootkey.Wrapped{}, err
	}
	return rootkey.Wrapped{Version: made.version, Sealed: []byte(made.sealed)}, nil
}

func (r fakeRoot) Unwrap(_ context.Context, wrapped rootkey.Wrapped) ([]byte, error) {
	var key []byte
	err := r.use("Unwrap", func(root *kept) error {
		if err := root.versions.CheckKept(wrapped.Version); err != nil {
			return err
		}
		key = root.keys[handle{wrapped.Version, string(wrapped.Sealed)}]
		if key == nil {
			return fmt.Errorf("%w: version %d did not wrap this key", rootkey.ErrRefused, wrapped.Version)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.Clone(key), nil
}

func (r fakeRoot) Begin(_ context.Context, after rootkey.Version) error {
	return r.use("Begin", func(root *kept) error {
		if root.versions.Newest > after {
			return nil
		}
		if err := root.versions.CheckKept(after); err != nil {
			return err
		}
		root.versions.Newest++
		return nil
	})
}

func (r fakeRoot) DestroyBefore(_ context.Context, keep rootkey.Version) error {
	return r.use("DestroyBefore", func(root *kept) error {
		if err := root.versions.CheckKept(keep); err != nil {
			return err
		}
		root.versions.Oldest = keep
		return nil
	})
}

func (r fakeRoot) Destroy(context.Context) error {
	return r.call("Destroy", func() error {
		delete(r.fake.roots, r.id)
		return nil
	})
}
