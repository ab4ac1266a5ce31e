// Package ledger opens one tenant's files, recovers them from any crash, and puts
// the tenant's parts together. It has no rules of its own:
//
//	ingest, records   check and seal what callers send, and submit it
//	sequencer         links a group, commits it to the journal (log.go) and applies it
//	state             is what the applied groups add up to
//	flusher.go        moves them on to the packs and to bbolt, in the background
//	query, audit      read the state
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ingest"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/signer"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// Options say where a ledger is and how it behaves. Only the folders are required.
type Options struct {
	// Dir holds the data, and KeysDir the secrets and the signing key.
	Dir, KeysDir string
	// Tenant goes into the origin of a new ledger.
	Tenant string
	// RequireContext lists the types that are refused without view, projection and engine commit.
	RequireContext []string
	// Roots say where the root key lives. By default that is KeysDir.
	Roots keyring.Roots
	// Quota, if set, may refuse new facts and uploads.
	Quota func() error
	// Cluster is set in a member of one.
	Cluster Cluster

	Reserve *durable.Reserve
	Disk    durable.Disk
	Now     func() time.Time
	Log     *slog.Logger
}

func (o Options) withDefaults() Options {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Quota == nil {
		o.Quota = func() error { return nil }
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	return o
}

// Ledger is an open tenant. Code that needs only some of its parts takes those. It is safe for concurrent use.
type Ledger struct {
	*state.State    // Entry, Past, Content, Standing
	*ingest.Intake  // Append, Upload
	*records.Writer // Record, Order, Shred
	*query.Queries  // Get, Read, Subscribe, Download
	*audit.Proofs   // Checkpoint, Prove, Disclose

	files     *Files
	sequencer *sequencer.Sequencer
	flusher   *flusher
	// shredded is, in a member, the seq before which every erasure and expiry is shredded here.
	shredded atomic.Uint64

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open opens a ledger, making it if its folders are new, and recovers it from
// any crash. If the folders do not belong together it changes nothing.
func Open(o Options) (*Ledger, error) {
	o = o.withDefaults()
	if err := refuseRestoring(o.Dir); err != nil {
		return nil, err
	}
	if !Exists(o.Dir) && o.Cluster == nil {
		if err := create(o); err != nil {
			return nil, fmt.Errorf("create a ledger in %s: %w", o.Dir, err)
		}
	}
	l, err := open(o)
	if err != nil {
		return nil, err
	}
	if err := l.bringUpToDate(); err != nil {
		return nil, errors.Join(err, l.files.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	if err := l.TendKeys(ctx); err != nil {
		o.Log.Warn(err.Error())
	}
	l.stop = stop
	l.workers.Go(func() { l.flusher.run(ctx) })
	l.workers.Go(func() { l.flusher.mergeIndex(ctx) })
	if o.Cluster == nil {
		l.workers.Go(func() { l.RunExpiry(ctx) })
	}
	return l, nil
}

// bringUpToDate appends what a ledger must have before it takes any other entry. A crash leaves the rest to the next start.
func (l *Ledger) bringUpToDate() error {
	if l.files.options.Cluster != nil {
		return nil // only a leader appends
	}
	if err := l.Upgrade(context.Background()); err != nil {
		return fmt.Errorf("go on in format %d: %w", chain.Format, err)
	}
	return l.ExtendHolds(context.Background())
}

// assemble gives a state its parts, and starts nothing.
func assemble(files *Files, s *state.State, key *signer.Signer) *Ledger {
	o := files.options
	l := &Ledger{State: s, Queries: query.New(s), files: files, stop: func() {}}
	l.shredded.Store(uint64(files.member.Shredded))
	var log sequencer.Log = &journalLog{journal: files.journal, reserve: o.Reserve, state: s, log: o.Log}
	var offer ingest.Offer
	if o.Cluster != nil {
		log = clusterLog{o.Cluster}
		offer = o.Cluster.Offer
	}
	l.sequencer = sequencer.New(s, log)
	l.flusher = newFlusher(files, s, l.sequencer, key)
	l.Writer = records.New(s, files.blobs, l.sequencer, o.Reserve)
	l.Proofs = audit.NewProofs(s, key, l.Writer)
	l.Intake = ingest.New(ingest.Options{
		State: s, Blobs: files.blobs, Sequencer: l.sequencer, Records: l.Writer, Reserve: o.Reserve,
		Admit: l.flusher.admit, Offer: offer, RequireContext: o.RequireContext, Log: o.Log,
	})
	return l
}

// RunExpiry shreds the uploads that expire, until ctx ends. A single daemon's ledger does that by itself, and in a cluster the leader.
func (l *Ledger) RunExpiry(ctx context.Context) {
	ticks := time.Tick(time.Second)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := l.ExpireUploads(ctx); err != nil && ctx.Err() == nil {
			l.files.options.Log.Warn(err.Error())
		}
	}
}

// Close makes the ledger's files self-sufficient and releases them. No other
// call may be under way or follow. After an error, the next Open recovers.
func (l *Ledger) Close() error {
	l.stopWorkers()
	err := l.flusher.rest()
	if err == nil {
		err = errors.Join(l.files.blobs.Retire(), l.files.db.Recommit())
	}
	return errors.Join(err, l.files.Close())
}

func (l *Ledger) stopWorkers() {
	l.stop()
	l.workers.Wait()
}

// Flush returns once everything that is committed now is in bbolt and the packs.
func (l *Ledger) Flush() error { return fault.OfDisk(l.flusher.flush()) }

// Blobs returns the ledger's blob store, for copying. All changes go through the ledger.
func (l *Ledger) Blobs() *blobstore.Store { return l.files.blobs }

// UseTier gives the blob store its object storage, before any content is read.
func (l *Ledger) UseTier(tier bucket.Bucket, cacheSize int64) error {
	return l.files.UseTier(tier, cacheSize)
}

// Source returns the ledger as it is now, for a verifier.
func (l *Ledger) Source() (audit.Source, error) {
	signed, size, err := l.Checkpoint()
	return l.files.source(size, signed), err
}

// Shreddings yields the erasure and expiry entries among the first size, as they are stored.
func (l *Ledger) Shreddings(ctx context.Context, size chain.Seq) iter.Seq2[[]byte, error] {
	return l.files.source(size, nil).Shreddings(ctx)
}

// Status is a ledger at one moment.
type Status struct {
	Size          chain.Seq
	Facts, Erased uint64
	// Unflushed counts the entries that are so far only in the journal.
	Unflushed uint64
	// Unwritable says why facts are refused, or will be once the backlog is full.
	Unwritable error
	// ClockLead is how far the last entry's recorded time is ahead of the clock, or 0.
	ClockLead time.Duration
	// UnreadNames counts the live names that do not open.
	UnreadNames int
	// Upkeep says why uploads do not expire, room is not given back, or the index is not merged.
	Upkeep error
}

// Status takes the same time on a ledger of any size.
func (l *Ledger) Status() Status {
	head := l.Head()
	facts, erased := l.Count(0, head.Size)
	return Status{
		Size: head.Size, Facts: facts, Erased: erased, Unflushed: uint64(head.Size - head.Flushed()),
		Unwritable: cmp.Or(l.sequencer.Failure(), fault.OfDisk(l.files.options.Reserve.Hold()), l.flusher.last.Load().err),
		ClockLead:  l.ClockLead(), UnreadNames: len(l.UnreadNames()),
		Upkeep: errors.Join(l.ExpiryFailure.Err(), l.ReclaimFailure.Err(), l.flusher.mergeFailure.Err()),
	}
}
