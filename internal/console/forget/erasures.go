package forget

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/web"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type erasuresPage struct {
	*lacunav1.ListErasuresResponse
	Find string
}

type erasurePage struct {
	*lacunav1.Erasure
	// Certificate is nil until the erasure is complete.
	Certificate *printedCertificate
	// Cluster is nil once it is complete, and on a single daemon.
	Cluster *web.ClusterState
}

// listErasures gives an auditor the outlines.
func listErasures(r *web.Request, req *lacunav1.ListErasuresRequest) (*lacunav1.ListErasuresResponse, error) {
	req.Tenant = r.Tenant
	req.Origin = r.Origin()
	if r.Erases() || req.GetFind() != "" {
		return r.Compliance.ListErasures(r.Ctx, req)
	}
	outlines, err := r.Console.ListErasureOutlines(r.Ctx, &lacunav1.ListErasureOutlinesRequest{
		Tenant: r.Tenant, Before: req.GetBefore(), Origin: req.GetOrigin(), Limit: req.GetLimit(),
		Incomplete: req.GetIncomplete(), Owed: req.GetOwed(), Unconfirmed: req.GetUnconfirmed(),
	})
	return outlines.GetPage(), err
}

// Erasures lists all of them, those that match a search, or those with something open.
func Erasures(r *web.Request) error {
	only := r.Query("only")
	req := &lacunav1.ListErasuresRequest{
		Before: r.From(), Limit: web.PageRows, Owed: only == "owed", Unconfirmed: only == "unconfirmed", Incomplete: only == "incomplete",
	}
	if r.HTTP.PathValue("target") != "" {
		t, err := r.PathTarget()
		if err != nil {
			return err
		}
		req.Find = t.Text()
	}
	list, err := listErasures(r, req)
	if err != nil {
		return err
	}
	return web.Render(r, templates, "erasures", erasuresPage{list, req.GetFind()})
}

// FindErasures leads to the erasures whose words hold a text.
func FindErasures(r *web.Request) error {
	t, err := r.PostedTarget()
	if err != nil {
		return r.Refuse(web.Path+"erasures", err)
	}
	return r.GoTo(web.Path + "found/" + r.Keep(t))
}

// Erasure shows one, with its certificate and what is still open.
func Erasure(r *web.Request) error {
	if !r.Audits() {
		return r.GoTo(web.AtOrigin("entries/%d", r.Seq, r.Origin())) // a reader follows a marker to the entry itself
	}
	list, err := listErasures(r, &lacunav1.ListErasuresRequest{Before: r.Seq + 1, Limit: 1})
	if err != nil {
		return err
	}
	if len(list.GetErasures()) == 0 || list.GetErasures()[0].GetSeq() != r.Seq {
		return status.Errorf(codes.NotFound, "there is no erasure %d", r.Seq)
	}
	p := erasurePage{Erasure: list.GetErasures()[0]}
	if p.GetComplete() {
		p.Certificate, err = readCertificate(r)
		if err != nil {
			return err
		}
	} else {
		p.Cluster = r.ClusterState()
	}
	return web.Render(r, templates, "erasure", p)
}
