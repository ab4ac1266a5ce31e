package handout

import (
	"context"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Facts returns the facts of one response of an export.
func Facts(response *lacunav1.ExportFactsResponse) (facts []Fact) {
	for _, e := range response.GetEntries() {
		e.Origin = response.GetOrigin()
		facts = append(facts, Fact{
			Entry: e, Shared: slices.Contains(response.GetShared(), e.GetSeq()), SetApart: slices.Contains(response.GetSetApart(), e.GetSeq()),
		})
	}
	return facts
}

// exportedJSON is a fact as `log --json --payloads` gives it, with its context.
type exportedJSON struct {
	*present.EntryJSON
	Shared         bool    `json:"shared,omitzero"`
	SetApart       bool    `json:"set_apart,omitzero"`
	Part           string  `json:"part,omitempty"`
	ViewText       *string `json:"view_text,omitzero"`
	ProjectionText *string `json:"projection_text,omitzero"`
}

// WriteLine writes a fact as a line of JSON. w must keep its first error, as a buffer does.
func WriteLine(ctx context.Context, c present.ContentWriter, w io.Writer, fact Fact) error {
	var streamed []present.KeyedContent
	// asText returns content that came whole and is text. Any other is streamed under the key.
	asText := func(key string, content *lacunav1.Content) *string {
		if present.LeftOut(content) || !utf8.Valid(content.GetData()) {
			streamed = append(streamed, present.KeyedContent{Key: key, Content: content})
		} else if present.Opened(content) {
			return new(string(content.GetData()))
		}
		return nil
	}
	line := exportedJSON{EntryJSON: present.NewEntryJSON(fact.Entry), Shared: fact.Shared, SetApart: fact.SetApart}
	line.ViewText = asText("view_base64", fact.GetView())
	line.ProjectionText = asText("projection_base64", fact.GetProjection())
	if fact.SetApart {
		line.Part = line.Remainder
		line.Remainder = ""
	}
	return present.WriteWithContent(ctx, c, w, fact.Entry, line, streamed...)
}
