package deletionledger

import (
	"bytes"
	"cmp"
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

// Options say where a deletion ledger is. Tenant, Dir and Retention are required.
type Options struct {
	Tenant    string
	Dir       string
	Retention time.Duration
	// Storage is nil if the configuration does not say.
	Storage *Storage
	// Eras are those of the tenant's chain, oldest first.
	Eras History
	// Member is this daemon's id in its cluster, and Voters returns the ids of all that vote. A single daemon has neither.
	Member string
	Voters func() []string

	Disk durable.Disk
	Now  func() time.Time
	Log  *slog.Logger
}

// Ledger is safe for concurrent use. It keeps no file open.
type Ledger struct {
	Options

	mu   sync.Mutex
	last extent
	// doubted is a segment whose first lines failed to sync: they read well, and may not last.
	doubted string
	// failed is set while the last append has failed. A line of it that stated the origin may not last.
	failed bool
}

// An extent is how far a segment went when it was last written or counted.
type extent struct {
	path  string
	size  int64
	lines int
	torn  bool // the last line has no end
	// Whether it has its first line, and any after that. A crash may have cut either off.
	head, body bool
	// origin is that of the last line.
	origin string
	// voters are those that this process last named in the segment.
	voters []string
}

// New returns a deletion ledger, and touches no file yet.
func New(o Options) *Ledger {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Voters == nil {
		o.Voters = func() []string { return nil }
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

// append writes count lines, after any that the segment still lacks at its start.
func (l *Ledger) append(count int, line func(int) Line) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.appendLocked(count, line); err != nil {
		return fmt.Errorf("the deletion ledger: %w", err)
	}
	return nil
}

func (l *Ledger) appendLocked(count int, line func(int) Line) error {
	now := l.Now().UTC().Truncate(time.Second)
	names, err := segments(l.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	at, err := l.extentOf(filepath.Join(l.Dir, l.segmentFor(names, now)))
	if err != nil {
		return err
	}
	opening, err := l.opening(at, names)
	if err != nil {
		return err
	}
	if voters := l.Voters(); len(voters) > 0 && !slices.Equal(voters, at.voters) {
		opening = append(opening, Line{Event: Members, Members: voters, Statement: "each of these members writes segments of its own"})
		at.voters = voters
	}
	if len(opening)+count == 0 {
		l.last = at
		return nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	add := func(line Line) {
		at.lines++
		line.Version = Version
		line.Position = at.lines
		line.Time = now
		line.Origin = l.Eras.Origin()
		err = errors.Join(err, encoder.Encode(&line))
	}
	if at.torn {
		text.WriteByte('\n') // what a crash left stays, as a line that cannot be read
	}
	for _, line := range opening {
		add(line)
	}
	for i := range count {
		add(line(i))
	}
	if err == nil {
		err = l.Disk.Append(at.path, at.size, text.Bytes())
	}
	l.failed = err != nil
	if err != nil {
		if !at.body {
			l.doubted = at.path
		}
		return err
	}
	l.doubted = ""
	l.last = extent{path: at.path, size: at.size + int64(text.Len()), lines: at.lines, head: true, body: true, origin: l.Eras.Origin(), voters: at.voters}
	return nil
}

// opening returns the lines that a segment lacks before it can take others.
func (l *Ledger) opening(at extent, names []string) ([]Line, error) {
	var lines []Line
	if !at.head {
		head, err := l.head(at, seriesOf(names, l.Member))
		if err != nil {
			return nil, err
		}
		lines = append(lines, head)
	}
	isOther := func(name string) bool { return name != filepath.Base(at.path) }
	if !at.body && l.last.path == "" && !slices.ContainsFunc(seriesOf(names, l.Member), isOther) {
		began := Line{Event: Began, Statement: "this deletion ledger began at this time, and earlier removals are not in it"}
		if l.Member != "" || slices.ContainsFunc(names, isOther) {
			began.Statement = "this daemon's segments began at this time, and earlier removals are not in them"
		}
		lines = append(lines, began)
	}
	if at.head && len(l.Eras) > 0 && (at.origin != l.Eras.Origin() || l.failed) {
		lines = append(lines, Line{Event: Origin, Eras: l.Eras, Statement: "the lines from here on are of this origin"})
	}
	if at.body {
		return lines, nil
	}
	return lines, l.Disk.MkdirAll(l.Dir)
}

// head returns a segment's first line. It names the segment before, so that a reader can miss that one.
func (l *Ledger) head(at extent, names []string) (Line, error) {
	head := Line{Event: Segment, Tenant: l.Tenant, Retention: period(l.Retention), Eras: l.Eras, Statement: l.Storage.statement()}
	// What this process wrote last counts even if it has vanished since.
	if l.last.path != "" {
		names = append(slices.Clone(names), filepath.Base(l.last.path))
	}
	for _, name := range names {
		if name < filepath.Base(at.path) {
			head.Previous = max(head.Previous, name)
		}
	}
	if head.Previous == "" {
		return head, nil
	}
	previous, err := l.extentOf(filepath.Join(l.Dir, head.Previous))
	head.PreviousLines = previous.lines
	return head, err
}

// extentOf counts a segment's lines only if it is not as this process left it.
func (l *Ledger) extentOf(path string) (extent, error) {
	at := extent{path: path}
	// If lines have vanished, the numbering goes on, so that a reader sees the gap.
	if path == l.last.path {
		at.lines = l.last.lines
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return at, nil
	}
	if err != nil {
		return at, err
	}
	at.size = info.Size()
	if path == l.last.path && at.size == l.last.size {
		return l.last, nil
	}
	known := at.lines
	at.lines = 0
	var last []byte
	for raw, err := range rawLines(path) {
		if err != nil {
			return at, err
		}
		at.lines++
		at.torn = raw.torn
		if raw.text != nil {
			last = append(last[:0], raw.text...)
		}
		if !at.body && path != l.doubted {
			line, problem := parse(raw.text)
			at.head = at.head || line.Event == Segment
			at.body = problem == "" && line.Event != Segment
		}
	}
	line, _ := parse(last)
	at.lines = max(at.lines, known, line.Position) // a hole counts as one line, and may have been many
	at.origin = line.Origin
	return at, nil
}
