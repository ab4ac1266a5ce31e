package export_test

import (
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestARemainderWithAValueFromAnotherPartOfHisIsSetApart(t *testing.T) {
	l := ledgertest.New(t)
	seqs := ledgertest.Append(t, l,
		fact("s", `{"borrower":"c-9","borrower_name":"Bob Ross","z":1}`, "c-9", "/borrower", zoe, "/z"),
		fact("s", `{"borrower":"c-9","branch":"Essen","z":2}`, "c-9", "/borrower", zoe, "/z"),
		fact("t", `{"who":{"name":"Bob Ross","city":"Essen"}}`, "c-9", "/who"),
	)
	got := run(t, l, &request{Subject: zoe})
	lacks(t, got, "Bob")
	if !slices.Equal(got.GetSetApart(), []uint64{uint64(seqs[0])}) {
		t.Errorf("got %v", got)
	}
}
