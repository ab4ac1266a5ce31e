package accesslog

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	born    = time.Date(2031, 3, 1, 9, 0, 0, 0, time.UTC)
	service = callerNamed("service")
	officer = callerNamed("officer")
)

func callerNamed(name string) Caller {
	return Caller{Principal: chain.Principal{Name: name, Source: entryv1.Source_SOURCE_TOKEN}, Call: "Read"}
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A rig is a log on a disk that can fail, with a clock that moves a microsecond each time that it is read.
type rig struct {
	*Log
	t       testing.TB
	options Options
	disk    *faultdisk.Disk
	clock   atomic.Int64
	known   *Digests
	entries chain.Seq
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, known: new(Digests)}
	dir := t.TempDir()
	r.disk = faultdisk.New(dir)
	r.clock.Store(born.UnixNano())
	r.options = Options{
		Dir: dir, Disk: r.disk.Disk(), Retention: 10 * day, New: true, Now: r.time, Clock: r.time,
		Lineage: state.Lineage{{Key: "example.org/1+0+k"}}, Began: []time.Time{born},
	}
	t.Cleanup(func() { _ = r.journal.close() })
	return r
}

func startRig(t testing.TB) *rig {
	r := newRig(t)
	r.open()
	return r
}

func (r *rig) time() time.Time      { return timeOf(r.clock.Add(1000)) }
func (r *rig) pass(d time.Duration) { r.clock.Add(int64(d)) }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// open is a start after a kill, unless the log was closed.
func (r *rig) open() {
	if r.Log != nil {
		_ = r.journal.close()
	}
	r.Log = sure(Open(r.options))
	r.options.New = false
}

func (r *rig) read(by Caller, seqs ...uint64) error {
	return r.Read(context.Background(), by, &Given{Facts: seqs}, by == officer)
}

// readInHours gives one fact in each of some hours, from a seq on.
func (r *rig) readInHours(first, hours uint64) {
	for i := range hours {
		r.must(r.read(service, first+i))
		r.pass(time.Hour)
		r.must(r.Flush())
	}
}

func (r *rig) digest() {
	r.must(r.Digest(context.Background(), r.known, func(d *entryv1.AccessDigest) error {
		r.entries++
		r.known.add(&chain.Entry{Seq: r.entries, Record: &entryv1.Record{Kind: &entryv1.Record_AccessDigest{AccessDigest: d}}})
		return nil
	}))
}

func (r *rig) ask(q Question) (lines []*lacunav1.Access, gaps []*lacunav1.AccessGap) {
	gaps = sure(r.Answer(context.Background(), q, r.known, func(line *lacunav1.Access) error {
		lines = append(lines, line)
		return nil
	}))
	return lines, gaps
}

func about(seqs ...uint64) Question { return Question{Entries: roaring64.BitmapOf(seqs...)} }

func (r *rig) wantGaps(q Question, want string) {
	r.t.Helper()
	_, gaps := r.ask(q)
	var causes []string
	for _, gap := range gaps {
		causes = append(causes, gap.GetCause())
	}
	if got := fmt.Sprint(causes); got != "["+want+"]" {
		r.t.Errorf("the gaps are %v, want [%s]", gaps, want)
	}
}

func (r *rig) findings() []chain.Finding { return sure(r.Verify(context.Background(), r.known)) }

func (r *rig) segments() (paths []string) {
	for _, name := range sure(listSegments(context.Background(), r.files)) {
		paths = append(paths, filepath.Join(r.options.Dir, Folder, name))
	}
	return paths
}

func (r *rig) countSyncs() *atomic.Int64 {
	syncs := new(atomic.Int64)
	r.disk.Decide(func(op durable.Op) faultdisk.Fault {
		if faultdisk.IsSync(op) {
			syncs.Add(1)
		}
		return faultdisk.Fault{}
	})
	return syncs
}

func flipByte(t testing.TB, path string, at int) {
	data := sure(os.ReadFile(path))
	data[at] ^= 1
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}
