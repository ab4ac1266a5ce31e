package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A Request is one request, and its answer. Templates have it as ".".
type Request struct {
	*Site
	Writer http.ResponseWriter
	HTTP   *http.Request

	// These are set once the person is known. Ctx carries their credential.
	*session.Session
	Ctx    context.Context //nolint:containedctx // the request's
	Status *lacunav1.GetStatusResponse
	// Seq is the number in the path, if the page has one.
	Seq uint64

	// Notice stands at the top of the page.
	Notice *session.Notice
	// Unread is why a list on the page may lack entries.
	Unread string

	form   url.Values
	code   int
	result session.Result
}

// pagingParameters say where a page of a list begins.
var pagingParameters = []string{"from", "back"}

func (r *Request) checkQuery() error {
	query, err := url.ParseQuery(r.HTTP.URL.RawQuery)
	if err != nil {
		return BadInput("the address is not well formed")
	}
	for _, name := range pagingParameters {
		if query.Get(name) != "" && r.Number(name) == nil {
			return BadInput(fmt.Sprintf("%q in the address is not an entry's number", name))
		}
	}
	return checkValues("the address", query)
}

// Origin is the one that the seqs in this request came with, or "" if it does not say.
func (r *Request) Origin() string {
	return cmp.Or(r.HTTP.PostForm.Get("origin"), r.Query("origin"))
}

// Query returns a parameter of the URL.
func (r *Request) Query(name string) string { return r.HTTP.URL.Query().Get(name) }

// Number returns a parameter of the URL, or nil if that is no number.
func (r *Request) Number(name string) *uint64 {
	seq, err := strconv.ParseUint(r.Query(name), 10, 64)
	if err != nil {
		return nil
	}
	return &seq
}

// From is where a list goes on, or 0 on its first page.
func (r *Request) From() uint64 { return *cmp.Or(r.Number("from"), new(uint64)) }

// FirstPage returns this page's query as it is at the start of its list.
func (r *Request) FirstPage() string {
	query := r.HTTP.URL.Query()
	for _, name := range append([]string{resultParameter}, pagingParameters...) {
		query.Del(name)
	}
	query.Set("origin", r.Status.GetOrigin())
	return "?" + query.Encode()
}

// PageAt returns this page's query with "from" or "back" set to a seq.
func (r *Request) PageAt(name string, seq uint64) string {
	return withParameter(r.FirstPage(), name, strconv.FormatUint(seq, 10))
}

// At returns the address of a page whose path has a seq, with the origin that the ledger has now.
func (r *Request) At(format string, seq uint64) string {
	return AtOrigin(format, seq, r.Status.GetOrigin())
}

// AtOrigin is At for a seq that came with an origin. An empty one stands for the ledger's present one.
func AtOrigin(format string, seq uint64, origin string) string {
	return withParameter(Path+fmt.Sprintf(format, seq), "origin", origin)
}

// LinkTo returns a link to a page whose path has a seq. The text takes that number too.
func (r *Request) LinkTo(text, format string, seq uint64) session.Link {
	return session.Link{Text: fmt.Sprintf(text, seq), Address: r.At(format, seq)}
}

// Reads, Audits, Erases and Administers decide what a page offers. The services decide what is allowed.
func (r *Request) Reads() bool       { return r.has(lacunav1.Role_ROLE_READER) || r.Erases() }
func (r *Request) Audits() bool      { return r.has(lacunav1.Role_ROLE_AUDITOR) || r.Erases() }
func (r *Request) Erases() bool      { return r.has(lacunav1.Role_ROLE_COMPLIANCE) }
func (r *Request) Administers() bool { return r.has(lacunav1.Role_ROLE_ADMIN) }

func (r *Request) has(role lacunav1.Role) bool {
	roles := r.Status.GetCaller().GetRoles()
	return slices.Contains(roles, role) || slices.Contains(roles, lacunav1.Role_ROLE_ADMIN)
}
