// Package tlog is the second peer: a Tessera log on its POSIX driver, inside
// the benchmark's process.
package tlog

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/api/layout"
	"github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"
	"k8s.io/klog/v2"

	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

// MaxPayload is the largest entry that a tiled log can hold.
const MaxPayload = tessera.DefaultEntrySizeLimit

const origin = "bench.invalid/tessera"

// Batching is when Tessera writes what it has queued.
type Batching struct {
	Size uint
	Age  time.Duration
}

// Log holds payloads and nothing else. It does not look for duplicates.
type Log struct {
	// Dir holds the log's files.
	Dir string

	verifier     note.Verifier
	appender     *tessera.Appender
	reader       tessera.LogReader
	shutdown     func(context.Context) error
	stop         context.CancelFunc
	acknowledged atomic.Uint64
}

// New makes an empty log in dir.
func New(dir string, batching Batching) (_ *Log, err error) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	l := &Log{Dir: dir}
	private, public, err := note.GenerateKey(rand.Reader, origin)
	if err != nil {
		return nil, err
	}
	signer, err := note.NewSigner(private)
	if err != nil {
		return nil, err
	}
	l.verifier, err = note.NewVerifier(public)
	if err != nil {
		return nil, err
	}
	driver, err := posix.New(context.Background(), posix.Config{Path: dir})
	if err != nil {
		return nil, err
	}
	// The log's context outlasts an interrupt, since appends that are queued can end only by being written.
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	options := tessera.NewAppendOptions().WithCheckpointSigner(signer).WithBatching(batching.Size, batching.Age).
		WithCheckpointInterval(time.Second / 2).WithGarbageCollectionInterval(0)
	l.appender, l.shutdown, l.reader, err = tessera.NewAppender(ctx, driver, options)
	if err != nil {
		l.stop()
		return nil, err
	}
	return l, nil
}

// Appender returns a function, for one caller, that appends events and returns
// once they are durable. It does not wait for a checkpoint.
func (l *Log) Appender() func(context.Context, []workload.Event) error {
	var futures []tessera.IndexFuture
	return func(ctx context.Context, events []workload.Event) error {
		futures = futures[:0]
		for _, event := range events {
			futures = append(futures, l.appender.Add(ctx, tessera.NewEntry(event.Payload)))
		}
		for _, future := range futures {
			if _, err := future(); err != nil {
				return err
			}
		}
		l.acknowledged.Add(uint64(len(events)))
		return nil
	}
}

// Finish waits for a checkpoint over everything, and ends the log's background work. Reads go on.
func (l *Log) Finish() error {
	defer l.stop()
	return l.shutdown(context.Background())
}

// Len is the number of events appended.
func (l *Log) Len() uint64 { return l.acknowledged.Load() }

// Read fetches event i, counting from 0, and returns the size of its payload.
func (l *Log) Read(ctx context.Context, i uint64) (size int, err error) {
	bundle, err := client.GetEntryBundle(ctx, l.reader.ReadEntryBundle, i/layout.EntryBundleWidth, l.Len())
	if err != nil {
		return 0, err
	}
	return len(bundle.Entries[i%layout.EntryBundleWidth]), nil
}

// Prove is Read with the event's inclusion proof.
func (l *Log) Prove(ctx context.Context, i uint64) (size int, err error) {
	builder, err := client.NewProofBuilder(ctx, l.Len(), l.reader.ReadTile)
	if err != nil {
		return 0, err
	}
	if _, err := builder.InclusionProof(ctx, i); err != nil {
		return 0, err
	}
	return l.Read(ctx, i)
}

// Verify runs Tessera's fsck on a finished log.
func (l *Log) Verify(ctx context.Context) error {
	return fsck.New(origin, l.verifier, l.reader, leafHashes, fsck.Opts{N: uint(2 * runtime.NumCPU())}).Check(ctx)
}

func leafHashes(raw []byte) ([][]byte, error) {
	var bundle api.EntryBundle
	if err := bundle.UnmarshalText(raw); err != nil {
		return nil, err
	}
	hashes := make([][]byte, len(bundle.Entries))
	for i, entry := range bundle.Entries {
		hashes[i] = rfc6962.DefaultHasher.HashLeaf(entry)
	}
	return hashes, nil
}

// Close removes the log.
func (l *Log) Close() error {
	return errors.Join(l.Finish(), os.RemoveAll(l.Dir))
}
