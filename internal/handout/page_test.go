package handout_test

import (
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/handout"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func opened(data string) *lacunav1.Content {
	return &lacunav1.Content{Salt: []byte{1}, Size: uint64(len(data)), Data: []byte(data)}
}

func render(t *testing.T, subject string, facts ...handout.Fact) string {
	var html strings.Builder
	page := handout.New(&html, &lacunav1.ExportFactsRequest{Subject: subject})
	page.Begin(timestamppb.Now())
	for _, f := range facts {
		page.Add(f)
	}
	if err := page.End(); err != nil {
		t.Fatal(err)
	}
	return html.String()
}

var tag = regexp.MustCompile(`<[^>]*>`)

// words returns what a reader sees of the first item.
func words(html string) string {
	item := strings.Split(html, "<section")[1]
	return strings.Join(strings.Fields(tag.ReplaceAllString(item, " ")), " ")
}

func TestUsersTextStaysText(t *testing.T) {
	const markup = "\"></title><img src=x> \u202e"
	quoted := strconv.Quote(markup)
	encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("<img src=x> ", 8)))
	html := render(t, markup, handout.Fact{Entry: &lacunav1.Entry{
		Type: markup, Stream: markup, Labels: map[string]string{markup: markup},
		Subjects: []*lacunav1.Name{{Name: markup}}, Actor: &lacunav1.Name{Name: markup},
		Payload: opened(`{` + quoted + `:[` + quoted + `,"` + encoded + `"]}`), View: opened(markup),
		Projection: opened(strings.Repeat("[", 20) + quoted + strings.Repeat("]", 20)),
	}})
	if strings.Contains(html, "<img") || strings.Contains(html, "\u202e") || strings.Count(html, "&lt;img") != 21 {
		t.Errorf("%d times as text in %s", strings.Count(html, "&lt;img"), html)
	}
	if !handout.IsPage(strings.NewReader(html)) || handout.IsPage(strings.NewReader("<!doctype html>")) {
		t.Error("a page is not told from another file")
	}
}

func TestContentReadsAsWords(t *testing.T) {
	for payload, want := range map[string]string{
		`{"birthDate":"1990","first_name":"Ada","ownerID":1.50,"a@b.org":true}`: "Birth date 1990 First name Ada Owner ID 1.50 a@b.org yes",
		`{"a":[{"b":false},{}],"a":null}`:                                       "A B no empty A empty",
		`{"a":1} and more`:                                                      "{&#34;a&#34;:1} and more",
		`{"a":`:                                                                 "{&#34;a&#34;:",
		"\xff\xfe":                                                              "has all its 2 bytes.",
		"":                                                                      "empty",
	} {
		if got := words(render(t, "Ada", handout.Fact{Entry: &lacunav1.Entry{Payload: opened(payload)}})); !strings.HasSuffix(got, want) {
			t.Errorf("%s reads %q", payload, got)
		}
	}
}

func TestThePageSaysWhyAValueIsMissing(t *testing.T) {
	e := &lacunav1.Entry{Remainder: &lacunav1.Remainder{Data: []byte(`{"a":null,"b":null}`), Gaps: []*lacunav1.Gap{{Offset: 14}}}}
	if got := words(render(t, "Ada", handout.Fact{Entry: e, Shared: true})); !strings.HasSuffix(got, "A empty B left out: about someone else") {
		t.Errorf("a shared fact reads %q", got)
	}
	e.Erased = &lacunav1.Marker{ErasedAt: timestamppb.Now()}
	if got := words(render(t, "Ada", handout.Fact{Entry: e})); !strings.HasSuffix(got, "A empty B erased") {
		t.Errorf("a partly erased fact reads %q", got)
	}
	if html := render(t, "Ada", handout.Fact{Entry: &lacunav1.Entry{Damaged: true}}); !strings.Contains(html, "This copy is not complete") {
		t.Errorf("damage goes unmentioned in %s", html)
	}
}
