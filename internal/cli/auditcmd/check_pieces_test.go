package auditcmd

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestWhatIsLeftFitsOnlyThePayloadThatItWasCutFrom(t *testing.T) {
	left, gaps, err := chain.Join([]byte("{\"a\":\x00\x00, \"b\":[null,\x00\x01,\x00\x00]}"), [][]byte{nil, []byte("7")})
	if err != nil {
		t.Fatal(err)
	}
	for original, want := range map[string]bool{
		`{"a":{"x":"}"}, "b":[null,7,12]}`:  true,
		`{"a":null, "b":[null,7,"\ud800"]}`: true,
		`{"a":1, "b":[null,8,2]}`:           false,
		`{"a":1, "b":[0,7,2]}`:              false,
		`{"a":1, "c":2, "b":[null,7,2]}`:    false,
		`{"a":1, "b":[null,7,2,3]}`:         false,
		`{"a":1, "b":[null,7,]}`:            false,
		`{"a":1, "b":[null,7,2]} `:          false,
	} {
		if fits([]byte(original), left, gaps) != want {
			t.Errorf("%s: want %t", original, want)
		}
	}
}
