package accesslog

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Open recovers a log from any crash, or begins one. A disk that takes no
// write does not make it fail, since erasures must go on: Failure then says so.
func Open(o Options) (*Log, error) {
	l := &Log{o: o, files: local(o), hurry: make(chan struct{}, 1), turn: make(chan struct{}, 1), withoutReads: map[Day]bool{}}
	l.journal.files = l.files
	if err := l.recover(context.Background()); err != nil {
		return nil, fmt.Errorf("open the access log: %w", err)
	}
	_ = l.Flush() // Failure has it
	return l, nil
}

func (l *Log) recover(ctx context.Context) error {
	data, crashed, err := readOpenPeriod(ctx, l.files)
	if err != nil {
		return err
	}
	l.passesForStopped = data != nil && !crashed
	next, err := l.afterNewestSegment(ctx)
	if err != nil {
		return err
	}
	last := replay(&l.o, data)
	if last != nil && lineageOf(last.head).Current().Key != l.o.Lineage.Current().Key {
		last = nil
	}
	if last == nil && data != nil {
		l.current = cmp.Or(next, newPeriod(&l.o, l.o.Began[len(l.o.Began)-1].UnixNano()))
		l.current.addGap(l.current.head.GetFrom(), l.now(), lacunav1.GapDamaged)
		return nil
	}
	if last == nil {
		// Whatever lies between the newest segment and now stays a hole.
		l.current = newPeriod(&l.o, l.now())
		if l.o.New {
			l.current.head.From = l.o.Began[0].UnixNano()
		}
		if next != nil {
			l.current.head.Previous = next.head.GetPrevious()
			l.current.head.PreviousExpiresAt = next.head.GetPreviousExpiresAt()
		}
		return nil
	}
	// A crash came after the period had become a segment, which has all that the journal has.
	if next != nil && next.head.GetFrom() > last.head.GetFrom() {
		last = next
	}
	// The open period of a single daemon becomes that of the member which it has turned into.
	last.head.Member = l.o.Member
	last.head.Joined = l.o.Joined
	l.current = last
	l.latest = max(l.latest, last.head.GetTo())
	if crashed {
		last.addGap(last.head.GetTo(), l.now(), lacunav1.GapCrash)
	}
	return nil
}

// afterNewestSegment returns the period that follows the newest sound segment that this log wrote in this era, or nil.
func (l *Log) afterNewestSegment(ctx context.Context) (*period, error) {
	segments, err := listSegments(ctx, l.files)
	if err != nil {
		return nil, err
	}
	era := eraOf(l.o.Lineage.Current().Origin())
	isOwn := func(d Day) bool {
		return d.era == era && (d.member == l.o.Member.GetId() || d.member == 0 && !l.o.Joined)
	}
	for i := len(segments) - 1; i >= 0; i-- {
		if !isOwn(dayOf(segments[i])) {
			continue
		}
		newest, err := readSegment(ctx, l.files, segments[i])
		if isDamaged(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		l.latest = newest.GetTo()
		closed := &period{o: &l.o, head: newest.Segment}
		return closed.close(newest.GetTo()), nil
	}
	return nil, nil
}

// readOpenPeriod returns the file that the last process left, or nil if there is none.
func readOpenPeriod(ctx context.Context, files bucket.Bucket) (_ []byte, crashed bool, _ error) {
	data, err := bucket.Read(ctx, files, pathOf(stoppedName), maxFileSize)
	if isGone(err) {
		crashed = true
		data, err = bucket.Read(ctx, files, pathOf(journalName), maxFileSize)
	}
	if isGone(err) {
		return nil, false, nil
	}
	return data, crashed, err
}

// replay reads frames up to the first that is torn. The period's `to` is then how far it is known.
// It returns nil if the first frame, which is never torn, is damaged.
func replay(o *Options, data []byte) *period {
	head, data, err := decodeFrame(data)
	if err != nil || len(head.GetLineage()) == 0 {
		return nil
	}
	p := &period{o: o, head: head, byKey: map[key]*row{}}
	if p.merge(head.GetRows()) != nil {
		return nil
	}
	head.Rows = nil
	for {
		change, rest, err := decodeFrame(data)
		if err != nil || p.merge(change.GetRows()) != nil {
			return p
		}
		head.To = change.GetTo()
		head.OpenedAt = change.GetOpenedAt()
		head.ExpiresAt = change.GetExpiresAt()
		data = rest
	}
}
