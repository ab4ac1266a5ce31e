package forget

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type approvalPage struct {
	*lacunav1.ExplainEntryResponse
	Asks string
	// Own is set for whoever asked, who cannot approve.
	Own bool
	// Waiting is nil once the request is decided. It is nil too if it can only be rejected, and Obstacle then says why.
	Waiting  *lacunav1.GetApprovalResponse
	Obstacle string
	Plan     *planPage
}

// Approvals lists the requests that wait.
func Approvals(r *web.Request) error {
	list, err := r.Approvals.ListApprovals(r.Ctx, &lacunav1.ListApprovalsRequest{Tenant: r.Tenant, After: r.From(), Origin: r.Origin()})
	if err != nil {
		return err
	}
	return web.Render(r, templates, "approvals", list)
}

func pathRequest(r *web.Request) (*entryv1.Request, error) {
	e, err := r.PathEntry(false)
	request := e.GetRecord().GetRequest()
	if err == nil && request == nil {
		return nil, status.Errorf(codes.NotFound, "entry %d is not a request for approval", r.Seq)
	}
	return request, err
}

// Approval shows what approving a request would do, or how it was decided.
func Approval(r *web.Request) error {
	explained, err := r.Explain(r.Seq)
	if err != nil {
		return err
	}
	request, err := pathRequest(r)
	if err != nil {
		return err
	}
	own := proto.Equal(explained.GetDecision().GetDecidedBy(), r.Status.GetCaller().GetPrincipal())
	p := approvalPage{ExplainEntryResponse: explained, Asks: words.Asked(request), Own: own}
	if explained.GetEnded() == nil {
		p.Waiting, err = r.Approvals.GetApproval(r.Ctx, &lacunav1.GetApprovalRequest{Tenant: r.Tenant, Request: r.Seq, Origin: r.Origin()})
	}
	if web.CanBePutRight(err) || status.Code(err) == codes.DataLoss {
		p.Obstacle = words.Problem(err)
	} else if err != nil {
		return err
	}
	if plan := p.Waiting.GetPlan(); plan != nil {
		p.Plan = new(newPlanPage(r, plan, p.Waiting.GetRequest().GetErasure(), session.Target{}))
	}
	return web.Render(r, templates, "approval", p)
}

// Approve has a request carried out.
func Approve(r *web.Request) error {
	page := web.AtOrigin("approvals/%d", r.Seq, r.Origin())
	if r.Field("understood") == "" {
		return r.Refuse(page, web.BadInput("nothing was approved: read the request, and tick the box to confirm it"))
	}
	// Its words go with the approval, and the session must know which names to drop.
	waiting, err := r.Approvals.GetApproval(r.Ctx, &lacunav1.GetApprovalRequest{Tenant: r.Tenant, Request: r.Seq, Origin: r.Origin()})
	if err != nil {
		return r.Refuse(page, err)
	}
	done, err := r.Approvals.Approve(r.Ctx, &lacunav1.ApproveRequest{Tenant: r.Tenant, Request: r.Seq, Origin: r.Origin()})
	asked := waiting.GetRequest()
	switch {
	case err != nil:
		return r.Refuse(page, err)
	case done.GetErased() != nil:
		e := asked.GetErasure()
		texts := lacunav1.OneAndMore(cmp.Or(e.GetSubject(), e.GetStream(), e.GetContaining()), slices.Concat(e.GetSubjects(), e.GetStreams()))
		return erased(r, session.Target{Kind: session.BySubject, Texts: texts}, done.GetErased())
	case done.GetReleased() != nil:
		return r.Tell(r.At("holds/%d", asked.GetHold()), releaseNotice(r, asked.GetHold(), done.GetReleased()))
	case done.GetSet() != nil:
		return r.Tell(rulesPage, setNotice(done.GetSet()))
	}
	return r.Tell(rulesPage, removalNotice(asked.GetRemoves()))
}

// Reject turns a request down, or withdraws one's own.
func Reject(r *web.Request) error {
	page := web.AtOrigin("approvals/%d", r.Seq, r.Origin())
	_, err := r.Approvals.Reject(r.Ctx, &lacunav1.RejectRequest{Tenant: r.Tenant, Request: r.Seq, Origin: r.Origin(), Reason: r.Field("reason")})
	if err != nil {
		return r.Refuse(page, err)
	}
	return r.Tell(page, session.Notice{Tone: session.Good, Text: fmt.Sprintf("Request %d is closed, and what it asked for was not done.", r.Seq)})
}
