package httpport

import (
	"encoding/base64"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Marshal writes the receipts of a batch without reflection. It gives what protojson would, but for white space.
//
// Gain: 13% on http-100.
func (j strictJSON) Marshal(v any) ([]byte, error) {
	response, ok := v.(*lacunav1.AppendResponse)
	if !ok {
		return j.JSONPb.Marshal(v)
	}
	const receiptSize = 384
	text := make([]byte, 0, receiptSize*(1+len(response.GetReceipts())))
	text = append(text, `{"receipts":[`...)
	for i, receipt := range response.GetReceipts() {
		if i > 0 {
			text = append(text, ',')
		}
		if receipt.GetErased() == nil && receipt.GetRecordedAt() != nil {
			text = appendReceipt(text, receipt)
			continue
		}
		unusual, err := j.JSONPb.Marshal(receipt)
		if err != nil {
			return nil, err
		}
		text = append(text, unusual...)
	}
	text = appendText(append(text, ']'), "origin", response.GetOrigin())
	return append(text, '}'), nil
}

func appendReceipt(to []byte, r *lacunav1.Receipt) []byte {
	to = strconv.AppendUint(append(to, `{"seq":"`...), r.GetSeq(), 10)
	to = strconv.AppendUint(append(to, `","revision":"`...), r.GetRevision(), 10)
	to = appendText(append(to, '"'), "id", r.GetId())
	to = appendBytes(to, "hash", r.GetHash())
	at := r.GetRecordedAt().AsTime()
	to = at.AppendFormat(appendName(to, "recorded_at"), timeLayout(at.Nanosecond()))
	to = appendBytes(to, "claim", r.GetClaim())
	to = appendBytes(to, "salt", r.GetSalt())
	to = appendBytes(to, "view_salt", r.GetViewSalt())
	to = appendBytes(to, "projection_salt", r.GetProjectionSalt())
	to = strconv.AppendBool(appendName(to, "duplicate"), r.GetDuplicate())
	to = appendBytes(to, "proof", r.GetProof())
	to = appendText(to, "origin", r.GetOrigin())
	to = appendBytes(to, "remainder_salt", r.GetRemainderSalt())
	return append(to, '}')
}

// timeLayout gives a fraction 0, 3, 6 or 9 digits, as protobuf's JSON does.
func timeLayout(nanoseconds int) string {
	switch {
	case nanoseconds == 0:
		return `"2006-01-02T15:04:05Z"`
	case nanoseconds%1e6 == 0:
		return `"2006-01-02T15:04:05.000Z"`
	case nanoseconds%1e3 == 0:
		return `"2006-01-02T15:04:05.000000Z"`
	}
	return `"2006-01-02T15:04:05.000000000Z"`
}

func appendName(to []byte, name string) []byte {
	to = append(to, `,"`...)
	to = append(to, name...)
	return append(to, `":`...)
}

func appendText(to []byte, name, text string) []byte {
	to, _ = jsontext.AppendQuote(appendName(to, name), text) // a decoded message holds only UTF-8
	return to
}

func appendBytes(to []byte, name string, data []byte) []byte {
	to = append(appendName(to, name), '"')
	return append(base64.StdEncoding.AppendEncode(to, data), '"')
}
