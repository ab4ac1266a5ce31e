package ledger

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// stretch is how closely a finding in the index is located.
const stretch = 1 << 12

// sumPostings adds a hash of each posting, times sign, to the sum of its
// stretch. Two sets of postings can so be compared in any order, and in flat memory.
func sumPostings(sums map[chain.Seq]uint64, sign uint64, each func(visit func(index.Posting))) {
	var current chain.Seq
	var sum uint64
	each(func(p index.Posting) {
		if first := p.Seq - p.Seq%stretch; first != current {
			sums[current] += sign * sum
			current, sum = first, 0
		}
		sum += uint64(number(tag(p.Term>>56), uint64(p.Term)^uint64(number(0, p.Seq))))
	})
	sums[current] += sign * sum
}

func (d *deepCheck) compareIndex() {
	var damaged []index.Span
	sumPostings(d.sums, 1<<64-1, func(visit func(index.Posting)) {
		damaged = d.files.index.Audit(func(p index.Posting) {
			if p.Seq < d.indexed {
				visit(p)
			}
		})
	})
	const remedy = "`lacuna reindex` rebuilds it"
	for _, span := range slices.Concat(d.files.index.Damaged, damaged) {
		d.find(chain.Finding{Seq: span.From, Damage: chain.DamageIndex,
			Detail: fmt.Sprintf("the index's file for the entries up to %d is damaged; %s", span.To-1, remedy)})
	}
	for _, first := range slices.Sorted(maps.Keys(d.sums)) {
		if d.sums[first] != 0 && len(damaged) == 0 {
			d.find(chain.Finding{Seq: first, Damage: chain.DamageIndex,
				Detail: fmt.Sprintf("the index does not match the %d entries from here; %s", stretch, remedy)})
		}
	}
}

func (d *deepCheck) node(level int, root tlog.Hash) {
	if level >= storedLevel {
		if d.nodes = append(d.nodes, root); len(d.nodes) == fetchCount {
			d.compareNodes()
		}
	}
}

// compareNodes holds the computed nodes against those in bbolt, and keeps the first that differs.
func (d *deepCheck) compareNodes() {
	inDB := storedNodes(d.files.head.Load().applied())
	for i, computed := range d.nodes {
		index := d.firstNode + int64(i)
		if index >= inDB || d.badNode != nil {
			break
		}
		if stored, err := d.files.db.Nodes([]int64{index}); err != nil || stored[0] != computed {
			level, n := tlog.SplitStoredHashIndex(index)
			d.badNode = &chain.Finding{Seq: chain.Seq(n) << (level + storedLevel), Damage: chain.DamageIndex,
				Detail: "a stored node of the Merkle tree above this entry is damaged; `lacuna reindex` rebuilds it"}
		}
	}
	d.firstNode, d.nodes = d.firstNode+int64(len(d.nodes)), d.nodes[:0]
}
