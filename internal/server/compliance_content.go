package server

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/search"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A response to Find is sent once it has this many bytes, or stands for this many entries.
const (
	findPageSize    = 256 << 10
	findPageEntries = 1 << 14
)

func (complianceService) Find(req *lacunav1.FindRequest, stream lacunav1.ComplianceService_FindServer) error {
	text, err := search.NewText("text", req.GetText())
	if err != nil {
		return err
	}
	l := callOf(stream.Context()).tenant.ledger
	size := l.Size()
	f := finder{l: l, send: stream.Send, size: size, sent: min(chain.Seq(req.GetFrom()), size)}
	for s, err := range search.Facts(stream.Context(), l, text, f.sent, size) {
		if err != nil {
			return err
		}
		f.damaged = append(f.damaged, s.Damaged...)
		for _, seq := range s.Matches {
			if err := f.add(seq); err != nil {
				return err
			} else if f.count > 0 && f.count == req.GetLimit() {
				return f.flush(seq + 1)
			}
		}
		if s.Next-f.sent >= findPageEntries && s.Next < size {
			if err := f.flush(s.Next); err != nil {
				return err
			}
		}
	}
	return f.flush(size)
}

// A finder gathers matches into pages.
type finder struct {
	l          *ledger.Ledger
	send       func(*lacunav1.FindResponse) error
	size, sent chain.Seq
	count      uint64

	entries []*lacunav1.Entry
	damaged []chain.Seq
	bytes   int
}

func (f *finder) add(seq chain.Seq) error {
	if f.bytes >= findPageSize {
		if err := f.flush(seq); err != nil {
			return err
		}
	}
	e, err := f.l.Get(seq, ledger.Include{})
	if err == nil && e.GetErased() == nil { // it may have been erased since it was searched
		f.entries, f.bytes, f.count = append(f.entries, e), f.bytes+proto.Size(e), f.count+1
	}
	return err
}

// flush sends what was found below a seq.
func (f *finder) flush(next chain.Seq) error {
	page := &lacunav1.FindResponse{Entries: f.entries, Next: uint64(next), Size: uint64(f.size)}
	for ; len(f.damaged) > 0 && f.damaged[0] < next; f.damaged = f.damaged[1:] {
		page.Damaged = append(page.Damaged, uint64(f.damaged[0]))
	}
	f.entries, f.bytes, f.sent = nil, 0, next
	return f.send(page)
}

func (complianceService) ExportFacts(req *lacunav1.ExportFactsRequest, stream lacunav1.ComplianceService_ExportFactsServer) error {
	c := callOf(stream.Context())
	l, filter := c.tenant.ledger, &lacunav1.Filter{Subject: req.GetSubject(), Stream: req.GetStream()}
	export, err := exportOf(stream.Context(), l, filter)
	if err != nil {
		return err
	}
	record, err := l.Record(stream.Context(), c.Principal, ledger.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Export{Export: export}}})
	if err != nil {
		return err
	}
	return l.Read(stream.Context(), &lacunav1.ReadRequest{Filter: filter, Payloads: true, Context: true}, func(page *lacunav1.ReadResponse) error {
		return stream.Send(&lacunav1.ExportFactsResponse{Export: uint64(record.Seq), Entries: page.GetEntries()})
	})
}

// exportOf refuses a filter that matches nothing, so that a misspelt name never passes for a person with no data.
func exportOf(ctx context.Context, l *ledger.Ledger, filter *lacunav1.Filter) (*entryv1.Export, error) {
	if (filter.GetSubject() == "") == (filter.GetStream() == "") {
		return nil, &chain.FieldError{Field: "export", Problem: "needs exactly one of subject and stream"}
	}
	selection := l.Select(filter)
	for _, err := range l.Scan(ctx, selection) {
		if filter.GetStream() != "" {
			return &entryv1.Export{Stream: filter.GetStream()}, err
		}
		return &entryv1.Export{Subject: uint64(selection.Subjects[0])}, err
	}
	return nil, fmt.Errorf("no fact has exactly this subject or stream, or the name has been erased: %w", ledger.ErrNotFound)
}
