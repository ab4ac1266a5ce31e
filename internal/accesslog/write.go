package accesslog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
)

// writePause leaves half of the second for the write itself.
const writePause = 500 * time.Millisecond

// Run writes what has gathered, until ctx ends. While nothing new is given it writes nothing.
func (l *Log) Run(ctx context.Context) {
	ticks := time.Tick(writePause)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-l.hurry:
		}
		l.closeAfterLead()
		_ = l.Flush() // Failure has it, and the next round tries again
	}
}

// Flush returns once everything that was given so far is durable.
func (l *Log) Flush() error {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	return l.write()
}

// Cut is Flush, and leaves all of it in segments.
func (l *Log) Cut() error {
	l.mu.Lock()
	// A member's segment counts even with no rows. It says who has led, or that this
	// member gave nothing in a lead whose end it may not have heard of yet.
	l.closeEarly(l.o.Cluster != nil)
	l.mu.Unlock()
	return l.Flush()
}

// closeEarly closes the current period before its hour has ended. It needs mu.
func (l *Log) closeEarly(evenIfEmpty bool) {
	now := l.advance()
	if len(l.waiting) == maxWaiting {
		return
	}
	if evenIfEmpty && !l.current.isOpened() {
		l.current.open(now)
	}
	if l.current.isOpened() {
		l.closePeriod(now)
	}
}

// write needs the turn. It settles the batch that waits, whatever happens.
func (l *Log) write() error {
	l.mu.Lock()
	b := l.batch
	l.batch = nil
	l.mu.Unlock()
	if b == nil {
		b = &batch{done: make(chan struct{})}
	}
	defer close(b.done)
	b.err = l.writeWith(b.reads)
	return l.failure.Keep("write the access log", b.err)
}

func (l *Log) writeWith(reads []awaitedRead) error {
	if err := l.prepareFolder(); err != nil {
		return err
	}
	for {
		l.mu.Lock()
		now := l.advance()
		if len(l.waiting) == 0 {
			return l.writeCurrent(reads, now)
		}
		closed := l.waiting[0]
		whole := closed.whole(closed.head.GetTo())
		l.mu.Unlock()
		// The journal has this period until the next one replaces it. A start that finds both takes the segment.
		if err := l.writeWhole(nameOf(whole), whole); err != nil {
			return err
		}
		l.mu.Lock()
		l.waiting = slices.Delete(l.waiting, 0, 1)
		l.mu.Unlock()
	}
}

// prepareFolder makes the folder, and turns the file of a clean stop into the journal, so that a crash shows from here on.
func (l *Log) prepareFolder() error {
	if l.prepared {
		return nil
	}
	if err := l.o.Disk.MkdirAll(l.files.Path(Folder)); err != nil {
		return err
	}
	err := l.o.Disk.Rename(l.files.Path(pathOf(stoppedName)), l.files.Path(pathOf(journalName)))
	if isGone(err) {
		// The last process, or the last try, may have left a name that is not durable.
		err = l.files.SyncNames(Folder)
	}
	if err != nil {
		return err
	}
	l.prepared = true
	l.mu.Lock()
	defer l.mu.Unlock()
	l.passesForStopped = false
	return nil
}

// writeCurrent is called with mu held, and releases it.
func (l *Log) writeCurrent(reads []awaitedRead, now int64) error {
	p := l.current
	appends := l.journal.takesChanges(p)
	if len(reads) > 0 && !p.isOpened() {
		p.open(now)
	}
	changed, due := p.changes(len(reads) > 0 || !appends)
	if !due {
		l.mu.Unlock()
		return nil
	}
	frame := &accesslogv1.Segment{To: now, OpenedAt: p.head.GetOpenedAt(), ExpiresAt: p.head.GetExpiresAt(), Rows: changed}
	if !appends {
		frame = p.whole(now)
	}
	l.mu.Unlock()

	frame.Rows = append(frame.Rows, rowsOf(reads, now)...)
	var err error
	if appends {
		err = l.journal.append(frame)
	} else {
		err = l.journal.rewrite(p, frame)
	}
	if err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.hasWritten = true
	for _, read := range reads {
		p.addDurable(read, now)
	}
	return nil
}

// rowsOf gives the reads of a batch one row for each key.
func rowsOf(reads []awaitedRead, now int64) (rows []*accesslogv1.Row) {
	byKey := map[key]*[kinds]*roaring64.Bitmap{}
	for _, read := range reads {
		if byKey[read.key] == nil {
			byKey[read.key] = new([kinds]*roaring64.Bitmap)
		}
		for kind, numbers := range read.given.lists() {
			if len(numbers) > 0 {
				made(&byKey[read.key][kind]).AddMany(numbers)
			}
		}
	}
	for k, bitmaps := range byKey {
		r := row{key: k, first: now, last: now}
		rows = append(rows, r.stored(*bitmaps))
	}
	return rows
}

func (l *Log) writeWhole(name string, s *accesslogv1.Segment) error {
	frame, err := encodeFrame(s)
	if err != nil {
		return err
	}
	return l.o.Disk.WriteFile(l.files.Path(pathOf(name)), frame)
}

// Close writes what is left, and marks the stop as clean. No other call may be under way or follow.
// If it cannot write, the next start names a gap, as after a crash.
func (l *Log) Close() error {
	err := errors.Join(l.Flush(), l.journal.close())
	if err != nil {
		return err
	}
	if err := l.writeWhole(stoppedName, l.current.whole(l.now())); err != nil {
		return err
	}
	// This need not be durable: a start that finds both files takes the other.
	return l.o.Disk.Remove(l.files.Path(pathOf(journalName)))
}

// local returns a tenant's folder as a bucket.
func local(o Options) bucket.Folder { return bucket.Folder{Disk: o.Disk, Dir: o.Dir} }
