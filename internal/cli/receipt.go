package cli

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// receiptJSON is a receipt as `append --json` prints it and `check --receipt` reads it.
type receiptJSON struct {
	Seq            uint64      `json:"seq"`
	Revision       uint64      `json:"revision"`
	ID             string      `json:"id"`
	Hash           hexBytes    `json:"hash"`
	Claim          hexBytes    `json:"claim"`
	Salt           hexBytes    `json:"salt"`
	ViewSalt       hexBytes    `json:"view_salt,omitempty"`
	ProjectionSalt hexBytes    `json:"projection_salt,omitempty"`
	RecordedAt     time.Time   `json:"recorded_at"`
	Duplicate      bool        `json:"duplicate"`
	Erased         bool        `json:"erased"`
	Marker         *markerJSON `json:",embed"`
	Origin         string      `json:"origin"`
	Proof          string      `json:"proof,omitempty"`
}

// markerJSON stands beside `"erased": true`.
type markerJSON struct {
	Erasure  uint64    `json:"erasure"`
	ErasedAt time.Time `json:"erased_at"`
	Policy   string    `json:"policy,omitempty"`
}

type hexBytes []byte

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// newReceiptJSON takes the fact's id, which a receipt holds only if the daemon made it.
func newReceiptJSON(id string, r *lacunav1.Receipt) receiptJSON {
	return receiptJSON{
		Seq: r.GetSeq(), Revision: r.GetRevision(), ID: cmp.Or(r.GetId(), id), Hash: r.GetHash(), Claim: r.GetClaim(),
		Salt: r.GetSalt(), ViewSalt: r.GetViewSalt(), ProjectionSalt: r.GetProjectionSalt(), RecordedAt: r.GetRecordedAt().AsTime(),
		Duplicate: r.GetDuplicate(), Erased: r.GetErased() != nil, Marker: newMarkerJSON(r.GetErased()), Proof: string(r.GetProof()),
		Origin: r.GetOrigin(),
	}
}

func newMarkerJSON(m *lacunav1.Marker) *markerJSON {
	if m == nil {
		return nil
	}
	return &markerJSON{Erasure: m.GetErasure(), ErasedAt: m.GetErasedAt().AsTime(), Policy: m.GetPolicy()}
}

var errNotReceipts = errors.New("not what `lacuna append --json` or `import --receipts` writes")

// readReceiptOf returns the receipt of a seq from a file of one or more. It prefers
// the one with the hash, since a file that outlives a restore can have a seq twice.
func readReceiptOf(path string, seq uint64, hash []byte) (receiptJSON, error) {
	f, err := os.Open(path)
	if err != nil {
		return receiptJSON{}, err
	}
	defer f.Close()
	var first *receiptJSON
	for decoder := jsontext.NewDecoder(f); ; {
		var r receiptJSON
		err := json.UnmarshalDecode(decoder, &r)
		switch {
		case errors.Is(err, io.EOF) && first != nil:
			return *first, nil
		case errors.Is(err, io.EOF):
			return r, fmt.Errorf("%s holds no receipt of seq %d", path, seq)
		case err != nil:
			return r, fmt.Errorf("%s is %w: %w", path, errNotReceipts, err)
		case r.Seq != seq:
		case bytes.Equal(r.Hash, hash):
			return r, nil
		case first == nil:
			first = &r
		}
	}
}

func (a *app) printReceipt(id string, r *lacunav1.Receipt) error {
	receipt := newReceiptJSON(id, r)
	if a.json {
		return a.printJSON(receipt)
	}
	if r.GetErased() != nil {
		a.noticef("This fact was appended before and has been %s. Nothing was stored.", describeMarker(r.GetErased()))
	} else if r.GetDuplicate() {
		a.noticef("This fact was appended before. Here is its first receipt.")
	}
	var rows fields
	rows.add("seq", fmt.Sprint(r.GetSeq()))
	rows.add("origin", r.GetOrigin())
	rows.add("revision", fmt.Sprint(r.GetRevision()))
	rows.add("id", receipt.ID)
	rows.add("recorded", formatTime(r.GetRecordedAt()))
	rows.add("hash", hex.EncodeToString(r.GetHash()))
	rows.add("claim", hex.EncodeToString(r.GetClaim()))
	rows.add("salt", hex.EncodeToString(r.GetSalt()))
	rows.add("view salt", hex.EncodeToString(r.GetViewSalt()))
	rows.add("projection salt", hex.EncodeToString(r.GetProjectionSalt()))
	a.printTable(rows)
	if receipt.Proof != "" {
		a.printf("\n%s", safeLines(receipt.Proof))
	}
	return nil
}

// fields is a table of names and values that leaves out the empty ones.
type fields [][]string

func (f *fields) add(name, value string) {
	if value != "" {
		*f = append(*f, []string{name, value})
	}
}

// describeMarker completes "the fact was …".
func describeMarker(m *lacunav1.Marker) string {
	text := fmt.Sprintf("erased by erasure %d on %s", m.GetErasure(), m.GetErasedAt().AsTime().Format(time.RFC3339))
	if m.GetPolicy() != "" {
		text += " under the policy " + safe(m.GetPolicy())
	}
	return text
}
