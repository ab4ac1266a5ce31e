package client_test

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAppendingAFactAgainGivesItsFirstReceipt(t *testing.T) {
	_, c := start(t)
	f := fact("s", "once")
	first, again := add(t, c, f), add(t, c, f)
	if id, err := uuid.Parse(f.GetId()); err != nil || id.Version() != 7 || first.GetId() != f.GetId() {
		t.Errorf("the fact has the id %q, and its receipt %q", f.GetId(), first.GetId())
	}
	if first.Duplicate = true; !proto.Equal(first, again) {
		t.Errorf("got %v, then %v", first, again)
	}
}

func TestIDsAscend(t *testing.T) {
	ids := make([]string, 10_000)
	for i := range ids {
		ids[i] = client.NewID()
	}
	if !slices.IsSorted(ids) || len(slices.Compact(ids)) != len(ids) {
		t.Error("ids repeat or descend")
	}
}

func TestErrorsHaveKinds(t *testing.T) {
	d, c := start(t)
	taken := add(t, c, fact("s", "first"))
	batch := func(c *client.Client, facts ...*client.Fact) error {
		_, err := c.AppendBatch(t.Context(), facts)
		return err
	}
	_, missing := c.Get(t.Context(), 99)
	kinds := []error{client.ErrInvalid, client.ErrNotFound, client.ErrConflict, client.ErrDenied, client.ErrDamaged, client.ErrDiskFull, client.ErrUnavailable}
	for _, test := range []struct {
		err, kind error
		says      string
	}{
		{missing, client.ErrNotFound, "99"},
		{batch(c), client.ErrInvalid, "empty"},
		{batch(c, nil), client.ErrInvalid, "nil"},
		{batch(c, fact("", "x")), client.ErrInvalid, "stream"},
		{batch(c, fact("not\xffUTF-8", "x")), client.ErrInvalid, "stream"},
		{batch(c, fact(strings.Repeat("s", 40<<20), "x")), client.ErrInvalid, "256"},
		{batch(c, slices.Repeat([]*client.Fact{fact("s", "x")}, 10_001)...), client.ErrInvalid, "10000"},
		{batch(c, slices.Repeat([]*client.Fact{fact("s", string(noise(1<<20)))}, 40)...), client.ErrInvalid, "16777216"},
		{batch(c, &client.Fact{Id: taken.GetId(), Stream: "s", Type: "noted", Payload: []byte("other")}), client.ErrConflict, "payload"},
		{batch(dial(t, d.Addr, client.Options{Token: "wrong"}), fact("s", "x")), client.ErrDenied, ""},
		{batch(dial(t, d.Addr, client.Options{Token: d.Token(lacunav1.Role_ROLE_READER)}), fact("s", "x")), client.ErrDenied, "writer"},
	} {
		for _, kind := range kinds {
			if errors.Is(test.err, kind) != errors.Is(kind, test.kind) || !strings.Contains(fmt.Sprint(test.err), test.says) {
				t.Errorf("got %v, want only %q and the word %q", test.err, test.kind, test.says)
				break
			}
		}
	}

	stale := fact("s", "x")
	stale.ExpectedRevision = new(uint64(0))
	err := batch(c, fact("other", "x"), stale)
	if revision, ok := errors.AsType[*client.RevisionError](err); !ok || *revision != (client.RevisionError{Stream: "s", Actual: 1}) {
		t.Errorf("got %v", err)
	}
	if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Fact != 1 {
		t.Errorf("%v does not give the fact's index", err)
	}
	if field, ok := errors.AsType[*chain.FieldError](batch(c, addressed("x"))); !ok || !strings.HasSuffix(field.Field, "id") {
		t.Errorf("got %v", field)
	}
	if n := len(readAll(t, c, nil)); n != 1 {
		t.Errorf("the ledger has %d facts", n)
	}
}

func TestConcurrentCallsKeepTheirOwnResults(t *testing.T) {
	_, c := start(t)
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for i := range 20 {
				f := fact(fmt.Sprint("s-", caller), fmt.Sprint(caller, "/", i))
				if caller%8 == 0 {
					f.Type = []string{"", "\xff"}[i%2]
				}
				receipt, err := c.Append(t.Context(), f)
				if caller%8 == 0 && errors.Is(err, client.ErrInvalid) {
					continue
				}
				e, getErr := c.Get(t.Context(), receipt.GetSeq(), client.WithPayload)
				if err != nil || getErr != nil || e.GetRevision() != uint64(i+1) || !bytes.Equal(e.GetPayload().GetData(), f.GetPayload()) {
					t.Errorf("caller %d, call %d: %v, %v, %v", caller, i, err, getErr, e)
				}
			}
		})
	}
	callers.Wait()
}

func TestContentOfAnySizeComesBackSigned(t *testing.T) {
	_, c := start(t)
	public, key, _ := ed25519.GenerateKey(nil)
	const limit = lacunav1.MaxInline
	for _, sizes := range [][3]int{{0, 0, 0}, {limit, 0, 0}, {limit + 1, 5, 0}, {limit / 2, limit / 2, 1}, {9, limit + 7, 2*limit + 3}} {
		parts := [3][]byte{noise(sizes[0]), noise(sizes[1]), noise(sizes[2])}
		whole := &client.Fact{Stream: "s", Type: "t", Payload: parts[0], View: parts[1], Projection: parts[2]}
		receipts := []*client.Receipt{add(t, c, whole, client.SignedBy(key))}
		if whole.GetPayloadRef() != "" || len(whole.GetPayload()) != sizes[0] || whole.GetSignature() != nil {
			t.Error("the caller's fact was changed")
		}
		if again := add(t, c, whole, client.SignedBy(key)); again.GetSeq() != receipts[0].GetSeq() {
			t.Errorf("sizes %v: a retry landed again", sizes)
		}
		sources := client.Sources{Payload: unseekable(parts[0]), View: bytes.NewReader(parts[1]), Projection: unseekable(parts[2])}
		streamed, err := c.AppendFrom(t.Context(), &client.Fact{Stream: "s", Type: "t"}, sources, client.SignedBy(key))
		if err != nil {
			t.Fatal(sizes, err)
		}
		for _, receipt := range append(receipts, streamed) {
			e, err := c.Get(t.Context(), receipt.GetSeq(), client.WithPayload, client.WithContext)
			if err != nil || !bytes.HasPrefix(e.GetSignature().GetData(), public) {
				t.Fatalf("sizes %v: %v, or no signature", sizes, err)
			}
			for i, content := range []*client.Content{e.GetPayload(), e.GetView(), e.GetProjection()} {
				if got, err := c.Bytes(t.Context(), content); err != nil || !bytes.Equal(got, parts[i]) {
					t.Errorf("sizes %v, part %d: %d bytes, %v", sizes, i, len(got), err)
				}
			}
		}
	}
}

func TestSignsCitedContentAndDigests(t *testing.T) {
	_, c := start(t)
	_, key, _ := ed25519.GenerateKey(nil)
	blob, err := c.Upload(t.Context(), strings.NewReader("the terms"), client.UploadOptions{Shared: true})
	if err != nil {
		t.Fatal(err)
	}
	// The daemon refuses a signature that does not cover what it was given.
	f := &client.Fact{Stream: "s", Type: "t", ViewRef: blob.GetRef(), ProjectionRef: "SHA256:" + strings.Repeat("AB", 32)}
	e, err := c.Get(t.Context(), add(t, c, f, client.SignedBy(key)).GetSeq())
	if err != nil || e.GetSignature() == nil {
		t.Errorf("got %v, %v", e, err)
	}
}

// addressed returns a fact with an e-mail address in a permanent field.
func addressed(payload string) *client.Fact {
	return &client.Fact{Id: "ada@example.com", Stream: "s", Type: "noted", Payload: []byte(payload)}
}

func TestARefusedFactUploadsNothing(t *testing.T) {
	_, c := start(t)
	large := string(noise(2 << 20))
	taken := add(t, c, fact("s", "small"))
	before := size(t, c)
	conflicting := fact("other", large)
	conflicting.Id = taken.GetId()
	for _, facts := range [][]*client.Fact{{addressed(large)}, {fact("s", large), fact("", "x")}, {conflicting}} {
		if _, err := c.AppendBatch(t.Context(), facts); err == nil {
			t.Error("a bad fact landed")
		}
	}
	for _, cause := range []error{io.ErrUnexpectedEOF, io.ErrClosedPipe} {
		broken := io.MultiReader(strings.NewReader(large), iotest.ErrReader(cause))
		if _, err := c.AppendFrom(t.Context(), fact("s", ""), client.Sources{Payload: broken}); !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
	}
	if after := size(t, c); after != before {
		t.Errorf("the ledger grew from %d to %d entries", before, after)
	}
}

func TestARetryLeavesNoCopyThatOutlivesAnErasure(t *testing.T) {
	_, c := start(t)
	f := fact("s", string(noise(2<<20)))
	add(t, c, f)
	erase(t, c, &lacunav1.ErasureRequest{Facts: []uint64{add(t, c, f).GetSeq()}})
	uploads := 0
	for _, e := range readAll(t, c, &client.Query{Filter: &client.Filter{All: true}}) {
		if blob := e.GetRecord().GetUpload().GetBlob(); blob != nil {
			if uploads++; c.Download(t.Context(), blob.GetClaim(), io.Discard) == nil {
				t.Errorf("the upload of entry %d still reads", e.GetSeq())
			}
		}
	}
	if uploads == 0 {
		t.Error("nothing was uploaded")
	}
}

func TestALateRetryDoesNotBringBackErasedContent(t *testing.T) {
	_, c := start(t)
	for _, payload := range []string{"small", string(noise(2 << 20))} {
		f := fact("s", payload)
		receipt := add(t, c, f)
		erasure := erase(t, c, &lacunav1.ErasureRequest{Facts: []uint64{receipt.GetSeq()}})
		before := size(t, c)
		if again := add(t, c, f); again.GetErased().GetErasure() != erasure || size(t, c) != before {
			t.Errorf("got %v, and %d more entries", again, size(t, c)-before)
		}
		e, err := c.Get(t.Context(), receipt.GetSeq(), client.WithPayload)
		if err != nil {
			t.Fatal(err)
		}
		for _, err := range []error{c.WriteContent(t.Context(), io.Discard, e.GetPayload()), c.Download(t.Context(), receipt.GetClaim(), io.Discard)} {
			if gone, ok := errors.AsType[*client.ErasedError](err); !ok || gone.Erasure != erasure || errors.Is(err, client.ErrNotFound) {
				t.Errorf("got %v", err)
			}
		}
	}
}
