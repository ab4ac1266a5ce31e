package auditcmd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var errNotReceipts = errors.New("not a receipt as `lacuna append --json`, `import --receipts` or the API gives it")

// readReceiptOf returns the receipt of a seq from a file of one or more. It prefers
// the one with the hash, since a file that outlives a restore can have a seq twice.
func readReceiptOf(path string, seq uint64, hash []byte) (found present.ReceiptJSON, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return found, err
	}
	defer f.Close()
	empty := true
	for r, err := range receiptsIn(asText(f)) {
		empty = false
		switch {
		case err != nil:
			return r, fmt.Errorf("%s is %w: %w", path, errNotReceipts, err)
		case r.Seq != seq:
		case bytes.Equal(r.Hash, hash):
			return r, nil
		case found.Seq == 0:
			found = r
		}
	}
	if empty {
		return found, fmt.Errorf("%s is %w: it is empty", path, errNotReceipts)
	}
	if found.Seq == 0 {
		return found, fmt.Errorf("%s holds no receipt of seq %d", path, seq)
	}
	return found, nil
}

// receiptsIn yields the receipts in a row of JSON values. Each is one receipt, or the API's whole answer to an append.
func receiptsIn(file io.Reader) iter.Seq2[present.ReceiptJSON, error] {
	return func(yield func(present.ReceiptJSON, error) bool) {
		decoder := jsontext.NewDecoder(file)
		for {
			value, err := decoder.ReadValue()
			if errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				yield(present.ReceiptJSON{}, err)
				return
			}
			receipts := []gjson.Result{gjson.ParseBytes(value)}
			if list := receipts[0].Get("receipts"); list.IsArray() {
				receipts = list.Array()
			}
			for _, receipt := range receipts {
				if !yield(parseReceipt([]byte(receipt.Raw))) {
					return
				}
			}
		}
	}
}

// parseReceipt takes the command line's form, with bytes in hex, or protobuf's, with bytes in base64.
func parseReceipt(value []byte) (r present.ReceiptJSON, err error) {
	err = json.Unmarshal(value, &r)
	if err != nil {
		api := new(lacunav1.Receipt)
		apiErr := protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(value, api)
		// Hex reads as base64 too, but gives more bytes.
		if apiErr != nil || len(api.GetHash()) > len(chain.Hash{}) {
			return r, err
		}
		r = present.NewReceiptJSON("", api)
	}
	if r.Seq == 0 {
		return r, errors.New("it has no seq")
	}
	return r, nil
}
