package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rotation"
)

const (
	// rootCheckPause is the time between two looks at whether the root would still open the keys.
	rootCheckPause = time.Minute
	// lastRootCheck bounds the look that comes when the daemon stops.
	lastRootCheck = 5 * time.Second
	// tendPause is the time between two readings of the table of page keys.
	tendPause = time.Hour
)

var (
	rotationOverdue = Trouble{"rotation_overdue", "a rotation is overdue, so earlier copies of the keys still open what was erased"}
	// rotationFailed is logged, and shows as the cause once the rotation is overdue.
	rotationFailed = Trouble{Summary: "the keys could not be rotated"}
	rootFailed     = Trouble{"root_key", "the root key does not open the keys at present, so a restart would wait or fail; " +
		"if it is lost, keep the daemon running and run `lacuna keys move`"}
	rootShared = Trouble{"root_shared", "somebody else has changed the root key, so no rotation destroys any of it; " +
		"`lacuna keys move` gives this folder a root of its own"}
	rootMisplaced = Trouble{"root_misplaced", "the root key is not where keys.root says; `lacuna keys move` puts it there"}
	rootUnbacked  = Trouble{"root_without_snapshots", "the root key is outside the keys folder and there is no snapshot store, " +
		"so no backup outlives a rotation or the loss of the root"}
	keysUntended = Trouble{"keys", "the keys of format 1 are not wrapped yet, or the keys folder could not be mended"}
)

// A schedule knows when the next rotation is due.
type schedule struct {
	after time.Duration
	now   func() time.Time

	mu sync.Mutex
	// oldest has waited since then.
	oldest chain.Seq
	since  time.Time
}

// waiting is what no rotation has followed yet.
type waiting struct {
	rotation.Due
	since, deadline time.Time
}

// openLedger waits for a key service that is down, if asked to. A disk that fails is not waited for.
func (s *Set) openLedger(o ledger.Options, waitForRoot bool) (*ledger.Ledger, error) {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry/4) {
		l, err := ledger.Open(o)
		_, ofDisk := errors.AsType[*fs.PathError](err)
		if !waitForRoot || !errors.Is(err, rootkey.ErrUnavailable) || ofDisk {
			return l, err
		}
		o.Log.Warn("waiting for the key service, without which the keys do not open", "error", err, "next_try", pause)
		select {
		case <-time.After(pause):
		case <-s.GiveUp:
			return nil, err
		}
	}
}

// startKeys starts the jobs that watch the keys' root, and keep their table sound.
func (s *Set) startKeys(t *Tenant) {
	t.Rotator = rotation.New(t.Ledger, func() bool { return t.folder.doubt() != nil })
	t.schedule.after = time.Duration(s.Config.Keys.RotateAfter)
	t.schedule.now = s.Now
	t.repeat(rootFailed, func(ctx context.Context) (time.Duration, error) { return rootCheckPause, t.checkRoot(ctx) })
	t.repeat(keysUntended, func(ctx context.Context) (time.Duration, error) {
		return tendPause, t.Ledger.TendKeys(ctx)
	})
	// Once the daemon has stopped, nobody can follow a root that somebody else has rotated.
	t.onClose(func() error {
		if errors.Is(t.failure(rootFailed), rootkey.ErrUnavailable) {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), lastRootCheck)
		defer cancel()
		if err := t.checkRoot(ctx); err != nil {
			t.log.Error("the root key does not open the keys, so the next start may wait or fail", "error", err)
		}
		return nil
	})
}

func (t *Tenant) checkRoot(ctx context.Context) error {
	wasShared := t.Ledger.Keys().Status().Shared
	err := t.Ledger.Keys().CheckRoot(ctx)
	if !wasShared && t.Ledger.Keys().Status().Shared {
		t.log.Error(rootShared.Summary)
	}
	return err
}

func (t *Tenant) waitingForRotation() (waiting, error) {
	due, err := t.Rotator.Due()
	if err != nil || due.Oldest == 0 {
		return waiting{}, err
	}
	s := &t.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.oldest != due.Oldest {
		s.oldest = due.Oldest
		s.since = time.Time{} // an entry that cannot be read may be of any age
		if e, err := t.Ledger.Entry(due.Oldest); err == nil {
			s.since = e.Time()
		}
		// A recorded time that is ahead of the clock must not put the rotation off.
		if now := s.now(); now.Before(s.since) {
			s.since = now
		}
	}
	return waiting{due, s.since, s.since.Add(s.after)}, nil
}

// rotateIfDue waits for most of the time that is allowed, so that many erasures share one rotation.
func (t *Tenant) rotateIfDue(ctx context.Context) (time.Duration, error) {
	s := &t.schedule
	pause := min(s.after/4, time.Minute)
	w, err := t.waitingForRotation()
	if err != nil || w.Oldest == 0 {
		return pause, err
	}
	if wait := w.deadline.Add(-s.after / 4).Sub(s.now()); wait > 0 {
		return min(wait, pause), nil
	}
	if err := t.Rotator.CheckShredded(ctx, w.Oldest); err != nil {
		return pause, err
	}
	done, err := t.Rotator.Rotate(ctx, chain.Daemon, t.rotateOthers, false)
	if err == nil {
		t.log.Info("rotated the keys", "seq", done.Entry.Seq, "pages", done.Pages)
	}
	return pause, err
}

// checkRotation is for whoever makes the rotations. A member that follows may only be behind.
func (t *Tenant) checkRotation() Check {
	w, overdue := t.waitingForRotation()
	if w.Oldest != 0 && t.schedule.now().After(w.deadline) {
		cause := cmp.Or(t.failure(rotationFailed), errors.New("it has not ended yet"))
		overdue = fmt.Errorf("entry %d has waited since %s: %w", w.Oldest, w.since.UTC().Format(time.RFC3339), cause)
	}
	return Check{rotationOverdue, overdue}
}

// keyChecks lists the troubles of the keys. It waits for no key service.
func (t *Tenant) keyChecks() (all []Check) {
	if t.hasDuties() {
		all = append(all, t.checkRotation())
	}
	keys := t.Ledger.Keys().Status()
	root := errors.New("it is " + keys.Root)
	when := func(condition bool) error {
		if condition {
			return root
		}
		return nil
	}
	return append(all, []Check{
		{rootFailed, t.failure(rootFailed)},
		{rootShared, when(keys.Shared)},
		{rootMisplaced, when(keys.Root != "" && !keys.Configured && !t.folder.isCopy())},
		{rootUnbacked, when(keys.Outside && t.config.Snapshots.Store == "" && !t.folder.isCopy())},
		{keysUntended, t.failure(keysUntended)},
	}...)
}
