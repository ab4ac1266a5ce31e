package browse

import (
	"bufio"
	"cmp"
	"context"
	"io"

	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/handout"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type copyPage struct {
	Target session.Target
	// Person is nil for a stream.
	Person  *lacunav1.GetPersonResponse
	LeftOut web.LeftOut
}

// ChooseCopy leads from a stream to its copy. A person's page links to hers.
func ChooseCopy(r *web.Request) error {
	t, err := r.PostedTarget()
	if err != nil {
		return err
	}
	return r.GoTo(web.Path + "copy/" + r.Keep(t))
}

func pathCopy(r *web.Request) (p copyPage, err error) {
	p.Target, err = r.PathTarget()
	switch {
	case err != nil:
	case !r.Erases():
		err = web.ErrRole("compliance")
	case p.Target.Kind == session.BySubject:
		p.Person, err = r.TotalsOf(p.Target.Texts)
	case p.Target.Kind != session.ByStream:
		err = web.ErrNoPage
	}
	return p, err
}

// CopyForm says what a copy will have, and what the officer must still look at.
func CopyForm(r *web.Request) error {
	p, err := pathCopy(r)
	if err != nil {
		return err
	}
	if p.Person != nil {
		p.LeftOut = r.LeftOutOf(p.Target.Texts, p.Target.ID, false)
	}
	return web.Render(r, templates, "copy", p)
}

// DownloadCopy gives one of the two files of an export. Each is an export of its own,
// since holding one back while the other is sent would take memory or an unsealed file.
func DownloadCopy(r *web.Request) error {
	p, err := pathCopy(r)
	if err != nil {
		return err
	}
	req := &lacunav1.ExportFactsRequest{Tenant: r.Tenant, Subjects: knownNames(p.Person.GetSpellings()), Streams: p.Target.Of(session.ByStream)}
	name, write := "copy.html", writePage
	if r.Field("file") == "data" {
		name, write = "copy.jsonl", writeLines
	}
	name = r.Now().UTC().Format("2006-01-02-") + name
	return r.SendAs(func([]byte) string { return name }, func(w io.Writer) error { return write(r, req, w) })
}

func writePage(r *web.Request, req *lacunav1.ExportFactsRequest, w io.Writer) error {
	page := handout.New(w, req)
	for response, err := range lacunav1.Responses(r.Ctx, r.Compliance.ExportFacts, req) {
		if err != nil {
			return err
		}
		if response.GetExportedAt() != nil {
			page.Begin(response.GetExportedAt())
		}
		for _, fact := range handout.Facts(response) {
			page.Add(fact)
		}
	}
	if r.Field("readers") != "" && len(req.GetSubjects()) > 0 {
		if err := addReaders(r, req.GetSubjects(), page); err != nil {
			return err
		}
	}
	return page.End()
}

func addReaders(r *web.Request, subjects []string, page *handout.Page) error {
	var gaps []*lacunav1.AccessGap
	page.BeginAccesses()
	for response, err := range lacunav1.Responses(r.Ctx, r.Accesses.ListAccesses, &lacunav1.ListAccessesRequest{Tenant: r.Tenant, Subjects: subjects}) {
		if err != nil {
			return err
		}
		gaps = append(gaps, response.GetGaps()...)
		for _, access := range response.GetAccesses() {
			page.AddAccess(access)
		}
	}
	page.EndAccesses(gaps)
	return nil
}

func writeLines(r *web.Request, req *lacunav1.ExportFactsRequest, w io.Writer) error {
	lines := bufio.NewWriter(w)
	for response, err := range lacunav1.Responses(r.Ctx, r.Compliance.ExportFacts, req) {
		for _, fact := range handout.Facts(response) {
			err = cmp.Or(err, handout.WriteLine(r.Ctx, downloader{r}, lines, fact))
		}
		if err != nil {
			return err
		}
	}
	return lines.Flush()
}

// A downloader fetches the content that is too large to come with its fact.
type downloader struct{ r *web.Request }

func (d downloader) WriteContent(_ context.Context, w io.Writer, content *lacunav1.Content) error {
	if present.LeftOut(content) {
		return web.Copy(w, download(d.r, content))
	}
	_, err := w.Write(content.GetData())
	return err
}
