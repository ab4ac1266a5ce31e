package server

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (complianceService) ExportFacts(req *lacunav1.ExportFactsRequest, stream lacunav1.ComplianceService_ExportFactsServer) error {
	ctx := stream.Context()
	c := callOf(ctx)
	l := c.tenant.ledger
	selection, err := selectExport(l, req)
	if err != nil {
		return err
	}
	var first chain.Seq
	for _, export := range exportsOf(selection) {
		record, err := l.Record(ctx, c.Principal, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Export{Export: export}}})
		if err != nil {
			return err
		}
		first = cmp.Or(first, record.Seq)
	}
	return l.ReadSelection(ctx, selection, &lacunav1.ReadRequest{Payloads: true, Context: true}, func(page *lacunav1.ReadResponse) error {
		return stream.Send(&lacunav1.ExportFactsResponse{Export: uint64(first), Entries: page.GetEntries(), Origin: page.GetOrigin()})
	})
}

// selectExport refuses a name that matches nothing, so that a misspelt one never passes for a person with no data.
func selectExport(l *ledger.Ledger, req *lacunav1.ExportFactsRequest) (state.Selection, error) {
	subjects := lacunav1.OneAndMore(req.GetSubject(), req.GetSubjects())
	streams := lacunav1.OneAndMore(req.GetStream(), req.GetStreams())
	all := state.Selection{To: l.Size()}
	if (len(subjects) == 0) == (len(streams) == 0) {
		return all, &chain.FieldError{Field: "export", Problem: "needs exactly one of subject and stream"}
	}
	if err := cmp.Or(erasure.CheckNames("subject", subjects), erasure.CheckNames("stream", streams)); err != nil {
		return all, err
	}
	for i, stream := range streams {
		if !l.HasFacts(state.Selection{To: all.To, Streams: []string{stream}}) {
			return all, fmt.Errorf("no fact has exactly %s: %w", erasure.Which("stream", i, streams), fault.ErrNotFound)
		}
		all.Streams = append(all.Streams, stream)
	}
	for i, subject := range subjects {
		name := l.FindName(subject)
		if err := name.Doubt(); err != nil {
			return all, err
		}
		if !l.HasFacts(state.Selection{To: all.To, Subjects: name.Numbers()}) {
			return all, fmt.Errorf("no fact has exactly %s, or the name has been erased: %w", erasure.Which("subject", i, subjects), fault.ErrNotFound)
		}
		all.Subjects = append(all.Subjects, name.Numbers()...)
	}
	return all, nil
}

// exportsOf returns the records of an export: one for each stream, or for each blob of a name.
func exportsOf(s state.Selection) (exports []*entryv1.Export) {
	for _, stream := range slices.Compact(slices.Sorted(slices.Values(s.Streams))) {
		exports = append(exports, &entryv1.Export{Stream: stream})
	}
	for _, subject := range slices.Compact(slices.Sorted(slices.Values(s.Subjects))) {
		exports = append(exports, &entryv1.Export{Subject: uint64(subject)})
	}
	return exports
}
