package snapstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func signedManifest(t testing.TB) []byte {
	l, folder := ledgertest.New(t), bucket.Folder{Dir: t.TempDir()}
	h, err := NewHeading(l.State, l, "test")
	if err == nil {
		err = writeManifest(t.Context(), l, folder, "m", keysTitle, &KeysManifest{Heading: h, Covered: 1, Tail: []byte("tail")})
	}
	signed, readErr := bucket.Read(t.Context(), folder, "m", maxManifestSize)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return signed
}

func TestAManifestIsOfItsKindAndFormatAndNoCheckpoint(t *testing.T) {
	signed := signedManifest(t)
	var m KeysManifest
	if err := parseManifest(signed, keysTitle, &m); err != nil {
		t.Fatal(err)
	}
	if _, err := chain.OpenCheckpoint(signed, m.Key()); err == nil || parseManifest(signed, snapshotTitle, new(Heading)) == nil {
		t.Error("it passes for something else")
	}
	newer := bytes.Replace(signed, []byte("format 2"), []byte("format 3"), 1)
	if err := parseManifest(newer, keysTitle, &m); !errors.Is(err, chain.ErrUnsupported) {
		t.Errorf("a newer format: %v", err)
	}
}

// FuzzManifest checks that whatever is accepted says exactly what was signed.
func FuzzManifest(f *testing.F) {
	signed := signedManifest(f)
	f.Add(signed)
	f.Add([]byte(keysTitle + "\n{\"lineage\":[{}]}\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m KeysManifest
		if parseManifest(data, keysTitle, &m) != nil {
			return
		}
		body, err := json.Marshal(&m)
		if err != nil || !strings.HasPrefix(string(data), keysTitle+"\n"+string(body)+"\n\n") || m.Covered != 1 {
			t.Errorf("accepted %q", data)
		}
	})
}

// FuzzSegment checks that the items read from any bytes are the bytes that they start with.
func FuzzSegment(f *testing.F) {
	seed, _ := AppendItem(nil, []byte("entry"), func(b []byte) ([]byte, error) { return append(b, make([]byte, 40)...), nil })
	f.Add(CloseSegment(seed))
	f.Fuzz(func(t *testing.T, data []byte) {
		body, sound := openSegment(data)
		var again []byte
		for it := range Items(body) {
			again, _ = AppendItem(again, it.Entry, func(b []byte) ([]byte, error) { return append(b, it.Envelopes...), nil })
			for number, record := range blobstore.AliasedEnvelopes(it.Envelopes) {
				if new(blobstore.Checker).Check(&blobstore.Copy{Ref: chain.BlobRef{BlobID: chain.BlobID{Number: number}}, Secret: [32]byte{1}, Envelope: record}) == nil {
					t.Error("a record opens under a secret that did not seal it")
				}
			}
		}
		if !bytes.HasPrefix(body, again) || sound != bytes.Equal(CloseSegment(bytes.Clone(body)), data) {
			t.Errorf("misread %x", data)
		}
	})
}
