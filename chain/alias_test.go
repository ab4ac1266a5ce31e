package chain_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestResultsOutliveTheBytesThatTheyCameFrom(t *testing.T) {
	ref := chain.BlobRef{BlobID: chain.BlobID{Number: 1, KeyCheck: 1}}
	fact := chain.Fact{ID: "id", Stream: "stream", Revision: 1, Type: "type", Labels: []chain.Label{{Key: "k", Value: "v"}}, Payload: ref}
	encoded, err := (&chain.Entry{Seq: 1, Principal: chain.Daemon, Fact: fact}).Append(nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, read := range map[string]func([]byte) (any, error){
		"Decode": func(b []byte) (any, error) { return chain.Decode(b) },
		"Entry.Decode": func(b []byte) (any, error) {
			e := new(chain.Entry)
			return e, e.Decode(b)
		},
		"Proof.AddPath": func(b []byte) (any, error) {
			p := new(chain.Proof)
			p.AddPath(1, b, b, nil)
			return p, nil
		},
	} {
		want, _ := read(encoded)
		input := bytes.Clone(encoded)
		got, err := read(input)
		clear(input)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("the result of %s changed with its input (%v)", name, err)
		}
	}
}
