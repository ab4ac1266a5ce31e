// Package accesslog records which principal was given the content or the names of which
// facts, and who was refused. It holds seqs and blob numbers, and no text of a caller's.
//
// Accesses gather in a period (period.go), which a journal makes durable (write.go). When its hour
// ends the period becomes a segment, a file that never changes (segment.go). The segments cover
// time without a break, so whatever loses one leaves a hole that an answer names (answer.go, gaps.go).
// Each day's digest goes into the chain (digests.go), against which verify.go checks the files.
// In a cluster each member has a log, and the leader answers from them all (members.go, shelf.go).
package accesslog

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// DefaultRetention covers a year, and the month that an answer to a person may take.
	DefaultRetention = 400 * day
	// Folder is where the segments are, in a tenant's folder and in the data half of a snapshot store.
	Folder = "access"

	day = 24 * time.Hour
	// maxWaiting is how many closed periods stay in memory while they cannot be written.
	maxWaiting = 8
)

// Options say where a log is, and whose. All but Disk, New and Membership are required.
type Options struct {
	// Dir is the tenant's folder.
	Dir       string
	Disk      durable.Disk
	Retention time.Duration
	Lineage   state.Lineage
	// Began has the time of each era's first entry.
	Began []time.Time
	// New says that nobody can have read the ledger yet.
	New bool
	// Now is the time that an entry would be recorded at, and Clock the time of day, by which segments expire.
	Now, Clock func() time.Time
	Membership
}

// Caller is who makes a call, and why.
type Caller struct {
	// Principal is zero for a credential that was not believed.
	Principal     chain.Principal
	Call, Purpose string
}

// Given is what one response holds.
type Given struct {
	// Facts and Reasons are seqs, and Names and Blobs the numbers of blobs.
	Facts, Names, Blobs, Reasons []uint64
}

func (g *Given) lists() [kinds][]uint64 { return [kinds][]uint64{g.Facts, g.Names, g.Blobs, g.Reasons} }

// IsEmpty reports whether nothing was given.
func (g *Given) IsEmpty() bool { return len(g.Facts)+len(g.Names)+len(g.Blobs)+len(g.Reasons) == 0 }

// Log is one tenant's access log. It is safe for concurrent use.
type Log struct {
	o       Options
	files   bucket.Folder
	failure fault.Last
	// hurry wakes Run when a period has closed.
	hurry chan struct{}
	// withoutReads has the days that Digest need not read again.
	withoutReads map[Day]bool

	// turn is held by whoever writes, and owns the next two fields.
	turn     chan struct{}
	journal  journal
	prepared bool

	mu sync.Mutex
	// latest never decreases, so that no access falls into a day that has its digest.
	latest  int64
	current *period
	waiting []*period
	batch   *batch
	// leads is set while this member leads.
	leads []*accesslogv1.Lead
	// passesForStopped is set until the file of the last clean stop is durably gone. A crash would then leave no gap.
	passesForStopped bool
	// hasWritten is set by the first write. Until then, what a killed process left in the journal may not be durable.
	hasWritten bool
}

// A batch is the reads whose answers wait for one sync. They count as given only once that has succeeded.
type batch struct {
	reads []awaitedRead
	done  chan struct{}
	err   error
}

type awaitedRead struct {
	key   key
	given Given
}

// now needs mu.
func (l *Log) now() int64 {
	l.latest = max(l.latest, l.o.Now().UnixNano())
	return l.latest
}

// Record notes what a caller is given. It is written within a second, and does not wait for that.
func (l *Log) Record(by Caller, given *Given) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.advance()
	l.current.add(key{Caller: by}, given, now)
}

// Read is Record for a read. If awaited is set, it returns only once the read is durable; after
// an error the caller must give nothing. It keeps given, which must not change any more.
func (l *Log) Read(ctx context.Context, by Caller, given *Given, awaited bool) error {
	k := key{Caller: by, awaited: awaited}
	l.mu.Lock()
	now := l.advance()
	if !l.passesForStopped && (!awaited || l.hasWritten && l.current.has(k, given)) {
		l.current.add(k, given, now)
		l.mu.Unlock()
		return nil
	}
	if l.batch == nil {
		l.batch = &batch{done: make(chan struct{})}
	}
	b := l.batch
	b.reads = append(b.reads, awaitedRead{k, *given})
	l.mu.Unlock()

	select {
	case <-b.done:
	case l.turn <- struct{}{}:
		if !b.isDone() {
			_ = l.write() // the batch has the outcome
		}
		<-l.turn
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.err != nil {
		l.Refuse(by, lacunav1.RefusalUnlogged)
		return unlogged(b.err)
	}
	return nil
}

func (b *batch) isDone() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

func unlogged(cause error) error {
	kind := fault.ErrUnavailable
	if durable.IsFull(cause) {
		kind = fault.ErrDiskFull
	}
	return fmt.Errorf("%w, and this read must be in the access log before it is answered; "+
		"plans, erasures, holds and the reads of a credential with only the role reader go on: %w", kind, cause)
}

// Refuse counts a call that was refused. Only the first of its kind in an hour causes a write.
func (l *Log) Refuse(by Caller, refusal string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.advance()
	l.current.touch(key{Caller: by, refusal: refusal}, now).refused++
}

// advance returns the time, and closes the current period if that is due. It needs mu.
func (l *Log) advance() int64 {
	now := l.now()
	if l.current.isOver(now) {
		l.closePeriod(now)
	}
	return now
}

// closePeriod needs mu, and a current period that is opened.
func (l *Log) closePeriod(now int64) {
	if len(l.waiting) == maxWaiting {
		// Only the oldest of these can be in the journal, so nothing that is durable is dropped.
		l.current = l.current.dropped(now)
		return
	}
	l.current.head.Leads = l.leads
	l.waiting = append(l.waiting, l.current)
	l.current = l.current.close(now)
	select {
	case l.hurry <- struct{}{}:
	default:
	}
}

// Failure says why the last write failed, if it did.
func (l *Log) Failure() error { return l.failure.Err() }
