package audit

import (
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// stretch is how closely a finding in the index is located.
const stretch = 1 << 12

const reindexRemedy = "`lacuna reindex` rebuilds it"

// A postingsCheck compares the postings that the entries give with those in the index. It adds
// a hash of each of the former to the sum of its stretch, and takes each of the latter away.
// So they can come in any order, and memory stays flat.
type postingsCheck struct {
	index   *index.Index
	terms   terms.Seed
	indexed chain.Seq
	sums    []atomic.Uint64 // by stretch
}

func newPostingsCheck(s Source) *postingsCheck {
	indexed := min(s.Index.Next(), s.To)
	return &postingsCheck{s.Index, terms.SeedOf(s.Chain.ID()), indexed, make([]atomic.Uint64, indexed/stretch+1)}
}

func hashOf(p index.Posting) uint64 {
	return uint64(terms.Of(terms.Tag(p.Term>>56), p.Term^terms.Of(0, p.Seq)))
}

// add is safe for concurrent use.
func (c *postingsCheck) add(entries []*chain.Entry) {
	var postings []index.Posting
	for _, e := range entries {
		if e.Seq >= c.indexed {
			continue
		}
		postings = c.terms.AppendPostings(postings[:0], e)
		var sum uint64
		for _, p := range postings {
			sum += hashOf(p)
		}
		c.sums[e.Seq/stretch].Add(sum)
	}
}

func (c *postingsCheck) finish(find func(chain.Finding)) {
	stored := make([]uint64, len(c.sums))
	damaged := c.index.Audit(func(p index.Posting) {
		if p.Seq < c.indexed {
			stored[p.Seq/stretch] += hashOf(p)
		}
	})
	for _, span := range slices.Concat(c.index.Damaged, damaged) {
		find(chain.Finding{Seq: span.From, Damage: chain.DamageIndex,
			Detail: fmt.Sprintf("the index's file for the entries up to %d is damaged; %s", span.To-1, reindexRemedy)})
	}
	for i := range stored {
		if stored[i] != c.sums[i].Load() && len(damaged) == 0 {
			find(chain.Finding{Seq: chain.Seq(i) * stretch, Damage: chain.DamageIndex,
				Detail: fmt.Sprintf("the index does not match the %d entries from here; %s", stretch, reindexRemedy)})
		}
	}
}

// A nodesCheck compares the Merkle nodes that the verifier computes with those in bbolt.
type nodesCheck struct {
	chain    *committed.Chain
	compared int64
	waiting  []tlog.Hash
	// first is the finding for the first node that differs.
	first *chain.Finding
}

// collector returns the callback for [chain.Verifier.Node].
func (c *nodesCheck) collector() func(int, tlog.Hash) {
	const batch = 1024
	keep := committed.KeepStored(&c.waiting)
	return func(level int, root tlog.Hash) {
		keep(level, root)
		if len(c.waiting) == batch {
			c.compare()
		}
	}
}

func (c *nodesCheck) compare() {
	if below, differs := c.chain.CompareNodes(c.compared, c.waiting); differs && c.first == nil {
		c.first = &chain.Finding{Seq: below, Damage: chain.DamageIndex, Detail: "a stored node of the Merkle tree above this entry is damaged; " + reindexRemedy}
	}
	c.compared += int64(len(c.waiting))
	c.waiting = c.waiting[:0]
}

func (c *nodesCheck) finish(find func(chain.Finding)) {
	c.compare()
	if c.first != nil {
		find(*c.first)
	}
}
