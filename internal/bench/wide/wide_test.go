package wide

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
)

func TestOnlyWhatOutgrowsItsJobIsFlagged(t *testing.T) {
	for _, c := range []struct {
		linear       bool
		small, large float64
		met          bool
	}{
		{false, 10, 31, true}, {false, 10, 33, false},
		{false, 0.1, 2, true}, {false, 0.1, 3, false},
		{true, 10, 19_000, true}, {true, 10, 21_000, false},
	} {
		runs := map[string]report.Runs{"small": {c.small}, report.Lacuna: {c.large}}
		if r := (probe{linear: c.linear}).judge(runs, "small", 10_000, 10_000_000); *r.Must.Met != c.met {
			t.Errorf("%+v was held against %v×", c, r.Must.Factor)
		}
	}
}
