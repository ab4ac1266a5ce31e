package chain

import (
	"context"
	"errors"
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
	// Entries yields every entry in order, in batches that the verifier keeps.
	// It may go on past the checkpoint.
	Entries(ctx context.Context) iter.Seq2[[][]byte, error]
}

// Verifier recomputes a chain: its encoding, links, rules and Merkle root.
type Verifier struct {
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
	Size          Seq
	Facts, Erased uint64
	// Incomplete lists the erasures that were ordered and not completed.
	Incomplete []Seq
	Findings   uint64

	// Key is the key that the chain itself names, and Checkpoint what that key signed.
	Key        string
	Checkpoint Checkpoint
}

// Verify reads the whole chain. What is wrong with the chain is a finding; an
// error means that the source failed, or that ctx ended.
func (v Verifier) Verify(ctx context.Context, source Source) (Summary, error) {
	shreddings, err := readShreddings(ctx, source)
	if err != nil {
		return Summary{}, err
	}
	replay := newReplay(v, source.Checkpoint(), shreddings)

	// Batches are examined in parallel, and replayed in order.
	width := runtime.GOMAXPROCS(0) + 1
	examining, spare := make(chan *batch, width), make(chan *batch, width+2)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(examining)
		for encoded, err := range source.Entries(ctx) {
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			b := new(batch)
			select {
			case b = <-spare:
			default:
			}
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
	var sound []*Entry
	for i, raw := range encoded {
		e := &b.entries[i]
		e.hash, e.leaf = HashEntry(raw), tlog.RecordHash(raw)
		if e.err = e.Decode(raw); e.err == nil {
			e.err = e.Validate()
		}
		if e.err == nil && v.Inspect != nil {
			sound = append(sound, &e.Entry)
		}
	}
	if v.Inspect != nil {
		b.findings = v.Inspect(sound, shreddings)
	}
}
