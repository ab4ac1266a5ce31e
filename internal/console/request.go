package console

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	maxFormSize = 256 << 10
	formTimeout = 30 * time.Second
)

// A page answers one request. If it returns an error it has written nothing.
type page func(*pageRequest) error

// A pageRequest is one request, and its answer. Templates use what it exports.
type pageRequest struct {
	*Console
	writer  http.ResponseWriter
	request *http.Request

	// These are set once the person is known. ctx carries their credential.
	*session
	ctx    context.Context //nolint:containedctx // the request's
	Status *lacunav1.GetStatusResponse
	seq    uint64 // the number in the path, if the page has one

	// Problem is why a form was refused, and Notice what the last one did.
	Problem, Notice string
	// Unread is why a list on the page may lack entries.
	Unread string
	code   int
}

func (c *Console) open(serve page) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r := &pageRequest{Console: c, writer: w, request: request, code: http.StatusOK}
		err := r.checkQuery()
		if err == nil {
			err = r.readForm()
		}
		if err == nil {
			err = serve(r)
		}
		if err != nil {
			r.fail(err)
		}
	})
}

// signedIn asks the daemon who the person is on every request, so a revocation ends the session at once.
func (c *Console) signedIn(serve page) http.Handler {
	return c.open(func(r *pageRequest) (err error) {
		var ok bool
		r.session, ok = c.sessions.get(r.sessionID(), c.now())
		if !ok {
			return errSignedOut
		}
		r.ctx = r.attach(r.request.Context())
		r.Status, err = c.admin.GetStatus(r.ctx, &lacunav1.GetStatusRequest{Tenant: r.tenant})
		if err != nil {
			return err
		}
		if r.request.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(r.Field("form_key")), []byte(r.FormKey)) != 1 {
			return errForeignForm
		}
		if text := r.request.PathValue("seq"); text != "" {
			r.seq, err = strconv.ParseUint(text, 10, 64)
			if err != nil {
				return errNoPage
			}
		}
		return serve(r)
	})
}

func (r *pageRequest) readForm() error {
	if r.request.Method != http.MethodPost {
		return nil
	}
	control := http.NewResponseController(r.writer)
	_ = control.SetReadDeadline(time.Now().Add(formTimeout)) // every connection of net/http has deadlines
	r.request.Body = http.MaxBytesReader(r.writer, r.request.Body, maxFormSize)
	if err := r.request.ParseForm(); err != nil {
		return badInput(fmt.Sprintf("the form could not be read: it was cut off, or is over the limit of %s", size(maxFormSize)))
	}
	_ = control.SetReadDeadline(time.Time{})
	return checkValues("the form", r.request.PostForm)
}

func (r *pageRequest) checkQuery() error {
	query, err := url.ParseQuery(r.request.URL.RawQuery)
	if err != nil {
		return badInput("the address is not well formed")
	}
	if query.Get("from") != "" && r.from() == nil {
		return badInput(`"from" in the address is not an entry's number`)
	}
	return checkValues("the address", query)
}

// checkValues refuses a second value for a name, since a page reads only the first.
func checkValues(where string, all url.Values) error {
	for name, values := range all {
		if !utf8.ValidString(values[0]) {
			return badInput(where + " is not in UTF-8")
		}
		if len(values) > 1 {
			return badInput(fmt.Sprintf("%s has more than one value for %q, so nothing was done", where, name))
		}
	}
	return nil
}

// origin is the one that the seqs in this request came with, or "" if it does not say.
func (r *pageRequest) origin() string { return cmp.Or(r.Field("origin"), r.Query("origin")) }

// Field returns what was typed into the form that this request posts.
func (r *pageRequest) Field(name string) string {
	return strings.TrimSpace(r.request.PostForm.Get(name))
}

// Query returns a parameter of the URL.
func (r *pageRequest) Query(name string) string { return r.request.URL.Query().Get(name) }

// With returns this page's query with a parameter set to a seq, and with the origin of that seq.
func (r *pageRequest) With(name string, value uint64) string {
	query := r.request.URL.Query()
	query.Set(name, strconv.FormatUint(value, 10))
	query.Set("origin", r.Status.GetOrigin())
	return "?" + query.Encode()
}

// Reads, Audits and Erases decide what a page offers. The services decide what is allowed.
func (r *pageRequest) Reads() bool  { return r.has(lacunav1.Role_ROLE_READER) || r.Erases() }
func (r *pageRequest) Audits() bool { return r.has(lacunav1.Role_ROLE_AUDITOR) || r.Erases() }
func (r *pageRequest) Erases() bool { return r.has(lacunav1.Role_ROLE_COMPLIANCE) }

func (r *pageRequest) has(role lacunav1.Role) bool {
	roles := r.Status.GetCaller().GetRoles()
	return slices.Contains(roles, role) || slices.Contains(roles, lacunav1.Role_ROLE_ADMIN)
}

// from is where a list goes on, or nil on its first page.
func (r *pageRequest) from() *uint64 {
	seq, err := strconv.ParseUint(r.Query("from"), 10, 64)
	if err != nil {
		return nil
	}
	return &seq
}

func (r *pageRequest) fromOrZero() uint64 {
	seq, _ := strconv.ParseUint(r.Query("from"), 10, 64) // checkQuery lets only a number or nothing through
	return seq
}

// goTo sends the browser to a path under [Path].
func (r *pageRequest) goTo(format string, args ...any) error {
	http.Redirect(r.writer, r.request, Path+fmt.Sprintf(format, args...), http.StatusSeeOther)
	return nil
}

// goToSeq is goTo for a path with a seq. An empty origin stands for the ledger's present one.
func (r *pageRequest) goToSeq(format string, seq uint64, origin string) error {
	return r.goTo(format+"?origin=%s", seq, url.QueryEscape(cmp.Or(origin, r.Status.GetOrigin())))
}

func (r *pageRequest) unknownPage() error { return errNoPage }

func badInput(problem string) error { return status.Error(codes.InvalidArgument, problem) }
