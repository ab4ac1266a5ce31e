package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lacuna-ledger/lacuna/internal/bench/daemon"
	"github.com/lacuna-ledger/lacuna/internal/bench/postgres"
	"github.com/lacuna-ledger/lacuna/internal/bench/process"
	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

const mib = 1 << 20

// bench is what the rows share. They run one after another, on one goroutine.
type bench struct {
	options
	progress    *log.Logger
	source      *workload.Source
	certificate *daemon.Certificate
	// patience is how long a daemon is given for the work that a run has left.
	patience time.Duration
	// root holds every file that the benchmark makes.
	root    string
	paths   int
	results []report.Result
	// running is the ledger of the run in progress, if that is Lacuna's.
	running *ledger

	// These are made when a row first needs them.
	server            *postgres.Server
	table             *table
	log               *tileLog
	ledger, copy, big *ledger
	snapshotStore     string
	blob              []byte
	peers             cleanups
}

func newBench(o options, progress *log.Logger) (_ *bench, err error) {
	b := &bench{options: o, progress: progress, patience: 8 * o.duration}
	b.binary, err = exec.LookPath(o.binary)
	if err != nil {
		return nil, err
	}
	b.source, err = workload.New(o.workload)
	if err != nil {
		return nil, err
	}
	b.facts = cmp.Or(o.facts, min(1_000_000, 1024*mib/b.source.MeanSize()))
	b.bigFacts = cmp.Or(o.bigFacts, 10*b.facts)
	b.root, err = makeRoot(o.dir)
	if err != nil {
		return nil, err
	}
	if o.tls {
		b.certificate, err = daemon.NewCertificate(b.root)
		if err != nil {
			return nil, errors.Join(err, os.RemoveAll(b.root))
		}
	}
	progress.Printf("%d cores, %s, payloads of %d bytes, files in %s", runtime.NumCPU(), runtime.Version(), b.source.MeanSize(), b.root)
	return b, nil
}

func makeRoot(parent string) (root string, err error) {
	parent, err = filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(parent, &stat); err != nil {
		return "", fmt.Errorf("%s: %w", parent, err)
	}
	if stat.Type == unix.TMPFS_MAGIC {
		return "", fmt.Errorf("%s is in memory, where a sync costs nothing: give -dir a folder on a disk", parent)
	}
	root, err = os.MkdirTemp(parent, "lacuna-bench-")
	if err != nil {
		return "", err
	}
	// PostgreSQL may run as another user, who must get through to its own folder.
	return root, os.Chmod(root, 0o711)
}

// newPath names a file or folder that does not exist yet.
func (b *bench) newPath(kind string) string {
	b.paths++
	return filepath.Join(b.root, fmt.Sprintf("%s-%d", kind, b.paths))
}

func (b *bench) close(ctx context.Context) error {
	err := b.dropPeers(ctx)
	for _, l := range []*ledger{b.ledger, b.copy, b.big} {
		if l != nil {
			err = errors.Join(err, l.close(ctx))
		}
	}
	return err
}

// ledgerFor gives a row its ledger. One that is shared is stopped afterwards,
// so that no row inherits another's caches or memory.
func (b *bench) ledgerFor(ctx context.Context, g ground, after *cleanups) (l *ledger, err error) {
	switch g {
	case scratch, empty:
		facts := b.scratchFacts()
		if g == empty {
			facts = 0
		}
		l, err = b.newLedger(ctx, facts)
		if err == nil {
			after.add(l.close)
		}
		return l, err
	case prepared:
		l, err = b.sharedLedger(ctx, &b.ledger, b.facts)
	case copied:
		l, err = b.copiedLedger(ctx)
	case big:
		l, err = b.bigLedger(ctx)
	}
	if err == nil {
		after.add(l.stop)
	}
	return l, err
}

// scratchFacts is how many facts a ledger is given before a row appends to it.
func (b *bench) scratchFacts() int {
	if b.fresh {
		return 0
	}
	return min(b.workload.Streams, b.facts/10)
}

func (b *bench) sharedLedger(ctx context.Context, shared **ledger, facts int) (_ *ledger, err error) {
	if *shared == nil {
		b.progress.Printf("preparing a ledger of %d facts", facts)
		*shared, err = b.newLedger(ctx, facts)
	}
	return *shared, err
}

// copiedLedger uses the last copy again, unless rows have changed a fifth of it.
func (b *bench) copiedLedger(ctx context.Context) (_ *ledger, err error) {
	if old := b.copy; old != nil {
		if old.acknowledged.Load()-old.Len()+old.erased < old.Len()/5 {
			return old, nil
		}
		b.copy = nil
		if err := old.close(ctx); err != nil {
			return nil, err
		}
	}
	original, err := b.sharedLedger(ctx, &b.ledger, b.facts)
	if err != nil {
		return nil, err
	}
	b.copy, err = original.clone(ctx)
	return b.copy, err
}

// copyFolder makes a durable copy that shares no blocks with the original.
func copyFolder(ctx context.Context, from, to string) error {
	defer syscall.Sync()
	return process.Run(ctx, process.Command("cp", "--archive", "--reflink=never", "--sparse=never", from, to))
}

// readFiles brings a folder into the page cache.
func readFiles(dir string) error {
	return eachFile(dir, func(f *os.File) error {
		_, err := io.Copy(io.Discard, f)
		return err
	})
}

// diskUse is the space that folders take, in whole blocks.
func diskUse(dirs ...string) (total int64, _ error) {
	for _, dir := range dirs {
		err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				total += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return total, nil
}
