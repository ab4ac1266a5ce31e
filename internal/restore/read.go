package restore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// A reading is one pass over one snapshot. It is the snapshot's [chain.Source].
type reading struct {
	*snapstore.Heading
	data     bucket.Bucket
	segments []snapstore.Span
	keys     *keysView // nil if there is no keys half

	// fetch yields the entries from a seq on, a segment at a time, and openLarge opens a large blob's file.
	fetch     func(ctx context.Context, from chain.Seq) iter.Seq[fetched]
	openLarge func(context.Context, chain.BlobNumber) (blobstore.Chunks, error)
	// subject is what messages call it, and damage the error if it does not verify.
	subject string
	damage  error

	// blobs, if set, checks the blobs of each segment. earlier are snapshots
	// whose checkpoints are checked on the way, shortest first.
	blobs   *blobCheck
	earlier []*snapstore.Heading
	tree    chain.Tree

	mu       sync.Mutex
	report   func(chain.Finding)
	findings uint64
}

// read prepares a reading. A store may lack its keys half, unless its secrets are needed.
func (s Source) read(ctx context.Context, data bucket.Bucket, h *snapstore.Heading, secrets bool) (*reading, error) {
	location := cmp.Or(s.Keys, s.Store)
	keys, err := snapstore.OpenHalf(s.Access, location, snapstore.KeysHalf)
	if err != nil {
		return nil, err
	}
	view := &keysView{SecretReader: snapstore.SecretReader{Keys: keys, Identities: s.Identities}, of: h}
	view.secret = view.Secret
	r := &reading{Heading: h, data: data, keys: view, subject: "snapshot " + h.ID().String(), damage: snapstore.ErrDamaged}
	r.fetch = r.fetchSegments
	r.openLarge = func(ctx context.Context, number chain.BlobNumber) (blobstore.Chunks, error) {
		return snapstore.OpenLarge(ctx, data, h.Era(), number)
	}
	r.segments, err = snapstore.ListSegments(ctx, data, h.Era())
	if err != nil {
		return nil, err
	}
	if _, err := r.keys.refresh(ctx); err != nil {
		return nil, err
	}
	switch {
	case len(r.keys.lists) == 0 && !secrets && s.Keys == "":
		r.keys = nil
	case len(r.keys.lists) == 0:
		return nil, fmt.Errorf("%s has no keys half, and the data half opens nothing without it; name its store with --keys", location)
	case r.keys.covering() == nil:
		return nil, fmt.Errorf("the keys half in %s is older than snapshot %s, and may lack erasures; use the current one", location, h.ID())
	}
	if secrets {
		r.blobs = newBlobCheck(r)
	}
	return r, nil
}

// verify runs a verifier over the snapshot. r.findings counts its findings and the store's own.
func (r *reading) verify(ctx context.Context, v chain.Verifier) (chain.Summary, error) {
	r.report = v.Report
	v.Report = r.find
	v.Quick = v.Quick && r.blobs == nil
	summary, err := v.Verify(ctx, r)
	if err != nil {
		return summary, err
	}
	if r.findings == 0 && (summary.Key != r.Key() || !r.hasEras(summary.Restores)) {
		r.damaged(0, "its manifest names other keys than its chain does")
	}
	return summary, nil
}

func (r *reading) hasEras(restores []chain.Restore) bool {
	return !slices.ContainsFunc(restores, func(restore chain.Restore) bool {
		return r.Lineage.Reach(restore.OldKey, math.MaxUint64) != restore.Seq
	})
}

func (r *reading) find(f chain.Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.findings++
	r.report(f)
}

func (r *reading) damaged(seq chain.Seq, detail string) {
	r.find(chain.Finding{Seq: seq, Damage: chain.DamageStore, Detail: r.subject + ": " + detail})
}

// Checkpoint implements [chain.Source].
func (r *reading) Checkpoint() []byte { return []byte(r.Heading.Checkpoint) }

// Shreddings implements [chain.Source]. Without a keys half it takes a pass of its own.
func (r *reading) Shreddings(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if r.keys != nil {
			for _, record := range r.keys.covering().records {
				if record.Seq >= r.Head.Size || !yield(record.Item.Entry, nil) {
					return
				}
			}
			return
		}
		var e chain.Entry
		for segment := range r.fetch(ctx, 0) {
			if segment.err != nil {
				yield(nil, segment.err)
				return
			}
			for _, it := range segment.items {
				if e.DecodeAliased(it.Entry) == nil && !e.IsFact() && !yield(slices.Clone(it.Entry), nil) {
					return
				}
			}
		}
	}
}

// verifierBatch is how many entries the verifier gets at a time, to share among its goroutines.
const verifierBatch = 1024

// Entries implements [chain.Source].
func (r *reading) Entries(ctx context.Context, from chain.Seq) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		for segment := range r.fetch(ctx, from) {
			if segment.problem != "" {
				r.damaged(segment.from, segment.problem)
			}
			entries := make([][]byte, len(segment.items))
			for i, it := range segment.items {
				entries[i] = it.Entry
			}
			if segment.err == nil && r.blobs != nil {
				segment.err = r.blobs.segment(ctx, segment.items, entries)
			}
			if segment.err != nil {
				yield(nil, segment.err)
				return
			}
			if from == 0 {
				r.checkEarlier(entries)
			}
			for batch := range slices.Chunk(entries, verifierBatch) {
				if !yield(batch, nil) {
					return
				}
			}
		}
	}
}

func (r *reading) checkEarlier(entries [][]byte) {
	for i := 0; i < len(entries) && len(r.earlier) > 0; i++ {
		r.tree.Add(tlog.RecordHash(entries[i]), nil)
		if h := r.earlier[0]; h.Head.Size == r.tree.Size() {
			r.earlier = r.earlier[1:]
			if h.Head.Root != r.tree.Root() {
				r.find(chain.Finding{Seq: r.tree.Size() - 1, Damage: chain.DamageCheckpoint,
					Detail: fmt.Sprintf("the entries up to this one do not give the checkpoint of snapshot %s", h.ID())})
			}
		}
	}
}

// A fetched is the part of a segment that continues the entries before it.
type fetched struct {
	from    chain.Seq
	items   []snapstore.Item
	problem string
	err     error
}

func (r *reading) fetchSegments(ctx context.Context, next chain.Seq) iter.Seq[fetched] {
	return func(yield func(fetched) bool) {
		for _, s := range r.segments {
			to := min(s.To, r.Head.Size)
			if next >= to || s.From >= to {
				continue
			}
			f := r.fetchOne(ctx, s, snapstore.Span{From: next, To: to})
			if !yield(f) || f.err != nil {
				return
			}
			next = to
		}
	}
}

func (r *reading) fetchOne(ctx context.Context, s, wanted snapstore.Span) fetched {
	f := fetched{from: wanted.From}
	name := s.Name(r.Era())
	stored, sound, err := snapstore.ReadSegment(ctx, r.data, r.Era(), s)
	f.err = cmp.Or(ctx.Err(), err)
	if f.err != nil {
		return f
	}
	if !sound {
		f.problem = fmt.Sprintf("segment %s does not match its checksum", name)
	} else if s.From > wanted.From {
		f.problem = fmt.Sprintf("no segment holds the entries from here up to %d", s.From)
	}
	end := min(wanted.To-s.From, chain.Seq(len(stored)))
	start := max(wanted.From, s.From) - s.From
	f.items = stored[min(start, end):end]
	return f
}
