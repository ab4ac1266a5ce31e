package web

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"embed"
	"encoding/hex"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ShownInList is how many items a page shows of a list that it does not page through.
const ShownInList = 8

//go:embed templates
var templateFiles embed.FS

var (
	// ErrNoPage answers an address that stands for nothing.
	ErrNoPage = status.Error(codes.NotFound, "there is no such page")

	errSignedOut   = status.Error(codes.Unauthenticated, "sign in")
	errForeignForm = status.Error(codes.PermissionDenied,
		"that form did not come from this session, so nothing was done; reload the page and try again")

	ownTemplates = NewTemplates(templateFiles)
)

// functions is how templates put things. None returns markup, so everything is escaped.
var functions = template.FuncMap{
	"number": words.Number, "count": words.Count, "facts": words.Facts, "size": words.Size, "runs": words.Runs[uint64],
	"plain": words.Plain, "when": words.When, "date": words.Date, "who": words.Who, "roles": words.Roles, "period": words.Period,
	"chosen": words.Chosen, "title": words.Title, "summary": words.Summary, "damage": words.Damage, "rule": words.Rule,
	"stores": words.Stores, "follows": words.Follows, "hex": hex.EncodeToString, "random": rand.Text,
	"head":   Head[uint64],
	"length": func(seqs []uint64) uint64 { return uint64(len(seqs)) },
	"some": func(seqs []uint64, total uint64) someSeqs {
		return someSeqs{Head(seqs), total - uint64(len(Head(seqs)))}
	},
	"origin": func() string { return "" }, // Render replaces it by the ledger's
}

// someSeqs are the first of a list, and how many more it has.
type someSeqs struct {
	First []uint64
	More  uint64
}

// Head returns as many items as a page shows of a list that it does not page through.
func Head[T any](items []T) []T { return items[:min(len(items), ShownInList)] }

// Templates are the pages of one package, by the names of their files. They are parsed when first needed.
type Templates func() map[string]*template.Template

// NewTemplates gives each page in the folder templates its own copy of the layout and the shared parts,
// and of the parts in the folder templates/parts.
func NewTemplates(files fs.FS) Templates {
	return sync.OnceValue(func() map[string]*template.Template {
		shared := template.Must(template.New("layout.html").Funcs(functions).ParseFS(templateFiles, "templates/shared/*.html"))
		parts, _ := fs.Glob(files, "templates/parts/*.html") // the patterns are well formed
		names, _ := fs.Glob(files, "templates/*.html")
		pages := map[string]*template.Template{}
		for _, name := range names {
			page := template.Must(template.Must(shared.Clone()).ParseFS(files, append([]string{name}, parts...)...))
			pages[strings.TrimSuffix(path.Base(name), ".html")] = page
		}
		return pages
	})
}

// Render shows a template, which has the request as "." and the page's own data as ".Page".
func Render[T any](r *Request, templates Templates, name string, data T) error {
	// Every link to a seq carries the origin, also in the parts of a page that are given only the seq.
	page, err := templates()[name].Clone()
	if err != nil {
		return err
	}
	page.Funcs(template.FuncMap{"origin": r.Status.GetOrigin})
	var html bytes.Buffer
	err = page.Execute(&html, struct {
		*Request
		Page T
	}{r, data})
	if err != nil {
		return err
	}
	r.Writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.Writer.WriteHeader(r.code)
	_, _ = html.WriteTo(r.Writer) // it fails only if the browser has gone
	return nil
}

var failureTitles = map[codes.Code]string{
	codes.NotFound: "Not found", codes.PermissionDenied: "Not allowed", codes.DataLoss: "The ledger is damaged here",
}

// A Stop is an error that has its own words, and is shown in place of a page.
type Stop struct {
	session.Notice
	Code int
	// Cluster is set while that has no leader.
	Cluster *ClusterState
}

func (s *Stop) Error() string { return s.Title }

// HTTPCode returns the status that goes with the error of a call.
func HTTPCode(err error) int { return runtime.HTTPStatusFromCode(status.Code(err)) }

func (r *Request) fail(err error) {
	if status.Code(err) == codes.Unauthenticated {
		r.turnAway()
		return
	}
	stop := r.stopFor(err)
	r.code = stop.Code
	r.Notice = nil
	if Render(r, ownTemplates, "failure", stop) != nil {
		http.Error(r.Writer, stop.Title, r.code)
	}
}

func (r *Request) stopFor(err error) *Stop {
	if stop, ok := errors.AsType[*Stop](err); ok {
		return stop
	}
	stop := &Stop{Code: HTTPCode(err)}
	stop.Title = cmp.Or(failureTitles[status.Code(err)], "That could not be done")
	stop.Text = words.Problem(err)
	if words.ReasonOf(err) == lacunav1.ReasonRole {
		stop.Text = "Your role does not allow this. " + words.Plain(strings.TrimPrefix(status.Convert(err).Message(), "permission denied: "))
	}
	if words.ReasonOf(err) == lacunav1.ReasonNoLeader {
		stop.Title = "The ledger cannot answer now"
		if r.Ctx != nil {
			stop.Cluster = r.ClusterState()
		}
	}
	if _, fromCall := status.FromError(err); !fromCall {
		r.Log.Error("a console page failed", "page", r.HTTP.Pattern, "error", err)
		stop.Text = "The page could not be made. The ledger's log has the cause."
	}
	return stop
}

// ErrRole refuses a page that would otherwise make no call for a service to refuse.
func ErrRole(role string) error {
	return status.Errorf(codes.PermissionDenied, "this needs the %s role, which you do not have", role)
}
