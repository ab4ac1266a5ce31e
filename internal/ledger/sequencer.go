package ledger

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/journal"
)

const (
	// maxGroupSize ends a group, though one submission may be larger.
	maxGroupSize = 4 << 20
	// essentialRoom is the part of the journal that facts leave for erasures.
	essentialRoom = journal.RestingSize / 2
)

// A submission is entries that land together or not at all.
type submission struct {
	// link adds the entries through the linker, in the sequencer's turn.
	link func(*linker) error
	// size is at least what they will take in the journal.
	size int
	// essential ones, such as erasures, may use the room that a full disk keeps back.
	essential bool

	err error
	// linked says that the entries are in the chain or, if err is set, may yet be.
	linked bool
}

// A ticket is one caller's place in the queue.
type ticket struct {
	submissions []*submission
	wake        chan struct{}
	lead        bool
}

// The sequencer has no goroutine of its own. A caller that finds it idle leads
// a group, and then hands the lead to the first caller that came meanwhile. So
// a lone caller waits for no one, and a group is whatever came during a sync.
type sequencer struct {
	l *Ledger

	mu    sync.Mutex
	queue []*ticket
	led   bool

	failure atomic.Pointer[error] // set while a group is unwritten

	// The leader owns the rest.
	linker    linker
	unwritten *group // linked, and its write failed
}

// A group is what one sync makes durable.
type group struct {
	record     journal.Record
	recordedAt int64
	last       chain.Hash
	tree       chain.Tree
	nodes      []tlog.Hash
	orders     []*chain.Entry // its erasures and expiries
}

func (s *sequencer) init(l *Ledger) error {
	s.l = l
	return s.linker.init(l)
}

// submit returns once each submission is durable or has its error.
func (s *sequencer) submit(submissions ...*submission) {
	t := &ticket{submissions: submissions}
	s.mu.Lock()
	s.queue = append(s.queue, t)
	if s.led {
		t.wake = make(chan struct{})
		s.mu.Unlock()
		if <-t.wake; !t.lead {
			return
		}
		// Callers that have arrived, and only wait for a core, join this group.
		runtime.Gosched()
		s.mu.Lock()
	}
	s.led = true
	tickets := s.takeGroup()
	s.mu.Unlock()

	s.commit(tickets)

	for _, follower := range tickets[1:] {
		close(follower.wake)
	}
	s.mu.Lock()
	if s.led = len(s.queue) > 0; s.led {
		s.queue[0].lead = true
		close(s.queue[0].wake)
	}
	s.mu.Unlock()
}

func (s *sequencer) takeGroup() []*ticket {
	n := 0
	for size := 0; n < len(s.queue) && size < maxGroupSize; n++ {
		for _, sub := range s.queue[n].submissions {
			size += sub.size
		}
	}
	tickets := s.queue[:n:n]
	s.queue = append([]*ticket(nil), s.queue[n:]...)
	return tickets
}

func (s *sequencer) commit(tickets []*ticket) {
	// A caller may recover from a panic, but the chain in memory is then unknown.
	// The process must end, and start again from the disk.
	defer func() {
		if cause := recover(); cause != nil {
			stack := debug.Stack()
			go panic(fmt.Sprintf("the sequencer failed: %v\n%s", cause, stack))
			select {}
		}
	}()
	// Nothing may follow a group that is not known to be on disk.
	err := s.write()
	if err == nil {
		s.link(tickets)
		err = s.write()
	}
	if err == nil {
		return
	}
	// Refusals are withdrawn too, since they may rest on entries that never land.
	for _, t := range tickets {
		for _, sub := range t.submissions {
			sub.err = err
		}
	}
}

// link turns the submissions that pass into the unwritten group. A crash here loses only them.
func (s *sequencer) link(tickets []*ticket) {
	k := &s.linker
	k.begin()
	s.l.journal.Turn()
	size := journal.HeaderSize + 4
	for _, t := range tickets {
		for _, sub := range t.submissions {
			if sub.err = s.makeRoom(size+sub.size, sub.essential); sub.err == nil {
				sub.err = k.try(sub.link)
			}
			if sub.linked = sub.err == nil; sub.linked {
				size += sub.size
			}
		}
	}
	s.unwritten = k.end()
}

func (s *sequencer) makeRoom(size int, essential bool) error {
	if size == journal.HeaderSize+4 {
		return nil
	}
	if !essential {
		size += essentialRoom
	}
	err := s.l.journal.Reserve(size)
	if s.l.options.Reserve.Spend(err) && essential {
		err = s.l.journal.Reserve(size)
	}
	return writeError(err)
}

// write makes the unwritten group durable, and only then lets readers see it.
// After a failure the whole record is written again, since the kernel may have
// dropped it. Until that succeeds the ledger takes nothing else.
func (s *sequencer) write() error {
	g := s.unwritten
	if g == nil {
		return nil
	}
	if err := s.l.journal.Append(g.record); err != nil {
		s.l.options.Reserve.Spend(err)
		err = fmt.Errorf("%w, and this call may or may not have landed: %w", ErrUnavailable, err)
		if s.failure.Swap(&err) == nil {
			s.l.options.Log.Error("the journal failed; writes are refused until it works again", "error", err)
			signal(s.l.applier.work)
		}
		return err
	}
	s.unwritten = nil
	s.failure.Store(nil)
	s.l.index.Freeze(false)
	return s.l.extend(g)
}

// extend moves the head past a durable group.
func (l *Ledger) extend(g *group) error {
	entries, blobs, _ := splitGroup(g.record)
	if err := l.blobs.Stage(blobs); err != nil {
		return err
	}
	for _, order := range g.orders {
		l.doom(order)
	}
	l.publish.Lock()
	old := l.head.Load()
	h := &head{
		size: g.record.Next, recordedAt: g.recordedAt, last: g.last, signed: &signedTree{tree: g.tree}, grown: make(chan struct{}),
		tail: append(old.tail, entries...), nodes: append(old.nodes, g.nodes...), backlog: old.backlog + len(g.record.Frame),
	}
	l.head.Store(h)
	l.publish.Unlock()
	close(old.grown)
	l.applier.notice(old.backlog, h.backlog)
	return nil
}

// exclusively runs do in the sequencer's turn, with no group unwritten.
func (s *sequencer) exclusively(do func(*linker) error) error {
	sub := &submission{link: do, essential: true}
	s.submit(sub)
	return sub.err
}

// admit holds a fact or an upload back while the applier is behind, and
// refuses it while the disk is full.
func (l *Ledger) admit(ctx context.Context) error {
	if err := l.options.Reserve.Hold(); err != nil {
		return writeError(err)
	}
	return l.applier.wait(ctx)
}

// unwritable says why a fact would be refused now.
func (l *Ledger) unwritable() error {
	if err := l.sequencer.failure.Load(); err != nil {
		return *err
	}
	if err := l.options.Reserve.Hold(); err != nil {
		return writeError(err)
	}
	return l.applier.progress.Load().err
}

// writeError classes an error of the disk that left nothing behind.
func writeError(err error) error {
	switch {
	case err == nil:
		return nil
	case durable.IsFull(err):
		return fmt.Errorf("%w; reads and erasure go on, and appends resume when there is room: %w", ErrDiskFull, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
