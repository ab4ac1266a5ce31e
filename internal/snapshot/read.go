package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"filippo.io/age"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// Source says which store to read, with no daemon.
type Source struct {
	// Store holds both halves, unless Keys names another store to take the keys half from.
	Store, Keys string
	// Identities open a keys half that is encrypted.
	Identities []age.Identity
	Access     bucket.Access
}

// A reading is one pass over one snapshot. It is the snapshot's [chain.Source].
type reading struct {
	*heading
	data     bucket.Bucket
	segments []span
	keys     *keysView // nil if there is no keys half

	// blobs, if set, checks the blobs of each segment. earlier are snapshots
	// whose checkpoints are checked on the way, shortest first.
	blobs   *blobCheck
	earlier []*heading
	tree    chain.Tree

	mu       sync.Mutex
	report   func(chain.Finding)
	findings uint64
}

func (s Source) openData() (bucket.Bucket, error) { return openHalf(s.Access, s.Store, dataHalf) }

func (s Source) errEmpty() error { return fmt.Errorf("%s holds no snapshot", s.Store) }

// read prepares a reading. A store may lack its keys half, unless its secrets are needed.
func (s Source) read(ctx context.Context, data bucket.Bucket, h *heading, secrets bool) (*reading, error) {
	location := cmp.Or(s.Keys, s.Store)
	keys, err := openHalf(s.Access, location, keysHalf)
	if err != nil {
		return nil, err
	}
	r := &reading{heading: h, data: data, keys: &keysView{secretReader: secretReader{keys: keys, identities: s.Identities}, of: h}}
	if r.segments, err = listSegments(ctx, data, h.era()); err != nil {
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
		return nil, fmt.Errorf("the keys half in %s is older than snapshot %s, and may lack erasures; use the current one", location, h.id())
	}
	if secrets {
		r.blobs = newBlobCheck(r)
	}
	return r, nil
}

// verify runs a verifier over the snapshot, and adds the store's own findings.
func (r *reading) verify(ctx context.Context, v chain.Verifier) (chain.Summary, error) {
	r.report, v.Report = v.Report, r.find
	v.Quick = v.Quick && r.blobs == nil
	summary, err := v.Verify(ctx, r)
	if err != nil {
		return summary, err
	}
	if r.findings == 0 && (summary.Key != r.key() || !r.hasEras(summary.Restores)) {
		r.damaged(0, "its manifest names other keys than its chain does")
	}
	if summary.Findings = r.findings; r.findings > 0 {
		summary.Trust = nil
	}
	return summary, nil
}

func (r *reading) hasEras(restores []chain.Restore) bool {
	return !slices.ContainsFunc(restores, func(restore chain.Restore) bool {
		return r.Lineage.Reach(restore.OldKey, endless) != restore.Seq
	})
}

func (r *reading) find(f chain.Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.findings++
	r.report(f)
}

func (r *reading) damaged(seq chain.Seq, detail string) {
	r.find(chain.Finding{Seq: seq, Damage: chain.DamageStore, Detail: fmt.Sprintf("snapshot %s: %s", r.id(), detail)})
}

// Checkpoint implements [chain.Source].
func (r *reading) Checkpoint() []byte { return []byte(r.heading.Checkpoint) }

// Shreddings implements [chain.Source]. Without a keys half it takes a pass of its own.
func (r *reading) Shreddings(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if r.keys != nil {
			for _, record := range r.keys.covering().records {
				if record.Seq >= r.checkpoint.Size || !yield(record.entry, nil) {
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
				if e.Decode(it.entry) == nil && !e.IsFact() && !yield(slices.Clone(it.entry), nil) {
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
				entries[i] = it.entry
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
		if h := r.earlier[0]; h.checkpoint.Size == r.tree.Size() {
			if r.earlier = r.earlier[1:]; h.checkpoint.Root != r.tree.Root() {
				r.find(chain.Finding{Seq: r.tree.Size() - 1, Damage: chain.DamageCheckpoint,
					Detail: fmt.Sprintf("the entries up to this one do not give the checkpoint of snapshot %s", h.id())})
			}
		}
	}
}

// A fetched is the part of a segment that continues the entries before it.
type fetched struct {
	from    chain.Seq
	items   []item
	problem string
	err     error
}

// fetch reads one segment ahead of its caller.
func (r *reading) fetch(ctx context.Context, next chain.Seq) iter.Seq[fetched] {
	return func(yield func(fetched) bool) {
		ctx, cancel := context.WithCancel(ctx)
		ahead := make(chan fetched)
		defer func() {
			cancel()
			for range ahead {
			}
		}()
		go func() {
			defer close(ahead)
			for _, s := range r.segments {
				if to := min(s.to, r.checkpoint.Size); next < to && s.from < to {
					f := r.fetchOne(ctx, s, span{next, to})
					if ahead <- f; f.err != nil {
						return
					}
					next = to
				}
			}
		}()
		for f := range ahead {
			if !yield(f) {
				return
			}
		}
	}
}

func (r *reading) fetchOne(ctx context.Context, s, wanted span) fetched {
	f, name := fetched{from: wanted.from}, s.name(r.era())
	stored, sound, err := readSegment(ctx, r.data, r.era(), s)
	if f.err = cmp.Or(ctx.Err(), err); f.err != nil {
		return f
	} else if !sound {
		f.problem = fmt.Sprintf("segment %s does not match its checksum", name)
	} else if s.from > wanted.from {
		f.problem = fmt.Sprintf("no segment holds the entries from here up to %d", s.from)
	}
	seq := s.from
	for _, it := range stored {
		if seq >= wanted.from && seq < wanted.to {
			f.items = append(f.items, it)
		}
		seq++
	}
	return f
}
