package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"unicode/utf8"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// exportedJSON is a fact as `log --json --payloads` gives it, with its context.
type exportedJSON struct {
	*entryJSON
	ViewText       *string `json:"view_text,omitzero"`
	ProjectionText *string `json:"projection_text,omitzero"`
}

// exportContent writes the facts of subjects or streams as JSON Lines, once the daemon has recorded that.
func (a *app) exportContent(ctx context.Context, req *lacunav1.ExportFactsRequest, out io.Writer, summary *exportSummary) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(out, 64<<10)
	for page, err := range lacunav1.Responses(ctx, service.ExportFacts, req) {
		if err != nil {
			return err
		}
		summary.Origin = page.GetOrigin()
		for _, e := range page.GetEntries() {
			e.Origin = page.GetOrigin()
			if err := a.exportFact(ctx, w, e); err != nil {
				return err
			}
			summary.Facts++
			if isDamaged(e) {
				summary.Damaged++
			}
		}
	}
	return w.Flush()
}

func (a *app) exportFact(ctx context.Context, w io.Writer, e *lacunav1.Entry) error {
	j := exportedJSON{entryJSON: newEntryJSON(e)}
	var streamed []keyedContent
	if leftOut(e.GetPayload()) {
		streamed = append(streamed, keyedContent{"payload_base64", e.GetPayload()})
	}
	for i, part := range []keyedContent{{"view_base64", e.GetView()}, {"projection_base64", e.GetProjection()}} {
		if c := part.content; leftOut(c) || !utf8.Valid(c.GetData()) {
			streamed = append(streamed, part)
		} else if opened(c) {
			*[]**string{&j.ViewText, &j.ProjectionText}[i] = new(string(c.GetData()))
		}
	}
	line, err := marshalJSON(j)
	if err != nil {
		return err
	}
	return a.writeWithContent(ctx, w, e.GetSeq(), line, streamed...)
}

type keyedContent struct {
	key     string
	content *lacunav1.Content
}

// writeWithContent writes a JSON object as a line, and adds content of any size to it in base64.
// After a failure the line stays open, so that no parser takes a part for the whole.
func (a *app) writeWithContent(ctx context.Context, w io.Writer, seq uint64, object []byte, parts ...keyedContent) error {
	_, _ = w.Write(bytes.TrimSuffix(object, []byte("}"))) // w is buffered, and keeps its first error
	for _, part := range parts {
		_, _ = fmt.Fprintf(w, `,"%s":"`, part.key)
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		if err := a.client.WriteContent(ctx, encoder, part.content); err != nil {
			return fmt.Errorf("the content of fact %d: %w", seq, err)
		}
		_ = encoder.Close()
		_, _ = io.WriteString(w, `"`)
	}
	_, err := io.WriteString(w, "}\n")
	return err
}
