package auditcmd

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Evidence is kept for years, and passes through shells, editors and mail. How it was saved must never look like tampering.

// asText undoes a byte-order mark, and the UTF-16 that PowerShell redirects into.
func asText(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

func readSavedOrStdin(stdin io.Reader, path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(asText(stdin))
	}
	return readSaved(path)
}

func readSaved(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(asText(f))
}

func isProof(file []byte) bool { return gjson.GetBytes(file, "entries").Exists() }

// An answer is a response of Prove, Disclose or GetCertificate as protobuf's JSON. Over HTTP, a stream wraps each in a result.
type answer struct {
	Proof  []byte  `json:"proof"`
	Data   []byte  `json:"data"`
	Result *answer `json:"result"`
}

// fileInAnswer returns the file that a row of answers carries, if they carry one and nothing else.
func fileInAnswer(file []byte) (inner []byte, ok bool) {
	decoder := jsontext.NewDecoder(bytes.NewReader(file))
	for {
		var a answer
		if err := json.UnmarshalDecode(decoder, &a, json.RejectUnknownMembers(true)); err != nil {
			return inner, errors.Is(err, io.EOF) && len(inner) > 0
		}
		if a.Result != nil {
			a = *a.Result
		}
		inner = append(inner, a.Proof...)
		inner = append(inner, a.Data...)
	}
}

// signedCheckpoint returns the signed note in what `lacuna checkpoint` printed, with or without --json, or in the API's answer.
func signedCheckpoint(file []byte) (signed []byte, ok bool) {
	if gjson.ValidBytes(file) {
		if isProof(file) {
			return nil, false // whatever else it holds
		}
		text := gjson.GetBytes(file, "checkpoint").String()
		var err error
		file, err = base64.StdEncoding.DecodeString(text)
		if err != nil {
			file = []byte(text)
		}
	}
	// No line of a checkpoint begins or ends with white space.
	for line := range bytes.Lines(bytes.TrimSpace(file)) {
		signed = append(signed, bytes.TrimSpace(line)...)
		signed = append(signed, '\n')
	}
	_, readErr := chain.ReadCheckpoint(signed)
	_, openErr := note.Open(signed, note.VerifierList())
	return signed, readErr == nil && errors.As(openErr, new(*note.UnverifiedNoteError))
}
