package ledger_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// personal returns fields from pairs of a subject and a pointer.
func personal(pairs ...string) (fields []*lacunav1.PersonalField) {
	for pair := range slices.Chunk(pairs, 2) {
		fields = append(fields, &lacunav1.PersonalField{Subject: pair[0], Pointer: pair[1]})
	}
	return fields
}

const loanText = `{"amount": 900, "borrower": "Bob Ross", "guarantor": {"name": "Zoë", "born": 1980}}`

func loan() *lacunav1.NewFact {
	return &lacunav1.NewFact{
		Id: "loan-1", Stream: "loans", Type: "granted", Payload: []byte(loanText), View: []byte("<p>Zoë</p>"),
		Personal: personal("Bob", "/borrower", "Zoë", "/guarantor/born", "Zoë", "/guarantor/name"),
	}
}

// erasePart erases one part of a fact, and leaves every name.
func erasePart(t *testing.T, l *ledger.Ledger, seq chain.Seq, part int) chain.Seq {
	t.Helper()
	past := l.Past()
	footprint := must(l.Entry(seq)).Footprint()
	erased := &entryv1.Erased{Seq: uint64(seq), Partly: true}
	for _, id := range footprint.Taken([]chain.BlobNumber{footprint.Parts[part].Blob}, past.Shredded) {
		erased.Blobs = append(erased.Blobs, id.Proto())
	}
	erasure := &entryv1.Erasure{Target: entryv1.Target_TARGET_SUBJECT, DecidedBy: tester.Proto(), Entries: []*entryv1.Erased{erased}}
	by := must(l.Order(ctx, tester, records.Order{Erasure: erasure, Basis: past}))
	complete(t, l, by)
	return by
}

var everything = query.Include{Payload: true, Context: true}

func TestAFactWithPersonalFieldsReadsAsAnyOther(t *testing.T) {
	o := ledgertest.Options(t)
	l := ledgertest.Open(t, o)
	receipt := must(l.Append(ctx, tester, facts(loan())))[0]
	if chain.Salt(receipt.GetSalt()).Claim(chain.DigestOf([]byte(loanText))) != chain.Claim(receipt.GetClaim()) {
		t.Error("the receipt does not prove the payload")
	}
	for _, l := range []*ledger.Ledger{l, ledgertest.Open(t, copyOf(t, o))} {
		e := must(l.Get(1, everything))
		got := e.GetPayload()
		if string(got.GetData()) != loanText || !bytes.Equal(got.GetSalt(), receipt.GetSalt()) || !bytes.Equal(got.GetClaim(), receipt.GetClaim()) ||
			got.GetSize() != uint64(len(loanText)) || e.GetRemainder() != nil || e.GetErased() != nil || e.GetSubjects()[1].GetName() != "Zoë" {
			t.Errorf("it reads %v", e)
		}
		_, content, err := l.Download(chain.Claim(receipt.GetClaim()))
		if err != nil || string(must(io.ReadAll(content))) != loanText {
			t.Errorf("the download fails or differs: %v", err)
		}
	}
}

func TestEachErasureOfAPartLeavesLess(t *testing.T) {
	o := ledgertest.Options(t)
	l := ledgertest.Open(t, o)
	receipt := must(l.Append(ctx, tester, facts(loan())))[0]
	first := erasePart(t, l, 1, 1)
	for _, l := range []*ledger.Ledger{l, ledgertest.Open(t, copyOf(t, o))} {
		e := must(l.Get(1, everything))
		left := string(e.GetRemainder().GetData())
		if left != `{"amount": 900, "borrower": "Bob Ross", "guarantor": {"name": null, "born": null}}` {
			t.Errorf("what is left is %s", left)
		}
		for _, gap := range e.GetRemainder().GetGaps() {
			if !strings.HasPrefix(left[gap.GetOffset():], "null") || gap.GetSubject() != 1 {
				t.Errorf("a gap is %v", gap)
			}
		}
		for what, marker := range map[string]*lacunav1.Marker{
			"entry": e.GetErased(), "payload": e.GetPayload().GetErased(), "view": e.GetView().GetErased(), "name": e.GetSubjects()[1].GetErased(),
		} {
			if marker.GetErasure() != uint64(first) {
				t.Errorf("the %s has the marker %v", what, marker)
			}
		}
		if e.GetPayload().GetSalt() != nil || e.GetSubjects()[0].GetName() != "Bob" || e.GetSubjects()[1].GetName() != "" || e.GetStream() != "loans" {
			t.Errorf("it reads %v", e)
		}
		if _, _, err := l.Download(chain.Claim(receipt.GetClaim())); !fault.IsErased(err) {
			t.Errorf("the whole downloads with %v", err)
		}
	}
	ledgertest.Append(t, l, with(fact("payments", "{}"), func(f *lacunav1.NewFact) { f.DerivedFrom = []uint64{1} }))

	erasePart(t, l, 1, 0)
	if left := must(l.Get(1, everything)).GetRemainder(); len(left.GetGaps()) != 3 || !bytes.Contains(left.GetData(), []byte("900")) {
		t.Errorf("without any part it is %v", left)
	}
	erase(t, l, 1)
	if e := must(l.Get(1, everything)); e.GetRemainder() != nil || e.GetErased() == nil {
		t.Errorf("wholly erased, it reads %v", e)
	}

	// Each erasure lists the fact again, with only what it takes: the view and a part, a part, the remainder.
	for _, filter := range []*lacunav1.Filter{nil, {Stream: "loans"}} {
		var blobs []int
		for _, e := range must(catchUp(l, &lacunav1.SubscribeRequest{From: 2, Filter: filter})) {
			for _, erased := range e.GetRecord().GetErasure().GetEntries() {
				blobs = append(blobs, len(erased.GetBlobs()))
				if erased.GetSeq() != 1 || erased.GetPartly() != (len(blobs) < 3) {
					t.Errorf("a subscriber is told %v", erased)
				}
			}
		}
		if !slices.Equal(blobs, []int{2, 1, 1}) {
			t.Errorf("with the filter %v, the erasures list %v blobs", filter, blobs)
		}
	}
}

func TestARetryComparesTheCutUntilAPartIsErased(t *testing.T) {
	l := ledgertest.New(t)
	first := must(l.Append(ctx, tester, facts(loan())))[0]
	again := must(l.Append(ctx, tester, facts(loan())))[0]
	first.Duplicate = true
	if !proto.Equal(first, again) || len(again.GetRemainderSalt()) == 0 {
		t.Errorf("the retry got %v, not %v", again, first)
	}
	otherCuts := []func(*lacunav1.NewFact){
		func(f *lacunav1.NewFact) { f.Personal, f.Subjects = nil, []string{"Bob", "Zoë"} },
		func(f *lacunav1.NewFact) { f.Personal = personal("Bob", "/borrower", "Zoë", "/guarantor") },
		func(f *lacunav1.NewFact) { f.Personal[1].Subject = "Bob" },
	}
	for i, change := range otherCuts {
		if _, err := l.Append(ctx, tester, facts(with(loan(), change))); !errors.Is(err, fault.ErrConflict) {
			t.Errorf("cut %d: %v", i, err)
		}
	}

	erasePart(t, l, 1, 1)
	size := l.Size()
	for _, change := range append(otherCuts, func(f *lacunav1.NewFact) { f.Payload = bytes.ReplaceAll(f.Payload, []byte("Zoë"), []byte("Ida")) }) {
		r := must(l.Append(ctx, tester, facts(with(loan(), change))))[0]
		if !r.GetDuplicate() || r.GetErased() == nil || len(r.GetSalt())+len(r.GetRemainderSalt()) > 0 || l.Size() != size {
			t.Errorf("after the erasure a retry got %v", r)
		}
	}
}

func TestTheLargestPayloadTakesTheMostFields(t *testing.T) {
	l := ledgertest.New(t)
	f := fact("s", "["+strings.Repeat("1,", lacunav1.MaxPersonalFields))
	f.Payload = append(f.Payload, bytes.Repeat([]byte("1"), lacunav1.MaxInline-len(f.Payload)-1)...)
	f.Payload = append(f.Payload, ']')
	for i := range lacunav1.MaxPersonalFields {
		f.Personal = append(f.Personal, personal(fmt.Sprint("person ", i%chain.MaxSubjects), fmt.Sprint("/", i))...)
	}
	if seq := ledgertest.Append(t, l, f)[0]; !bytes.Equal(payload(l, seq).GetData(), f.Payload) {
		t.Error("it does not come back")
	}
}
