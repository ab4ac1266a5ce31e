package accesslog

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// digestDelay is how long after its end a day gets its entry. So a script that
// takes less than this on a new ledger never meets one, even across midnight.
const digestDelay = time.Hour

// A digest is what the chain says of a day.
type digest struct {
	seq       chain.Seq
	segments  int
	hash      []byte
	expiresAt time.Time
}

// Digests are those of a chain. It is safe for concurrent use while it is filled.
type Digests struct {
	mu    sync.Mutex
	byDay map[Day]digest
	// unread is an entry of that kind which is damaged.
	unread error
}

// ReadDigests finds them through a ledger's index.
func ReadDigests(ctx context.Context, s *state.State) (*Digests, error) {
	d := new(Digests)
	for e, err := range s.Records(ctx, chain.KindAccessDigest, 0) {
		if _, damaged := fault.DamagedSeq(err); damaged {
			d.unread = err
			continue
		}
		if err != nil {
			return nil, err
		}
		d.add(e)
	}
	return d, nil
}

// Inspect is a [chain.Verifier]'s, and gathers the digests that it passes.
func (d *Digests) Inspect(entries []*chain.Entry, _ *chain.Shreddings) []chain.Finding {
	for _, e := range entries {
		if e.Record.GetAccessDigest() != nil {
			d.add(e)
		}
	}
	return nil
}

// add lets the first entry for a day stand, so that no later one can cover a change up.
func (d *Digests) add(e *chain.Entry) {
	record := e.Record.GetAccessDigest()
	of := Day{record.GetDay().AsTime(), eraOf(record.GetOrigin()), record.GetMember()}
	d.mu.Lock()
	defer d.mu.Unlock()
	if earlier, known := d.byDay[of]; known && earlier.seq < e.Seq {
		return
	}
	if d.byDay == nil {
		d.byDay = map[Day]digest{}
	}
	d.byDay[of] = digest{e.Seq, int(record.GetSegments()), slices.Clone(record.GetDigest()), record.GetExpiresAt().AsTime()}
}

// A tally adds up the sound segments of a day, in the order of their names.
type tally struct {
	hashes []byte
	// damaged is set if one of the day's files did not pass its own check.
	damaged bool
}

func (t *tally) count() int { return len(t.hashes) / hashSize }

func (t *tally) hash() []byte {
	hash := chain.DigestOf(t.hashes)
	return hash[:]
}

type tallies map[Day]*tally

func (all tallies) of(d Day) *tally {
	if all[d] == nil {
		all[d] = new(tally)
	}
	return all[d]
}

// contradicts reports whether a day's files are not those that were digested. Once it has expired, some may be gone.
func (t *tally) contradicts(d digest, now time.Time) bool {
	if t.count() < d.segments && !now.Before(d.expiresAt) {
		return false
	}
	return !bytes.Equal(t.hash(), d.hash)
}

// Digest gives record the entry of each day that is over, had reads, and has none yet: in a cluster, for each member.
// Only one goroutine may call it.
func (l *Log) Digest(ctx context.Context, known *Digests, record func(*entryv1.AccessDigest) error) error {
	l.mu.Lock()
	now := timeOf(l.now())
	l.mu.Unlock()
	// After this, every access from before that time's hour is in a segment.
	if l.Flush() != nil {
		return nil // Failure has it, and the digests wait
	}
	all, err := l.gather(ctx, false)
	if err != nil {
		return err
	}
	var due []Day
	var waiting error
	byDay := map[Day][]string{}
	for _, name := range all.names {
		d := dayOf(name)
		if _, done := known.byDay[d]; done || l.withoutReads[d] || now.Before(d.end().Add(digestDelay)) {
			continue
		}
		if !all.hasWholeDay(d) {
			waiting = all.unreachable()
			continue
		}
		if byDay[d] == nil {
			due = append(due, d)
		}
		byDay[d] = append(byDay[d], name)
	}
	for _, d := range due {
		made, err := digestOf(ctx, all, d, byDay[d])
		if err == nil && made != nil {
			err = record(made)
		}
		if err != nil {
			return err
		}
		if made == nil {
			l.withoutReads[d] = true
		}
	}
	return waiting
}

// digestOf returns nil for a day on which nothing was given.
func digestOf(ctx context.Context, all *shelf, d Day, segments []string) (*entryv1.AccessDigest, error) {
	made := &entryv1.AccessDigest{Day: timestamppb.New(d.Start), Member: d.member}
	var sum tally
	var expiries []int64
	hasReads := false
	for _, name := range segments {
		f, err := all.read(ctx, name)
		if isDamaged(err) || isGone(err) {
			continue // it stays a finding, and a gap
		}
		if err != nil {
			return nil, err
		}
		sum.hashes = append(sum.hashes, f.hash()...)
		expiries = append(expiries, f.GetExpiresAt())
		made.Origin = lineageOf(f.Segment).Current().Origin()
		hasReads = hasReads || slices.ContainsFunc(f.GetRows(), isRead)
	}
	if !hasReads {
		return nil, nil
	}
	made.Segments = uint64(sum.count())
	made.Digest = sum.hash()
	made.ExpiresAt = timestamppb.New(timeOf(slices.Min(expiries)))
	return made, nil
}

func isRead(r *accesslogv1.Row) bool { return r.GetRefusal() == "" }

// Expire removes the segments that are past both the present retention and the one
// that they were written under, so that no change of the configuration destroys evidence early.
func (l *Log) Expire(ctx context.Context, known *Digests) (removed int, _ error) {
	return l.ExpireIn(ctx, l.files, known)
}

// ExpireIn is Expire for the data half of a snapshot store.
func (l *Log) ExpireIn(ctx context.Context, files bucket.Bucket, known *Digests) (removed int, _ error) {
	segments, err := listSegments(ctx, files)
	if err != nil {
		return 0, err
	}
	for _, name := range segments {
		if l.isRetained(name) {
			break
		}
		f, err := readSegment(ctx, files, name)
		if err != nil && !isDamaged(err) {
			return removed, err
		}
		if !l.hasExpired(name, f, known) {
			continue
		}
		if err := files.Remove(ctx, pathOf(name)); err != nil {
			return removed, err
		}
		removed++
	}
	return removed, nil
}

// isRetained goes by the present retention alone.
func (l *Log) isRetained(name string) bool {
	return l.o.Clock().Before(dayOf(name).end().Add(l.o.Retention))
}

func (l *Log) hasExpired(name string, f file, known *Digests) bool {
	now := l.o.Clock()
	return !l.isRetained(name) && !now.Before(timeOf(f.GetExpiresAt())) && !now.Before(known.byDay[dayOf(name)].expiresAt)
}
