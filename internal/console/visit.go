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
type page func(*visit) error

// A visit is one request. Templates use what it exports.
type visit struct {
	*Console
	w http.ResponseWriter
	r *http.Request

	// These are set once the person is known. ctx carries their credential.
	*session
	ctx    context.Context //nolint:containedctx // the request's
	Status *lacunav1.GetStatusResponse

	// Problem is why a form was refused, and Notice what the last one did.
	Problem, Notice string
	// Unread is why a list on the page may lack entries.
	Unread string
	code   int
}

func (c *Console) open(serve page) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Console: c, w: w, r: r, code: http.StatusOK}
		err := v.checkQuery()
		if err == nil {
			err = v.readForm()
		}
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.fail(err)
		}
	})
}

// signedIn asks the daemon who the person is on every request, so a revocation ends the session at once.
func (c *Console) signedIn(serve page) http.Handler {
	return c.open(func(v *visit) (err error) {
		var ok bool
		if v.session, ok = c.sessions.get(v.sessionID(), c.now()); !ok {
			return errSignedOut
		}
		v.ctx = v.attach(v.r.Context())
		if v.Status, err = c.admin.GetStatus(v.ctx, &lacunav1.GetStatusRequest{Tenant: v.tenant}); err != nil {
			return err
		}
		if v.r.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(v.Field("form_key")), []byte(v.formKey)) != 1 {
			return errForeignForm
		}
		return serve(v)
	})
}

func (v *visit) readForm() error {
	if v.r.Method != http.MethodPost {
		return nil
	}
	control := http.NewResponseController(v.w)
	_ = control.SetReadDeadline(time.Now().Add(formTimeout)) // every connection of net/http has deadlines
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormSize)
	if err := v.r.ParseForm(); err != nil {
		return badInput(fmt.Sprintf("the form could not be read: it was cut off, or is over the limit of %s", size(maxFormSize)))
	}
	_ = control.SetReadDeadline(time.Time{})
	return checkValues("the form", v.r.PostForm)
}

func (v *visit) checkQuery() error {
	query, err := url.ParseQuery(v.r.URL.RawQuery)
	if err != nil {
		return badInput("the address is not well formed")
	}
	if query.Get("from") != "" && v.from() == nil {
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
func (v *visit) origin() string { return cmp.Or(v.Field("origin"), v.Query("origin")) }

// Field returns what was typed into the form that this request posts.
func (v *visit) Field(name string) string { return strings.TrimSpace(v.r.PostForm.Get(name)) }

// FormKey goes into every form.
func (v *visit) FormKey() string { return v.formKey }

// Query returns a parameter of the URL.
func (v *visit) Query(name string) string { return v.r.URL.Query().Get(name) }

// With returns this page's query with a parameter set to a seq, and with the origin of that seq.
func (v *visit) With(name string, value uint64) string {
	query := v.r.URL.Query()
	query.Set(name, strconv.FormatUint(value, 10))
	query.Set("origin", v.Status.GetOrigin())
	return "?" + query.Encode()
}

// Reads, Audits and Erases decide what a page offers. The services decide what is allowed.
func (v *visit) Reads() bool  { return v.has(lacunav1.Role_ROLE_READER) || v.Erases() }
func (v *visit) Audits() bool { return v.has(lacunav1.Role_ROLE_AUDITOR) || v.Erases() }
func (v *visit) Erases() bool { return v.has(lacunav1.Role_ROLE_COMPLIANCE) }

func (v *visit) has(role lacunav1.Role) bool {
	roles := v.Status.GetCaller().GetRoles()
	return slices.Contains(roles, role) || slices.Contains(roles, lacunav1.Role_ROLE_ADMIN)
}

// seq is the number in the path.
func (v *visit) seq() (uint64, error) {
	seq, err := strconv.ParseUint(v.r.PathValue("seq"), 10, 64)
	if err != nil {
		return 0, errNoPage
	}
	return seq, nil
}

// from is where a list goes on, or nil on its first page.
func (v *visit) from() *uint64 {
	seq, err := strconv.ParseUint(v.Query("from"), 10, 64)
	if err != nil {
		return nil
	}
	return &seq
}

func (v *visit) fromOrZero() uint64 {
	if from := v.from(); from != nil {
		return *from
	}
	return 0
}

// goTo sends the browser to a path under [Path].
func (v *visit) goTo(format string, args ...any) error {
	http.Redirect(v.w, v.r, Path+fmt.Sprintf(format, args...), http.StatusSeeOther)
	return nil
}

// goToSeq is goTo for a path with a seq. An empty origin stands for the ledger's present one.
func (v *visit) goToSeq(format string, seq uint64, origin string) error {
	return v.goTo(format+"?origin=%s", seq, url.QueryEscape(cmp.Or(origin, v.Status.GetOrigin())))
}

func (v *visit) unknownPage() error { return errNoPage }

func badInput(problem string) error { return status.Error(codes.InvalidArgument, problem) }
