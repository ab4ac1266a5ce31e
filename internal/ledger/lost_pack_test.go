package ledger_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestTheFactsOfARemovedPackAreNamedAsDamagedAndNotAsErased(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	seqs := ledgertest.Append(t, l, fact("s", "first"), fact("s", "second"), fact("s", "third"))
	erase(t, l, seqs[1])
	ledgertest.Close(t, l)
	if err := os.Remove(filepath.Join(o.Dir, "blobs", "00000001.pack")); err != nil {
		t.Fatal(err)
	}

	files := must(ledger.Inspect(o.Dir, o.KeysDir))
	defer files.Close()
	var damaged []chain.Seq
	for _, finding := range ledgertest.Findings(t, files.Source()) {
		if finding.Damage == chain.DamageMissingBlob && slices.Contains(seqs, finding.Seq) {
			damaged = append(damaged, finding.Seq)
		}
	}
	if slices.Sort(damaged); !slices.Equal(damaged, []chain.Seq{seqs[0], seqs[2]}) {
		t.Errorf("of the facts %v, the second erased, %v are damaged", seqs, damaged)
	}
}
