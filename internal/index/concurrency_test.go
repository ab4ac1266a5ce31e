package index_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

func TestReadersMissNothingWhilePostingsMoveToRunsAndMerge(t *testing.T) {
	const term, steps, step = index.Term(0x9e3779b97f4a7c15), 60, 100
	x, err := index.Open(durable.Disk{}, t.TempDir(), chain.LedgerID{1}, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer x.Close()

	adding, stop := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for _, work := range []func() error{
		func() error { _, err := x.Persist(); return err },
		func() error { return x.Merge(context.Background()) },
		func() error {
			least, seen := x.Next(), chain.Seq(0)
			if damaged := x.Audit(func(index.Posting) { seen++ }); len(damaged) > 0 || seen < least {
				t.Errorf("an audit saw %d of %d postings, and damage in %v", seen, least, damaged)
			}
			return nil
		},
		func() error {
			all := index.Span{To: x.Next()}
			forward, backward := slices.Collect(x.Each(term, all, false)), slices.Collect(x.Each(term, all, true))
			slices.Reverse(backward)
			if count := x.Count(term, all); count != uint64(all.To) || len(forward) != int(all.To) || !slices.Equal(forward, backward) {
				t.Errorf("of %d postings, %d were counted, %d found forward and %d backward", all.To, count, len(forward), len(backward))
			}
			return nil
		},
	} {
		workers.Go(func() {
			for ; adding.Err() == nil; time.Sleep(time.Millisecond) {
				if err := work(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for seq := range chain.Seq(steps * step) {
		if x.Add([]index.Posting{{Term: term, Seq: seq}}, seq+1); seq%step == step-1 {
			x.Freeze(true)
			time.Sleep(time.Millisecond)
		}
	}
	stop()
	workers.Wait()
}
