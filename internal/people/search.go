package people

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

type match struct {
	state.OpenedName
	likeness likeness
}

func closerFirst(a, b match) int {
	return cmp.Or(cmp.Compare(a.likeness, b.likeness), cmp.Compare(a.Text, b.Text))
}

// A search gathers the subjects whose names are like what is sought.
type search struct {
	sought sought

	mu      sync.Mutex
	past    *state.Past
	closest *first[match]
	unread  uint64
}

// searchNames opens each name whose sketch allows a match. For a short text that is most of them, so it uses every core.
//
// Gain: 60% on two cores, where every name is opened.
func searchNames(ctx context.Context, ledger *state.State, sought sought) (*search, error) {
	s := &search{sought: sought, past: ledger.Past(), closest: newFirst(maxFound, closerFirst)}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, share := range ledger.PeopleNames(sought.mayBeLike) {
		group.Go(func() error { return s.read(ctx, share) })
	}
	return s, group.Wait()
}

func (s *search) read(ctx context.Context, share iter.Seq2[state.OpenedName, error]) error {
	for name, err := range share {
		if errors.Is(err, fault.ErrDamaged) {
			s.countUnread()
			continue
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if like := s.sought.likeness(name.Text); like != unlike {
			s.add(match{name, like})
		}
	}
	return nil
}

func (s *search) countUnread() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread++
}

// add passes over a name that only actors have.
func (s *search) add(m match) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, isSubject := s.past.LastAbout(m.Number); isSubject {
		s.closest.add(m)
	}
}
