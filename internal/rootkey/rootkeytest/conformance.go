package rootkeytest

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// DataKey is what the tests wrap.
var DataKey = []byte("0123456789abcdef0123456789abcdef")

// Conformance checks the contract of [rootkey.Root]. It makes every change twice, as a caller does that did not hear the answer.
func Conformance(t *testing.T, home rootkey.Home) {
	t.Run("only Create makes a root", func(t *testing.T) { onlyCreateMakes(t, home) })
	t.Run("rotation", func(t *testing.T) { rotation(t, home) })
	t.Run("a version that does not exist", func(t *testing.T) { wrongVersions(t, home) })
	t.Run("roots are apart", func(t *testing.T) { rootsAreApart(t, home) })
	t.Run("a changed wrapped key", func(t *testing.T) { changedKey(t, home) })
}

// WantError fails the test unless err is of this kind and of no other. A nil kind wants no error.
func WantError(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	for _, other := range []error{rootkey.ErrUnavailable, rootkey.ErrMissing, rootkey.ErrRefused} {
		if errors.Is(err, other) && !errors.Is(kind, other) {
			t.Fatalf("the error %v is also %q", err, other)
		}
	}
}

// WantVersions fails the test unless the root has exactly these versions.
func WantVersions(t testing.TB, root rootkey.Root, oldest, newest rootkey.Version) {
	t.Helper()
	got, err := root.Versions(t.Context())
	WantError(t, err, nil)
	if got.Oldest != oldest || got.Newest != newest {
		t.Fatalf("got versions %+v, want %d to %d", got, oldest, newest)
	}
}

// Wrap wraps [DataKey], and fails the test unless that is under this version.
func Wrap(t testing.TB, root rootkey.Root, version rootkey.Version) rootkey.Wrapped {
	t.Helper()
	wrapped, err := root.Wrap(t.Context(), DataKey)
	WantError(t, err, nil)
	if wrapped.Version != version || bytes.Contains(wrapped.Sealed, DataKey) {
		t.Fatalf("got %q under version %d, want a sealed key under version %d", wrapped.Sealed, wrapped.Version, version)
	}
	return wrapped
}

// WantUnwrap fails the test unless unwrapping gives [DataKey] or, if kind is set, an error of that kind.
func WantUnwrap(t testing.TB, root rootkey.Root, wrapped rootkey.Wrapped, kind error) {
	t.Helper()
	key, err := root.Unwrap(t.Context(), wrapped)
	WantError(t, err, kind)
	if bytes.Equal(key, DataKey) != (kind == nil) {
		t.Fatalf("unwrapped %q, with the error %v", key, err)
	}
}

// Create makes a root with a new id.
func Create(t testing.TB, home rootkey.Home) (rootkey.Root, rootkey.ID) {
	t.Helper()
	id := rootkey.NewID()
	root := home.Root(id)
	WantError(t, root.Create(t.Context()), nil)
	return root, id
}

func onlyCreateMakes(t *testing.T, home rootkey.Home) {
	destroyed, _ := Create(t, home)
	wrapped := Wrap(t, destroyed, 1)
	WantError(t, destroyed.Begin(t.Context(), 1), nil)
	WantError(t, destroyed.Destroy(t.Context()), nil)

	for _, root := range []rootkey.Root{destroyed, home.Root(rootkey.NewID())} {
		_, err := root.Wrap(t.Context(), DataKey)
		WantError(t, err, rootkey.ErrMissing)
		WantUnwrap(t, root, wrapped, rootkey.ErrMissing)
		WantError(t, root.Begin(t.Context(), 1), rootkey.ErrMissing)
		WantError(t, root.DestroyBefore(t.Context(), 1), rootkey.ErrMissing)
		WantError(t, root.Destroy(t.Context()), nil)
		_, err = root.Versions(t.Context())
		WantError(t, err, rootkey.ErrMissing)
	}
}

func rotation(t *testing.T, home rootkey.Home) {
	root, id := Create(t, home)
	observer := home.Root(id)
	old := []rootkey.Wrapped{Wrap(t, root, 1)}
	WantError(t, root.DestroyBefore(t.Context(), 1), nil)

	// Past version 9, since a home may sort its versions as text. Every third round destroys three at once.
	oldest := rootkey.Version(1)
	for version := rootkey.Version(2); version <= 12; version++ {
		for range 2 {
			WantError(t, root.Begin(t.Context(), version-1), nil)
			WantError(t, root.Create(t.Context()), nil)
			WantVersions(t, observer, oldest, version)
		}
		old = append(old, Wrap(t, root, version))
		if version%3 == 0 {
			oldest = version
			for range 2 {
				WantError(t, root.DestroyBefore(t.Context(), version), nil)
				WantVersions(t, observer, oldest, version)
			}
		}
		for _, wrapped := range old {
			if wrapped.Version < oldest {
				WantUnwrap(t, observer, wrapped, rootkey.ErrMissing)
			} else {
				WantUnwrap(t, observer, wrapped, nil)
			}
		}
	}
}

func wrongVersions(t *testing.T, home rootkey.Home) {
	root, _ := Create(t, home)
	WantError(t, root.Begin(t.Context(), 1), nil)
	wrapped := Wrap(t, root, 2)
	WantError(t, root.DestroyBefore(t.Context(), 2), nil)

	WantError(t, root.Begin(t.Context(), 1), nil)
	WantError(t, root.Begin(t.Context(), 3), rootkey.ErrMissing)
	for _, version := range []rootkey.Version{0, 1, 3} {
		WantError(t, root.DestroyBefore(t.Context(), version), rootkey.ErrMissing)
		WantUnwrap(t, root, rootkey.Wrapped{Version: version, Sealed: wrapped.Sealed}, rootkey.ErrMissing)
	}
	WantVersions(t, root, 2, 2)
	WantUnwrap(t, root, wrapped, nil)
}

func rootsAreApart(t *testing.T, home rootkey.Home) {
	ours, _ := Create(t, home)
	theirs, _ := Create(t, home)
	if ours.String() == theirs.String() {
		t.Errorf("two roots are both described as %q", ours)
	}
	wrapped := Wrap(t, ours, 1)
	WantUnwrap(t, theirs, wrapped, rootkey.ErrRefused)

	WantError(t, theirs.Begin(t.Context(), 1), nil)
	WantError(t, theirs.DestroyBefore(t.Context(), 2), nil)
	WantError(t, theirs.Destroy(t.Context()), nil)
	WantVersions(t, ours, 1, 1)
	WantUnwrap(t, ours, wrapped, nil)
}

func changedKey(t *testing.T, home rootkey.Home) {
	root, _ := Create(t, home)
	wrapped := Wrap(t, root, 1)
	for i := range wrapped.Sealed {
		flipped := slices.Clone(wrapped.Sealed)
		flipped[i] ^= 1
		WantUnwrap(t, root, rootkey.Wrapped{Version: 1, Sealed: flipped}, rootkey.ErrRefused)
		WantUnwrap(t, root, rootkey.Wrapped{Version: 1, Sealed: wrapped.Sealed[:i]}, rootkey.ErrRefused)
	}
	WantError(t, root.Begin(t.Context(), 1), nil)
	WantUnwrap(t, root, rootkey.Wrapped{Version: 2, Sealed: wrapped.Sealed}, rootkey.ErrRefused)
}
