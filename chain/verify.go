package chain

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"
)

// Source gives a verifier a chain. Nothing that it says is trusted.
type Source interface {
	// Checkpoint returns a signed checkpoint of the chain.
	Checkpoint() []byte
	// Shreddings yields the erasure and expiry entries ahead of time. They tell
	// the verifier which few entries it must remember to check an erasure.
	Shreddings(ctx context.Context) iter.Seq2[[]byte, error]
	// Entries yields every entry from a seq on, in batches that the verifier keeps.
	Entries(ctx context.Context, from Seq) iter.Seq2[[][]byte, error]
}

// Verifier recomputes a chain: its encoding, links, rules and Merkle root.
type Verifier struct {
	// Key, if set, is the key that must have signed the checkpoint.
	Key string
	// Trust, if set, is the chain as it was verified before, which this one must extend.
	Trust *Trust
	// Since, if set, is a checkpoint that Key signed, which the chain must extend.
	// Key may then have given way to another, at a restoration that is accepted.
	Since *Checkpoint
	// Quick reads only the entries after Trust, and so replays no rule. It has no
	// effect with Since, or if the checkpoint is shorter than Trust, or of another origin.
	Quick bool
	// AcceptRestores are the seqs of the restorations that Trust or Since may be carried across.
	AcceptRestores []Seq
	// UnsignedTail lets entries follow the checkpoint, as they do in a folder after a crash.
	UnsignedTail bool

	// Report receives each finding, from one goroutine.
	Report func(Finding)
	// Progress, if set, receives the number of entries checked so far.
	Progress func(Seq)
	// Node, if set, receives the root of each complete subtree, in the order of [Tree.Add].
	Node func(level int, root tlog.Hash)
	// Inspect, if set, checks more of each batch of well-formed entries. It is
	// called from several goroutines at once, and must not keep the entries.
	Inspect func(entries []*Entry, shreddings *Shreddings) []Finding
}

// Summary describes a chain that was read to its end.
type Summary struct {
	// The entries from From up to Size were read. From is 0 unless the run was Quick.
	From, Size Seq
	// These count among those entries. A fact that went whole after it lost a part is only Erased.
	Facts, Erased, PartlyErased uint64
	// Incomplete lists the erasures that were ordered and not completed.
	Incomplete []Seq
	Restores   []Restore
	Findings   uint64

	// Key is the key that the chain names, and Checkpoint what that key signed.
	Key        string
	Checkpoint Checkpoint
	// Trust is what the next run should be held to. It is nil after any finding.
	Trust *Trust
}

// Restore is a place at which the chain went on under a new key.
type Restore struct {
	// Seq is the restoration's entry, and so the number of entries that were kept.
	Seq    Seq    `json:"seq"`
	OldKey string `json:"old_key"`
	NewKey string `json:"new_key"`
	// Lost counts the later entries that the old key is known to have signed. More may be lost.
	Lost uint64 `json:"lost"`
}

func (r Restore) describe() string {
	lost := "not known"
	if r.Lost > 0 {
		lost = fmt.Sprint("at least ", r.Lost)
	}
	return fmt.Sprintf("the ledger was restored here from a snapshot, and goes on under the key %s; entries lost: %s", r.NewKey, lost)
}

// Verify reads the chain. What is wrong with the chain is a finding; an error
// means that the source failed, or that ctx ended.
func (v Verifier) Verify(ctx context.Context, source Source) (Summary, error) {
	replay := newReplay(v, source.Checkpoint())
	shreddings := new(Shreddings)
	from := replay.summary.From
	if from == 0 {
		if err := shreddings.read(ctx, source); err != nil {
			return Summary{}, err
		}
		replay.checkRules(shreddings)
	}

	// Batches are examined in parallel, and replayed in order.
	width := runtime.GOMAXPROCS(0) + 1
	examining := make(chan *batch, width)
	spare := make(spareBatches, width+2)
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		// Even if a callback panics, nothing reads the source once the caller may close it.
		cancel()
		for b := range examining {
			<-b.done
		}
	}()
	var group errgroup.Group
	group.Go(func() error {
		defer close(examining)
		for encoded, err := range source.Entries(ctx, from) {
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			b := spare.take()
			b.done = make(chan struct{})
			go b.examine(encoded, v, shreddings)
			examining <- b
		}
		return nil
	})
	for b := range examining {
		<-b.done
		replay.batch(b)
		spare <- b
	}
	if err := group.Wait(); err != nil {
		return Summary{}, err
	}
	return replay.finish(), nil
}

// A batch holds what can be learnt of some entries without the ones before.
type batch struct {
	entries  []examined
	sound    []*Entry
	findings []Finding
	done     chan struct{}
}

type examined struct {
	Entry
	hash Hash
	leaf tlog.Hash
	err  error
}

func (b *batch) examine(encoded [][]byte, v Verifier, shreddings *Shreddings) {
	defer close(b.done)
	if cap(b.entries) < len(encoded) {
		b.entries = make([]examined, len(encoded))
	}
	b.entries = b.entries[:len(encoded)]
	b.sound = b.sound[:0]
	for i, raw := range encoded {
		e := &b.entries[i]
		e.hash = HashEntry(raw)
		e.leaf = tlog.RecordHash(raw)
		e.err = e.DecodeAliased(raw)
		if e.err == nil {
			e.err = e.Validate()
		}
		if e.err == nil && v.Inspect != nil {
			b.sound = append(b.sound, &e.Entry)
		}
	}
	if v.Inspect != nil {
		b.findings = v.Inspect(b.sound, shreddings)
	}
}
