package simulation

import (
	"context"
	"errors"
	"maps"

	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A subscriber keeps a copy of the facts that match its filter, as docs/services.md says to.
// Its goroutine owns it while it is connected, except when the world is still.
type subscriber struct {
	filter *lacunav1.Filter
	away   bool

	// copies has each fact that was sent, by seq. One that was erased since is nil.
	copies         map[uint64]*lacunav1.Entry
	next           uint64
	origin         string
	subjectNumbers []uint64

	// upToDate says that it has caught up, and has been told of no error since.
	upToDate bool
	restores int
	cancel   context.CancelFunc
	ended    chan error
	// endedBy is the error that the daemon ended the last subscription with.
	endedBy error
}

func newSubscribers() (subscribers []*subscriber) {
	filters := []*lacunav1.Filter{{}, {All: true}, {Stream: trialStreams[0]}, {Subject: trialSubjects[0]}, {Subject: trialSubjects[1]}}
	for _, filter := range filters {
		subscribers = append(subscribers, &subscriber{filter: filter, copies: map[uint64]*lacunav1.Entry{}})
	}
	return subscribers
}

func (s *subscriber) String() string { return "{" + s.filter.String() + "}" }

func (s *subscriber) wants(f *personalFact) bool {
	stream, subject := s.filter.GetStream(), s.filter.GetSubject()
	return (stream == "" || stream == f.stream) && (subject == "" || f.isFiledUnder(subject))
}

// connect subscribes unless it is subscribed, and returns the error that ended the last subscription.
func (s *subscriber) connect(l *ledger.Ledger) (err error) {
	if s.away || s.upToDate {
		return nil
	}
	s.disconnect()
	err = s.endedBy
	s.endedBy = nil
	connection, cancel := context.WithCancel(ctx)
	s.cancel = cancel
	s.ended = make(chan error, 1)
	go func() { s.ended <- s.follow(connection, l) }()
	return err
}

func (s *subscriber) disconnect() {
	if s.cancel == nil {
		return
	}
	s.cancel()
	s.cancel = nil
	if err := <-s.ended; !errors.Is(err, context.Canceled) {
		s.endedBy = err
	}
}

func (s *subscriber) follow(connection context.Context, l *ledger.Ledger) error {
	for {
		req := &lacunav1.SubscribeRequest{Filter: s.filter, From: s.next, Origin: s.origin, SubjectNumbers: s.subjectNumbers, Payloads: true}
		err := l.Subscribe(connection, req, s.receive)
		s.upToDate = false
		restore, ok := errors.AsType[*fault.RestoredError](err)
		if !ok {
			return err
		}
		s.restores++
		s.next = uint64(restore.Resume)
		s.origin = restore.Origin
		maps.DeleteFunc(s.copies, func(seq uint64, _ *lacunav1.Entry) bool { return seq >= s.next })
	}
}

func (s *subscriber) receive(page *lacunav1.SubscribeResponse) error {
	for _, e := range page.GetEntries() {
		if e.GetRecord() == nil {
			s.copies[e.GetSeq()] = e
		}
		for _, erased := range e.GetRecord().GetErasure().GetEntries() {
			s.copies[erased.GetSeq()] = nil
		}
	}
	s.next = page.GetNext()
	s.origin = page.GetOrigin()
	s.subjectNumbers = page.GetSubjectNumbers()
	s.upToDate = s.upToDate || page.GetCaughtUp()
	return nil
}
