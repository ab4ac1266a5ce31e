package deletionledger

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const expiryInterval = time.Hour

// Options say where a deletion ledger is. Tenant, Dir and Retention are required.
type Options struct {
	Tenant    string
	Dir       string
	Retention time.Duration
	// Storage is nil if the configuration does not say.
	Storage *Storage
	// Eras are those of the tenant's chain, oldest first.
	Eras []Era

	Disk durable.Disk
	Now  func() time.Time
	Log  *slog.Logger
}

// Era is the stretch of a chain that has one origin. Each restore begins one.
type Era struct {
	Origin string
	First  chain.Seq
}

// Ledger is safe for concurrent use. It keeps no file open.
type Ledger struct {
	Options

	mu   sync.Mutex
	last extent
	// doubted is a segment whose first lines failed to sync: they read well, and may not last.
	doubted string
}

// An extent is how far a segment went when it was last written or counted.
type extent struct {
	path  string
	size  int64
	lines int
	torn  bool // the last line has no end
	// Whether it has its first line, and any after that. A crash may have cut either off.
	head, body bool
}

// New returns a deletion ledger, and touches no file yet.
func New(o Options) *Ledger {
	if o.Now == nil {
		o.Now = time.Now
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Storage != nil && o.Storage.Period != 0 && o.Storage.Period != o.Retention {
		o.Log.Warn("the deletion ledger's retention differs from the period for which its storage is said to refuse changes",
			"retention", period(o.Retention), "storage_period", period(o.Storage.Period))
	}
	return &Ledger{Options: o}
}

// Record appends a line for each removal, durably. The removals must have been
// made. After a failure some lines may be there, and repeating them does no harm.
func (l *Ledger) Record(decidedBy chain.Principal, removals []Removal) error {
	return l.append(len(removals), func(i int) Line {
		return Line{
			Event: Removed, Removal: removals[i], Statement: "removed from this store",
			DecidedBy: decidedBy.Name, Source: SourceOf(decidedBy), Issuer: decidedBy.Issuer,
		}
	})
}

func (l *Ledger) append(count int, line func(int) Line) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.Now().UTC().Truncate(time.Second)
	at, err := l.extentOf(filepath.Join(l.Dir, now.Format(segmentName)))
	if err != nil {
		return fmt.Errorf("the deletion ledger: %w", err)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	add := func(line Line) {
		at.lines++
		line.Version, line.Position, line.Time = Version, at.lines, now
		err = errors.Join(err, encoder.Encode(&line))
	}
	if at.torn {
		text.WriteByte('\n') // what a crash left stays, as a line that cannot be read
	}
	if !at.body {
		var opening []Line
		opening, err = l.opening(at)
		for _, line := range opening {
			add(line)
		}
	}
	for i := range count {
		add(line(i))
	}
	if err == nil {
		err = l.Disk.Append(at.path, at.size, text.Bytes())
	}
	if err != nil {
		if !at.body {
			l.doubted = at.path
		}
		return fmt.Errorf("the deletion ledger: %w", err)
	}
	l.doubted, l.last = "", extent{path: at.path, size: at.size + int64(text.Len()), lines: at.lines, head: true, body: true}
	return nil
}

// opening returns those of a segment's first lines that it lacks.
func (l *Ledger) opening(at extent) (lines []Line, _ error) {
	if !at.head {
		lines = append(lines, Line{Event: Segment, Tenant: l.Tenant, Retention: period(l.Retention), Statement: l.Storage.statement()})
	}
	if err := l.Disk.MkdirAll(l.Dir); err != nil {
		return nil, err
	}
	names, err := segments(l.Dir)
	if l.last.path == "" && !slices.ContainsFunc(names, func(other string) bool { return other != filepath.Base(at.path) }) {
		lines = append(lines, Line{Event: Began, Statement: "this deletion ledger began at this time, and earlier removals are not in it"})
	}
	return lines, err
}

// extentOf counts a segment's lines only if it is not as this process left it.
func (l *Ledger) extentOf(path string) (extent, error) {
	at := extent{path: path}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return at, nil
	} else if err != nil {
		return at, err
	}
	if at.size = info.Size(); path == l.last.path && at.size == l.last.size {
		return l.last, nil
	}
	var last []byte
	for raw, err := range rawLines(path) {
		if err != nil {
			return at, err
		}
		if at.lines, at.torn = at.lines+1, raw.torn; raw.text != nil {
			last = append(last[:0], raw.text...)
		}
		if !at.body && path != l.doubted {
			line, problem := parse(raw.text)
			at.head, at.body = at.head || line.Event == Segment, problem == "" && line.Event != Segment
		}
	}
	line, _ := parse(last)
	at.lines = max(at.lines, line.Position) // a hole counts as one line, and may have been many
	return at, nil
}

// Run begins the ledger if it is new, and expires segments until ctx ends.
func (l *Ledger) Run(ctx context.Context) {
	for {
		if err := l.Expire(); err != nil {
			l.Log.Warn("the deletion ledger could not be kept up", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(expiryInterval):
		}
	}
}

// Expire drops each segment whose last possible line is older than the
// retention, and then says so. It begins a ledger that has no segment.
func (l *Ledger) Expire() error {
	names, err := segments(l.Dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(names) == 0 {
		return l.append(0, nil)
	}
	for _, name := range names {
		if start, _ := time.Parse(segmentName, name); !l.Now().Before(start.Add(day).Add(l.Retention)) {
			err = errors.Join(err, l.drop(name))
		}
	}
	return err
}

func (l *Ledger) drop(name string) error {
	path := filepath.Join(l.Dir, name)
	if err := errors.Join(l.Disk.Remove(path), l.Disk.SyncDir(l.Dir)); err != nil {
		return fmt.Errorf("segment %s has expired, and the storage did not drop it: %w", name, err)
	}
	l.mu.Lock()
	l.last.path = cmp.Or(l.last.path, path) // an empty folder no longer means a new ledger
	l.mu.Unlock()
	return l.append(1, func(int) Line {
		return Line{Event: Expired, Dropped: name, Statement: "this segment had passed the retention, and was dropped"}
	})
}
