// Package handout writes the files of an export, for the command line and the console alike:
// JSON Lines for programs, and one HTML page for a reader who knows nothing of ledgers.
// The page runs and loads nothing, and all that users stored is text in it.
package handout

import (
	"bufio"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// opening is how every page begins.
const opening = "<!doctype html>\n<html lang=\"en\">\n<meta name=\"generator\" content=\"lacuna export\">\n"

//go:embed page.html
var source string

// IsPage reports whether a file is known to be a page of an export.
func IsPage(r io.Reader) bool {
	start := make([]byte, len(opening))
	_, err := io.ReadFull(r, start)
	return err == nil && string(start) == opening
}

// Fact is an exported fact, with what its response says of it.
type Fact struct {
	*lacunav1.Entry
	Shared, SetApart bool
}

// Page writes each fact as it comes. End returns the first failure.
type Page struct {
	w         *bufio.Writer
	templates *template.Template
	request   *lacunav1.ExportFactsRequest
	totals    totals
	err       error
}

type totals struct {
	Items, SetApart, Damaged int
	// Counts has the number of items for each title.
	Counts map[string]int
}

// New returns the page for a request. Call Begin, then Add for each fact, then End.
func New(w io.Writer, request *lacunav1.ExportFactsRequest) *Page {
	templates := template.Must(template.New("").Parse(source))
	return &Page{w: bufio.NewWriter(w), templates: templates, request: request, totals: totals{Counts: map[string]int{}}}
}

// Begin writes the heading.
func (p *Page) Begin(exportedAt *timestamppb.Timestamp) {
	list := func(one string, more []string) string {
		return terminal.Safe(strings.Join(lacunav1.OneAndMore(one, more), ", "))
	}
	p.write(opening)
	p.err = p.templates.ExecuteTemplate(p.w, "begin", struct{ Subjects, Streams, Time string }{
		Subjects: list(p.request.GetSubject(), p.request.GetSubjects()),
		Streams:  list(p.request.GetStream(), p.request.GetStreams()),
		Time:     plainTime(exportedAt),
	})
}

// Add writes a fact.
func (p *Page) Add(f Fact) {
	p.totals.Items++
	heading := newItem(f, p.totals.Items)
	p.totals.Counts[heading.Title]++
	if f.SetApart {
		p.totals.SetApart++
	}
	if present.IsDamaged(f.Entry) {
		p.totals.Damaged++
	}
	p.err = cmp.Or(p.err, p.templates.ExecuteTemplate(p.w, "item", heading))
	if remainder := f.GetRemainder(); remainder.GetData() != nil {
		p.data(remainder.GetData(), gapsOf(f))
	} else {
		p.content("", f.GetPayload())
	}
	p.content("What was shown at the time", f.GetView())
	p.content("The information behind what was shown", f.GetProjection())
	p.write("</section>\n")
}

// End writes the overview.
func (p *Page) End() error {
	return cmp.Or(p.err, p.templates.ExecuteTemplate(p.w, "end", p.totals), p.w.Flush())
}

// write takes markup. The buffer keeps its first error.
func (p *Page) write(markup string) { _, _ = p.w.WriteString(markup) }

// text writes users' text between two tags, with its control characters spelt out.
func (p *Page) text(before, text, after string) {
	p.write(before)
	p.write(template.HTMLEscapeString(terminal.SafeLines(strings.ReplaceAll(text, "\r\n", "\n"))))
	p.write(after)
}

// content writes a payload, a view or a projection. The item's notes have said why one did not open.
func (p *Page) content(heading string, c *lacunav1.Content) {
	if !present.Opened(c) {
		return
	}
	if heading != "" {
		p.text("<h3>", heading, "</h3>\n")
	}
	switch {
	case c.GetDigestOnly():
		p.write("<p><i>This is not stored here. Only a fingerprint of it is kept, from which it cannot be read.</i></p>\n")
	case present.LeftOut(c) || !utf8.Valid(c.GetData()):
		p.write("<p><i>This is too large to show here, or is not text. ")
		p.write(fmt.Sprintf("The file that comes with this page has all its %d bytes.</i></p>\n", c.GetSize()))
	default:
		p.data(c.GetData(), nil)
	}
}

// gapsOf returns what to say in place of each `null` that stands for a personal value, by the offset at which it ends.
func gapsOf(f Fact) map[int64]string {
	gaps := map[int64]string{}
	for _, gap := range f.GetRemainder().GetGaps() {
		why := "erased"
		if f.Shared {
			why = "left out: about someone else"
		}
		gaps[int64(gap.GetOffset())+int64(len("null"))] = why
	}
	return gaps
}
