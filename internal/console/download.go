package console

import (
	"fmt"
	"iter"
	"mime"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A file arrives in chunks, and is whole only if none comes with an error.
type file = iter.Seq2[[]byte, error]

func whole(data []byte, err error) file {
	return func(yield func([]byte, error) bool) { yield(data, err) }
}

func chunks[T interface{ GetData() []byte }](messages iter.Seq2[T, error]) file {
	return func(yield func([]byte, error) bool) {
		for message, err := range messages {
			if !yield(message.GetData(), err) {
				return
			}
		}
	}
}

// send offers a file to be saved, never to be shown.
func (v *visit) send(name string, f file) error {
	started := false
	for chunk, err := range f {
		if err != nil && started {
			panic(http.ErrAbortHandler) // the only way left to tell the browser that the file is not whole
		} else if err != nil {
			return err
		}
		if h := v.w.Header(); !started {
			h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
			h.Set("Content-Type", "application/octet-stream")
			h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
			started = true
		}
		if _, err := v.w.Write(chunk); err != nil {
			break
		}
	}
	return nil
}

// content goes through the fact, so that an erased one gives nothing even where another shares its view.
func (v *visit) content(seq uint64, name string) file {
	got, err := v.ledger.Get(v.ctx, &lacunav1.GetRequest{Tenant: v.tenant, Seq: seq, Origin: v.origin()})
	e := got.GetEntry()
	content := map[string]*lacunav1.Content{"payload": e.GetPayload(), "view": e.GetView(), "projection": e.GetProjection()}[name]
	switch {
	case err != nil:
		return whole(nil, err)
	case content == nil:
		return whole(nil, status.Errorf(codes.NotFound, "entry %d has no such content", seq))
	case content.GetErased() != nil:
		return whole(nil, status.Errorf(codes.NotFound, "this content was removed by erasure %d", content.GetErased().GetErasure()))
	}
	return chunks(lacunav1.Responses(v.ctx, v.ledger.Download, &lacunav1.DownloadRequest{Tenant: v.tenant, Claim: content.GetClaim()}))
}

// sendNumbered sends the file of the entry in the path, under a name that has its number.
func (v *visit) sendNumbered(name string, open func(seq uint64) file) error {
	seq, err := v.seq()
	if err != nil {
		return err
	}
	return v.send(fmt.Sprintf(name, seq), open(seq))
}

func (v *visit) downloadContent() error {
	part := v.r.PathValue("part")
	return v.sendNumbered("fact-%d."+part, func(seq uint64) file { return v.content(seq, part) })
}

func (v *visit) downloadProof() error {
	return v.sendNumbered("proof-%d.json", func(seq uint64) file {
		proved, err := v.audit.Prove(v.ctx, &lacunav1.ProveRequest{Tenant: v.tenant, Seq: seq, Origin: v.origin()})
		return whole(proved.GetProof(), err)
	})
}

func (v *visit) downloadDisclosure() error {
	return v.sendNumbered("disclosure-%d.json", func(seq uint64) file {
		return chunks(lacunav1.Responses(v.ctx, v.audit.Disclose, &lacunav1.DiscloseRequest{Tenant: v.tenant, Seq: seq, Origin: v.origin()}))
	})
}

func (v *visit) downloadCertificate() error {
	return v.sendNumbered("certificate-%d.json", v.certificateFile)
}

func (v *visit) certificateFile(seq uint64) file {
	return chunks(lacunav1.Responses(v.ctx, v.compliance.GetCertificate, &lacunav1.GetCertificateRequest{Tenant: v.tenant, Seq: seq, Origin: v.origin()}))
}

func (v *visit) downloadCheckpoint() error {
	signed, err := v.audit.GetCheckpoint(v.ctx, &lacunav1.GetCheckpointRequest{Tenant: v.tenant, Witnessed: true})
	return v.send(fmt.Sprintf("checkpoint-%d.txt", signed.GetSize()), whole(signed.GetCheckpoint(), err))
}
