package browse

import (
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/view"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// contentOf goes through the fact, so that an erased one gives nothing even where another shares its view.
func contentOf(r *web.Request, name string) web.File {
	got, err := r.Ledger.Get(r.Ctx, &lacunav1.GetRequest{Tenant: r.Tenant, Seq: r.Seq, Origin: r.Origin(), Payload: name == "remainder"})
	e := got.GetEntry()
	content := map[string]*lacunav1.Content{"payload": e.GetPayload(), "view": e.GetView(), "projection": e.GetProjection()}[name]
	switch {
	case err != nil:
		return web.Whole(nil, err)
	case name == "remainder" && e.GetRemainder().GetData() != nil:
		return web.Whole(e.GetRemainder().GetData(), nil)
	case content == nil:
		return web.Whole(nil, status.Errorf(codes.NotFound, "entry %d has no such content", r.Seq))
	case content.GetErased() != nil:
		return web.Whole(nil, status.Errorf(codes.NotFound, "this content was removed by erasure %d", content.GetErased().GetErasure()))
	}
	return download(r, content)
}

func download(r *web.Request, content *lacunav1.Content) web.File {
	return web.Chunks(lacunav1.Responses(r.Ctx, r.Ledger.Download, &lacunav1.DownloadRequest{Tenant: r.Tenant, Claim: content.GetClaim()}))
}

// DownloadContent gives the exact bytes of a payload, view or projection.
func DownloadContent(r *web.Request) error {
	part := r.HTTP.PathValue("part")
	name := func(start []byte) string { return fmt.Sprintf("fact-%d-%s.%s", r.Seq, part, view.Extension(start)) }
	return r.SendAs(name, func(w io.Writer) error { return web.Copy(w, contentOf(r, part)) })
}

// DownloadProof gives an entry's proof.
func DownloadProof(r *web.Request) error {
	proved, err := r.Audit.Prove(r.Ctx, &lacunav1.ProveRequest{Tenant: r.Tenant, Seq: r.Seq, Origin: r.Origin()})
	return r.Send(fmt.Sprintf("proof-%d.json", r.Seq), web.Whole(proved.GetProof(), err))
}

// DownloadDisclosure gives a fact's proof with its content.
func DownloadDisclosure(r *web.Request) error {
	request := &lacunav1.DiscloseRequest{Tenant: r.Tenant, Seq: r.Seq, Origin: r.Origin()}
	return r.Send(fmt.Sprintf("disclosure-%d.json", r.Seq), web.Chunks(lacunav1.Responses(r.Ctx, r.Audit.Disclose, request)))
}

// DownloadCheckpoint gives a signed checkpoint.
func DownloadCheckpoint(r *web.Request) error {
	signed, err := r.Audit.GetCheckpoint(r.Ctx, &lacunav1.GetCheckpointRequest{Tenant: r.Tenant, Witnessed: true})
	return r.Send(fmt.Sprintf("checkpoint-%d.txt", signed.GetSize()), web.Whole(signed.GetCheckpoint(), err))
}
