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

// gather reads a file into memory. It stops once it has more than limit bytes.
func gather(f file, limit int) (data []byte, _ error) {
	for chunk, err := range f {
		if err != nil {
			return nil, err
		}
		data = append(data, chunk...)
		if len(data) > limit {
			break
		}
	}
	return data, nil
}

// send offers a file to be saved, never to be shown.
func (r *pageRequest) send(name string, f file) error {
	started := false
	for chunk, err := range f {
		if err != nil && started {
			panic(http.ErrAbortHandler) // the only way left to tell the browser that the file is not whole
		}
		if err != nil {
			return err
		}
		if !started {
			h := r.writer.Header()
			h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
			h.Set("Content-Type", "application/octet-stream")
			h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
			started = true
		}
		if _, err := r.writer.Write(chunk); err != nil {
			break
		}
	}
	return nil
}

// content goes through the fact, so that an erased one gives nothing even where another shares its view.
func (r *pageRequest) content(name string) file {
	got, err := r.ledger.Get(r.ctx, &lacunav1.GetRequest{Tenant: r.tenant, Seq: r.seq, Origin: r.origin()})
	e := got.GetEntry()
	content := map[string]*lacunav1.Content{"payload": e.GetPayload(), "view": e.GetView(), "projection": e.GetProjection()}[name]
	switch {
	case err != nil:
		return whole(nil, err)
	case content == nil:
		return whole(nil, status.Errorf(codes.NotFound, "entry %d has no such content", r.seq))
	case content.GetErased() != nil:
		return whole(nil, status.Errorf(codes.NotFound, "this content was removed by erasure %d", content.GetErased().GetErasure()))
	}
	return chunks(lacunav1.Responses(r.ctx, r.ledger.Download, &lacunav1.DownloadRequest{Tenant: r.tenant, Claim: content.GetClaim()}))
}

func (r *pageRequest) downloadContent() error {
	part := r.request.PathValue("part")
	return r.send(fmt.Sprintf("fact-%d.%s", r.seq, part), r.content(part))
}

func (r *pageRequest) downloadProof() error {
	proved, err := r.audit.Prove(r.ctx, &lacunav1.ProveRequest{Tenant: r.tenant, Seq: r.seq, Origin: r.origin()})
	return r.send(fmt.Sprintf("proof-%d.json", r.seq), whole(proved.GetProof(), err))
}

func (r *pageRequest) downloadDisclosure() error {
	request := &lacunav1.DiscloseRequest{Tenant: r.tenant, Seq: r.seq, Origin: r.origin()}
	return r.send(fmt.Sprintf("disclosure-%d.json", r.seq), chunks(lacunav1.Responses(r.ctx, r.audit.Disclose, request)))
}

func (r *pageRequest) downloadCertificate() error {
	return r.send(fmt.Sprintf("certificate-%d.json", r.seq), r.certificateFile())
}

func (r *pageRequest) certificateFile() file {
	request := &lacunav1.GetCertificateRequest{Tenant: r.tenant, Seq: r.seq, Origin: r.origin()}
	return chunks(lacunav1.Responses(r.ctx, r.compliance.GetCertificate, request))
}

func (r *pageRequest) downloadCheckpoint() error {
	signed, err := r.audit.GetCheckpoint(r.ctx, &lacunav1.GetCheckpointRequest{Tenant: r.tenant, Witnessed: true})
	return r.send(fmt.Sprintf("checkpoint-%d.txt", signed.GetSize()), whole(signed.GetCheckpoint(), err))
}
