package httpport

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// routeRaw adds the routes whose body, one way or the other, is the bytes themselves.
func (p *port) routeRaw(mux *http.ServeMux) {
	for pattern, serve := range map[string]route{
		"POST " + apiRoot + "/facts/raw":                     p.appendRaw,
		"POST " + apiRoot + "/blobs":                         p.uploadRaw,
		"GET " + apiRoot + "/blobs/{claim}":                  p.downloadRaw,
		"GET " + apiRoot + "/entries/{seq}/payload":          p.contentRaw(false, (*lacunav1.Entry).GetPayload),
		"GET " + apiRoot + "/entries/{seq}/remainder":        withSeq(p.remainderRaw),
		"GET " + apiRoot + "/entries/{seq}/view":             p.contentRaw(true, (*lacunav1.Entry).GetView),
		"GET " + apiRoot + "/entries/{seq}/projection":       p.contentRaw(true, (*lacunav1.Entry).GetProjection),
		"GET " + apiRoot + "/entries/{seq}/proof/raw":        withSeq(p.proofRaw),
		"POST " + apiRoot + "/entries/{seq}/disclosure/raw":  withSeq(p.disclosureRaw),
		"GET " + apiRoot + "/erasures/{seq}/certificate/raw": withSeq(p.certificateRaw),
	} {
		mux.Handle(pattern, serve)
	}
	// Each tenant is also a C2SP tlog-tiles log.
	mux.Handle("GET /log/{tenant}/checkpoint", route(p.serveCheckpoint))
	mux.Handle("GET /log/{tenant}/tile/{path...}", route(p.serveTile))
}

func withSeq(serve func(http.ResponseWriter, *http.Request, uint64) error) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		seq, err := strconv.ParseUint(r.PathValue("seq"), 10, 64)
		if err != nil {
			return &chain.FieldError{Field: "seq", Problem: "is not a whole number"}
		}
		return serve(w, r, seq)
	}
}

func parseQuery(r *http.Request, into proto.Message) error {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err == nil {
		err = strictQuery{}.Parse(into, values, utilities.NewDoubleArray(nil))
	}
	if err != nil {
		return refusal.New(codes.InvalidArgument, lacunav1.ReasonInvalid, "query: "+err.Error())
	}
	return nil
}

func writeMessage(w http.ResponseWriter, message proto.Message) error {
	body, err := apiJSON.Marshal(message)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // a client that has gone can be told nothing
	}
	return err
}

// appendRaw takes one fact's permanent fields from the query, and its names from headers.
func (p *port) appendRaw(w http.ResponseWriter, r *http.Request) error {
	fact := &lacunav1.NewFact{Subjects: r.Header.Values("Lacuna-Subject"), Actor: r.Header.Get("Lacuna-Actor")}
	if err := parseQuery(r, fact); err != nil {
		return err
	}
	// curl sends this type unless it is told another, and the field is permanent.
	if sent := r.Header.Get("Content-Type"); sent != "application/x-www-form-urlencoded" {
		fact.MediaType = cmp.Or(fact.GetMediaType(), sent)
	}
	if err := checkHeaders(r.Header); err != nil {
		return err
	}
	payload, release, err := p.readBody(r, lacunav1.MaxInline)
	if err != nil {
		return err
	}
	defer release()
	fact.Payload = payload
	appended, err := p.ledger.Append(forward(r), &lacunav1.AppendRequest{Tenant: r.PathValue("tenant"), Facts: []*lacunav1.NewFact{fact}})
	if err != nil {
		return err
	}
	return writeMessage(w, appended)
}

// checkHeaders refuses a comma in a name. Clients and proxies join repeated
// headers with one, and an erasure by subject would miss the joined name.
func checkHeaders(h http.Header) error {
	if len(h.Values("Lacuna-Actor")) > 1 {
		return &chain.FieldError{Field: "Lacuna-Actor", Problem: "is given more than once, and a fact has one actor"}
	}
	for _, key := range []string{"Lacuna-Subject", "Lacuna-Actor", "Content-Type"} {
		if text := strings.Join(h.Values(key), " "); !utf8.ValidString(text) || key != "Content-Type" && strings.Contains(text, ",") {
			return &chain.FieldError{Field: key, Problem: "must be UTF-8 with no comma; a JSON batch at " + apiRoot + "/facts takes any name"}
		}
	}
	return nil
}

func (p *port) uploadRaw(w http.ResponseWriter, r *http.Request) error {
	options := new(lacunav1.UploadRequest)
	if err := parseQuery(r, options); err != nil {
		return err
	}
	options.Tenant = r.PathValue("tenant")
	if r.ContentLength > lacunav1.MaxBlobSize {
		return chain.OverLimit("body", r.ContentLength, lacunav1.MaxBlobSize, "bytes")
	}
	// Returning cancels the request's context, and so drops an upload that is unfinished.
	stream, err := p.ledger.Upload(forward(r))
	if err != nil {
		return err
	}
	if stream.Send(options) == nil {
		if _, err := io.CopyBuffer(uploadWriter{stream}, r.Body, make([]byte, 64<<10)); err != nil && !errors.Is(err, errUploadEnded) {
			return errBodyCut
		}
	}
	uploaded, err := stream.CloseAndRecv()
	if err != nil {
		return err
	}
	return writeMessage(w, uploaded)
}

// errUploadEnded leaves it to the stream's status to say why.
var errUploadEnded = errors.New("the upload has ended")

type uploadWriter struct {
	stream lacunav1.LedgerService_UploadClient
}

func (u uploadWriter) Write(p []byte) (int, error) {
	if u.stream.Send(&lacunav1.UploadRequest{Data: p}) != nil {
		return 0, errUploadEnded
	}
	return len(p), nil
}

func (p *port) downloadRaw(w http.ResponseWriter, r *http.Request) error {
	claim, err := chain.ParseClaim(r.PathValue("claim"))
	if err != nil {
		return &chain.FieldError{Field: "claim", Problem: "is not 64 hex digits"}
	}
	return p.download(w, r, claim[:])
}

func (p *port) download(w http.ResponseWriter, r *http.Request, claim []byte) error {
	request := &lacunav1.DownloadRequest{Tenant: r.PathValue("tenant"), Claim: claim}
	return relay(w, lacunav1.Responses(forward(r), p.ledger.Download, request))
}

func (p *port) contentRaw(context bool, of func(*lacunav1.Entry) *lacunav1.Content) route {
	return withSeq(func(w http.ResponseWriter, r *http.Request, seq uint64) error {
		got, err := p.ledger.Get(forward(r), &lacunav1.GetRequest{Tenant: r.PathValue("tenant"), Seq: seq, Payload: !context, Context: context})
		if err != nil {
			return err
		}
		return p.writeContent(w, r, got.GetEntry(), of(got.GetEntry()))
	})
}

// remainderRaw writes the payload with null for each erased value.
func (p *port) remainderRaw(w http.ResponseWriter, r *http.Request, seq uint64) error {
	got, err := p.ledger.Get(forward(r), &lacunav1.GetRequest{Tenant: r.PathValue("tenant"), Seq: seq, Payload: true})
	if err != nil {
		return err
	}
	entry := got.GetEntry()
	switch {
	case entry.GetRemainder() == nil:
		return p.writeContent(w, r, entry, entry.GetPayload())
	case entry.GetRemainder().GetDamaged():
		return fmt.Errorf("the remainder of entry %d is %w", seq, fault.ErrDamaged)
	}
	w.Header().Set("Lacuna-Partly-Erased", "true")
	if entry.GetMediaType() != "" {
		w.Header().Set("Lacuna-Media-Type", entry.GetMediaType())
	}
	writeRaw(w, entry.GetRemainder().GetData())
	return nil
}

func (p *port) writeContent(w http.ResponseWriter, r *http.Request, entry *lacunav1.Entry, content *lacunav1.Content) error {
	seq := entry.GetSeq()
	erased := cmp.Or(content.GetErased(), entry.GetErased())
	switch {
	case entry.GetDamaged() && erased == nil:
		return fmt.Errorf("entry %d is %w", seq, fault.ErrDamaged)
	case content == nil && !entry.GetDamaged():
		return fmt.Errorf("entry %d has no such content: %w", seq, fault.ErrNotFound)
	case erased != nil:
		return &fault.ErasedError{Erasure: chain.Seq(erased.GetErasure())}
	case content.GetDamaged():
		return fmt.Errorf("the content of entry %d is %w", seq, fault.ErrDamaged)
	}
	w.Header().Set("Lacuna-Claim", hex.EncodeToString(content.GetClaim()))
	w.Header().Set("Lacuna-Salt", hex.EncodeToString(content.GetSalt()))
	if content.GetDigestOnly() {
		w.Header().Set("Lacuna-Digest-Only", "true")
	} else if content == entry.GetPayload() && entry.GetMediaType() != "" {
		w.Header().Set("Lacuna-Media-Type", entry.GetMediaType())
	}
	if uint64(len(content.GetData())) < content.GetSize() {
		return p.download(w, r, content.GetClaim())
	}
	writeRaw(w, content.GetData())
	return nil
}

func (p *port) proofRaw(w http.ResponseWriter, r *http.Request, seq uint64) error {
	proved, err := p.audit.Prove(forward(r), &lacunav1.ProveRequest{Tenant: r.PathValue("tenant"), Seq: seq})
	if err == nil {
		writeRaw(w, proved.GetProof())
	}
	return err
}

func (p *port) disclosureRaw(w http.ResponseWriter, r *http.Request, seq uint64) error {
	request := &lacunav1.DiscloseRequest{Tenant: r.PathValue("tenant"), Seq: seq}
	return relay(w, lacunav1.Responses(forward(r), p.audit.Disclose, request))
}

func (p *port) certificateRaw(w http.ResponseWriter, r *http.Request, seq uint64) error {
	request := &lacunav1.GetCertificateRequest{Tenant: r.PathValue("tenant"), Seq: seq}
	return relay(w, lacunav1.Responses(forward(r), p.compliance.GetCertificate, request))
}

func (p *port) serveCheckpoint(w http.ResponseWriter, r *http.Request) error {
	resp, err := p.audit.GetCheckpoint(forward(r), &lacunav1.GetCheckpointRequest{Tenant: r.PathValue("tenant"), Witnessed: true})
	if err == nil {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(resp.GetCheckpoint())
	}
	return err
}

func (p *port) serveTile(w http.ResponseWriter, r *http.Request) error {
	request := &lacunav1.ReadTileRequest{Tenant: r.PathValue("tenant"), Path: "tile/" + r.PathValue("path")}
	return relay(w, lacunav1.Responses(forward(r), p.audit.ReadTile, request))
}

// writeRaw never gives content its own media type, which a browser might run.
func writeRaw(w http.ResponseWriter, data []byte) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	_, _ = w.Write(data) // a failure ends the request's context
}

// relay writes a stream's parts as one body. A failure after the first breaks
// the connection, so that the client cannot take a part for the whole.
func relay[Part interface{ GetData() []byte }](w http.ResponseWriter, parts iter.Seq2[Part, error]) error {
	began := false
	for part, err := range parts {
		if err != nil && began {
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			return err
		}
		writeRaw(w, part.GetData())
		began = true
	}
	return nil
}
