package service

import (
	"cmp"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (complianceService) Find(req *lacunav1.FindRequest, stream lacunav1.ComplianceService_FindServer) error {
	return search.Find(stream.Context(), tenantOf(stream.Context()).Ledger.State, req, stream.Send)
}

func (complianceService) ExportFacts(req *lacunav1.ExportFactsRequest, stream lacunav1.ComplianceService_ExportFactsServer) error {
	ctx := stream.Context()
	c := admission.CallOf(ctx)
	l := c.Tenant.Ledger
	selection, err := erasure.SelectExport(l.State, req)
	if err != nil {
		return err
	}
	var first chain.Seq
	for _, export := range erasure.ExportRecords(selection) {
		record, err := l.Record(ctx, c.Caller.Principal, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Export{Export: export}}})
		if err != nil {
			return err
		}
		first = cmp.Or(first, record.Seq)
	}
	return l.ReadSelection(ctx, selection, &lacunav1.ReadRequest{Payloads: true, Context: true}, func(page *lacunav1.ReadResponse) error {
		return stream.Send(&lacunav1.ExportFactsResponse{Export: uint64(first), Entries: page.GetEntries(), Origin: page.GetOrigin()})
	})
}
