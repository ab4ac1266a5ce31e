package console

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

//go:embed templates
var templateFiles embed.FS

var (
	errSignedOut   = status.Error(codes.Unauthenticated, "sign in")
	errNoPage      = status.Error(codes.NotFound, "there is no such page")
	errForeignForm = status.Error(codes.PermissionDenied,
		"that form did not come from this session, so nothing was done; reload the page and try again")
	errForgotten = status.Error(codes.NotFound,
		"this search or plan is no longer kept. If you confirmed it, it is under Erasures; otherwise start it again")
)

// parseTemplates gives each page its own copy of the layout and the shared parts.
func parseTemplates() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(words).ParseFS(templateFiles, "templates/shared/*.html"))
	files, _ := fs.Glob(templateFiles, "templates/*.html") // the pattern is well formed
	pages := map[string]*template.Template{}
	for _, file := range files {
		pages[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(templateFiles, file))
	}
	return pages
}

// render shows a template, which has the request as "." and the page's own data as ".Page".
func render[T any](r *pageRequest, name string, data T) error {
	if r.Status != nil {
		r.Notice = r.swapNotice("")
	}
	// Every link to a seq carries the origin, also in the parts of a page that are given only the seq.
	page, err := r.templates()[name].Clone()
	if err != nil {
		return err
	}
	page.Funcs(template.FuncMap{"origin": r.Status.GetOrigin})
	var html bytes.Buffer
	err = page.Execute(&html, struct {
		*pageRequest
		Page T
	}{r, data})
	if err != nil {
		return err
	}
	r.writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.writer.WriteHeader(r.code)
	_, _ = html.WriteTo(r.writer) // it fails only if the browser has gone
	return nil
}

// orForm shows a form again, as it was filled in, if err is something that the person can put right.
func (r *pageRequest) orForm(err error, form func() error) error {
	switch failure := status.Convert(err); failure.Code() {
	case codes.InvalidArgument, codes.FailedPrecondition, codes.NotFound, codes.Aborted:
		r.Problem = sentence(failure.Message())
		r.code = http.StatusUnprocessableEntity
		return form()
	default:
		return err
	}
}

var failureTitles = map[codes.Code]string{
	codes.NotFound: "Not found", codes.PermissionDenied: "Not allowed", codes.DataLoss: "The ledger is damaged here",
}

type failurePage struct{ Title, Detail string }

func httpCode(err error) int { return runtime.HTTPStatusFromCode(status.Code(err)) }

func (r *pageRequest) fail(err error) {
	failure, fromCall := status.FromError(err)
	if failure.Code() == codes.Unauthenticated {
		r.turnAway()
		return
	}
	r.code = httpCode(err)
	p := failurePage{Title: cmp.Or(failureTitles[failure.Code()], "That could not be done"), Detail: sentence(failure.Message())}
	if !fromCall {
		r.log.Error("a console page failed", "page", r.request.Pattern, "error", err)
		p.Detail = "The page could not be made. The daemon's log has the cause."
	}
	if render(r, "failure", p) != nil {
		http.Error(r.writer, p.Title, r.code)
	}
}

// errRole refuses a page that would otherwise make no call for a service to refuse.
func errRole(role string) error {
	return status.Errorf(codes.PermissionDenied, "this needs the %s role, which your token does not have", role)
}
