package certificate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// read returns the certificate of an erasure that begins at seq 100.
func read(t *testing.T, orders ...*entryv1.Erasure) *certificate.Certificate {
	t.Helper()
	var entries []*chain.Entry
	for i, order := range orders {
		order.Remaining = uint32(len(orders) - 1 - i)
		if i > 0 {
			order.First = 100
		}
		entries = append(entries, &chain.Entry{Seq: chain.Seq(100 + i), Record: &entryv1.Record{Kind: &entryv1.Record_Erasure{Erasure: order}}})
	}
	completion := &entryv1.Record{Kind: &entryv1.Record_Completion{Completion: &entryv1.Completion{Erasure: 100}}}
	c, err := certificate.Read(append(entries, &chain.Entry{Seq: 200, Record: completion}))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func blob(number uint64, sharing entryv1.Sharing) *entryv1.BlobRef {
	return &entryv1.BlobRef{Number: number, Sharing: sharing}
}

func TestPartsAndStreamNamesAreCountedApart(t *testing.T) {
	c := read(t, &entryv1.Erasure{
		Entries:  []*entryv1.Erased{{Seq: 1}, {Seq: 2, Partly: true}, {Seq: 3, Record: true}},
		Uncited:  []*entryv1.BlobRef{blob(4, entryv1.Sharing_SHARING_NAME), blob(5, entryv1.Sharing_SHARING_CONTENT)},
		Named:    []*entryv1.BlobRef{blob(6, entryv1.Sharing_SHARING_STREAM)},
		Approval: &entryv1.Approval{Request: 90, By: &entryv1.Principal{Name: "dpo"}}, RestOf: 80,
	})
	if !slices.Equal(c.Facts, []chain.Seq{1}) || !slices.Equal(c.Partly, []chain.Seq{2}) || !slices.Equal(c.Reasons, []chain.Seq{3}) ||
		!slices.Equal(c.Names, []chain.BlobNumber{4}) || !slices.Equal(c.Blobs, []chain.BlobNumber{5}) ||
		!slices.Equal(c.StreamNames, []chain.BlobNumber{6}) {
		t.Errorf("%+v", c)
	}
	if c.ApprovedBy.Name != "dpo" || c.Request != 90 || c.RestOf != 80 || c.Warning() != "" {
		t.Errorf("%+v", c)
	}
}

func TestWhateverAnErasureLeftIsAWarning(t *testing.T) {
	for want, owed := range map[string]*entryv1.Owed{
		"facts 7":          {Seq: 7},
		"parts of facts 7": {Seq: 7, Parts: []uint64{8, 9}},
		"names 7":          {Blob: blob(7, entryv1.Sharing_SHARING_NAME)},
		"stream names 7":   {Blob: blob(7, entryv1.Sharing_SHARING_STREAM)},
		"other blobs 7":    {Blob: blob(7, entryv1.Sharing_SHARING_CONTENT)},
	} {
		for cause := 1; cause < len(entryv1.Cause_name); cause++ {
			owed.Cause = entryv1.Cause(cause)
			c := read(t, new(entryv1.Erasure), &entryv1.Erasure{Owed: []*entryv1.Owed{owed}})
			if !strings.HasPrefix(c.Warning(), "NOT EVERYTHING") || c.OwedCount() != 1 || c.Owed[0].What("-", 5) != want || c.Owed[0].Why() == "" {
				t.Errorf("%s for cause %d gives %+v and %q", want, cause, c.Owed, c.Warning())
			}
		}
	}
	// Format 1 only counts what it withheld.
	if c := read(t, &entryv1.Erasure{Withheld: []*entryv1.Withheld{{By: 5, Facts: 1}}}); !strings.HasPrefix(c.Warning(), "NOT EVERYTHING") {
		t.Errorf("the warning is %q", c.Warning())
	}
}
