// Package sequencer gives entries their places in the chain, a group at a time:
//
//	link     each submission is checked and encoded against the [Overlay]
//	commit   the [Log] makes the group durable
//	apply    [state.State.Apply] makes it visible, and the callers get their answers
//
// It has no goroutine and no timer. A caller that finds it idle leads a group,
// and then hands the lead to the first caller that came meanwhile. So a lone
// caller waits for no one, and a group is whatever came during a sync.
package sequencer

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	"github.com/lacuna-ledger/lacuna/internal/textkey"
)

// maxGroupSize ends a group, though one submission may be larger.
const maxGroupSize = 4 << 20

// ErrDropped reports a group that a Log will not take again. A cluster's log gives a group up
// when its leader changes, though the next leader may commit it. The journal never gives one up.
var ErrDropped = errors.New("the entries may or may not have landed")

// Log is where groups become durable. The sequencer makes one call at a time.
type Log interface {
	// MakeRoom prepares for a group of up to size bytes, while its entries can still
	// be refused. An essential one may use the room that a full disk keeps back.
	MakeRoom(size int, essential bool) error
	// Commit makes a group durable, and returns it in memory of its own, or an empty one if it has applied it too.
	// After an error the group may yet be committed. Unless that is ErrDropped, it is given again before any other.
	Commit(state.Group) (state.Group, error)
}

// Submission is entries that land together or not at all.
type Submission struct {
	// Link adds the entries to the overlay.
	Link func(*Overlay) error
	// Size is at least what they will take in the log.
	Size int
	// Basis is a size of the ledger at which all the blobs that they cite were alive.
	Basis chain.Seq
	// Alone is set for all but facts and uploads. Other entries change what the rules allow, so they
	// get a group of their own: the overlay then need know of none but committed ones. They are essential too.
	Alone bool

	// Err is the outcome.
	Err error
	// Linked says that the entries are in the chain or, if Err is set, may yet be.
	Linked bool
}

// A ticket is one caller's place in the queue.
type ticket struct {
	submissions []*Submission
	// wake gets true if the caller is to lead the next group, and false once another has led its own.
	wake chan bool
}

// Sequencer is safe for concurrent use.
type Sequencer struct {
	state *state.State
	log   Log

	mu    sync.Mutex
	queue []*ticket
	led   bool

	failure atomic.Pointer[error] // set while a group is in doubt

	// The leader owns the rest.
	overlay *Overlay
	// linked is the group to commit. It stays here while the log fails.
	linked *state.Group
}

// New returns the sequencer of a state.
func New(s *state.State, log Log) *Sequencer { return &Sequencer{state: s, log: log} }

// Submit returns once each submission is applied or has its error. One that is Alone must be the only one.
func (s *Sequencer) Submit(submissions ...*Submission) {
	if !s.wait(&ticket{submissions: submissions, wake: make(chan bool, 1)}) {
		return
	}
	tickets := s.takeGroup()
	s.lead(tickets)
	for _, follower := range tickets[1:] {
		follower.wake <- false
	}
	s.handOver()
}

// wait queues a ticket, and reports whether its caller is to lead.
func (s *Sequencer) wait(t *ticket) (leads bool) {
	s.mu.Lock()
	s.queue = append(s.queue, t)
	idle := !s.led
	s.led = true
	s.mu.Unlock()
	return idle || <-t.wake
}

// takeGroup returns the tickets of the next group. The first is the leader's.
func (s *Sequencer) takeGroup() []*ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for size := 0; count < len(s.queue) && size < maxGroupSize && !s.queue[count].submissions[0].Alone; count++ {
		for _, submission := range s.queue[count].submissions {
			size += submission.Size
		}
	}
	count = max(count, 1) // the leader's submission is Alone
	tickets := s.queue[:count]
	s.queue = append([]*ticket(nil), s.queue[count:]...)
	return tickets
}

func (s *Sequencer) handOver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.led = len(s.queue) > 0
	if s.led {
		s.queue[0].wake <- true
	}
}

// lead takes a group through all three steps.
func (s *Sequencer) lead(tickets []*ticket) {
	defer dieOnPanic()
	var submissions []*Submission
	for _, t := range tickets {
		submissions = append(submissions, t.submissions...)
	}
	// Nothing may follow a group that is in doubt, so an earlier one whose commit failed goes first.
	err := s.commit()
	if err == nil || errors.Is(err, ErrDropped) {
		s.link(submissions)
		err = s.commit()
	}
	if err == nil {
		return
	}
	// Refusals are withdrawn too, since they may rest on entries that never land.
	for _, submission := range submissions {
		submission.Err = err
	}
}

// link makes a group of the submissions that pass. A crash here loses only them.
func (s *Sequencer) link(submissions []*Submission) {
	if s.overlay == nil || !s.overlay.endsAt(s.state.Head()) {
		s.overlay = newOverlay(s.state)
	}
	s.overlay.begin()
	size := 0
	for _, submission := range submissions {
		submission.Err = s.log.MakeRoom(size+submission.Size, submission.Alone)
		if submission.Err == nil {
			submission.Err = s.overlay.try(submission)
		}
		submission.Linked = submission.Err == nil
		if submission.Linked {
			size += submission.Size
		}
	}
	s.linked = s.overlay.end()
}

// commit makes the linked group durable, if there is one, and only then visible.
func (s *Sequencer) commit() error {
	if s.linked == nil {
		return nil
	}
	group, err := s.log.Commit(*s.linked)
	if err != nil && !errors.Is(err, ErrDropped) {
		err = fmt.Errorf("%w, and this call may or may not have landed: %w", fault.ErrUnavailable, err)
		s.failure.Store(&err)
		return err
	}
	s.linked = nil
	s.failure.Store(nil)
	if err != nil {
		return fmt.Errorf("%w: %w", fault.ErrUnavailable, err)
	}
	if len(group.Entries) == 0 {
		return nil
	}
	if err := s.state.Apply(group); err != nil {
		panic(err) // the log has a group that memory lacks
	}
	return nil
}

// dieOnPanic ends the process, even if a caller further up recovers: the chain
// in memory is then unknown, and the daemon must start again from the disk.
func dieOnPanic() {
	if cause := recover(); cause != nil {
		stack := debug.Stack()
		go panic(fmt.Sprintf("the sequencer failed: %v\n%s", cause, stack))
		select {}
	}
}

// Failure says why the last group is in doubt, if it is. The sequencer takes nothing else meanwhile.
func (s *Sequencer) Failure() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Rest runs do between two groups, once none is in doubt, and gives back the overlay's memory.
func (s *Sequencer) Rest(do func() error) error {
	submission := &Submission{Alone: true, Link: func(o *Overlay) error {
		o.revisions = textkey.Counts{}
		return do()
	}}
	s.Submit(submission)
	return submission.Err
}

// Retry tries again to commit a group that is in doubt, if there is one.
func (s *Sequencer) Retry() error {
	if s.Failure() == nil {
		return nil
	}
	return s.Rest(func() error { return nil })
}
