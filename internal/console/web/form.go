package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
)

const (
	maxFormSize = 256 << 10
	formTimeout = 30 * time.Second
	// maxKept is the longest value that a session keeps of a form, which is that of the longest reason.
	maxKept = 16 << 10
	// resultParameter leads the page after a form to how that ended.
	resultParameter = "after"
)

// Form serves a form that ends in [Request.GoTo], so that the Back button never has to send it again.
// It acts once however often the browser sends it, and to the end even if a second click has cut the first off.
func (s *Site) Form(act Handler) http.Handler {
	return s.Page(func(r *Request) error {
		r.Ctx = context.WithoutCancel(r.Ctx)
		var form string
		if r.Field("once") != "" {
			form = r.HTTP.URL.Path + "?" + r.form.Encode()
		}
		id, result, err := r.Once(form, func() (session.Result, error) {
			err := act(r)
			return r.result, err
		})
		r.result = result
		if result.Notice != nil || result.Form != nil {
			r.result.Next = withParameter(result.Next, resultParameter, id)
		}
		return err
	})
}

func withParameter(address, name, value string) string {
	separator := "?"
	if strings.Contains(address, "?") {
		separator = "&"
	}
	return address + separator + name + "=" + url.QueryEscape(value)
}

// takeResult shows how the form before this page ended.
func (r *Request) takeResult() {
	result := r.ResultOf(r.Query(resultParameter))
	r.Notice = result.Notice
	r.form = result.Form
	r.code = cmp.Or(result.Code, r.code)
}

func (r *Request) readForm() error {
	if r.HTTP.Method != http.MethodPost {
		return nil
	}
	control := http.NewResponseController(r.Writer)
	_ = control.SetReadDeadline(time.Now().Add(formTimeout)) // every connection of net/http has deadlines
	r.HTTP.Body = http.MaxBytesReader(r.Writer, r.HTTP.Body, maxFormSize)
	if err := r.HTTP.ParseForm(); err != nil {
		return BadInput(fmt.Sprintf("the form could not be read: it was cut off, or is over the limit of %s", words.Size(maxFormSize)))
	}
	_ = control.SetReadDeadline(time.Time{})
	r.form = r.HTTP.PostForm
	return checkValues("the form", r.form)
}

// checkValues refuses a second value for a name, since a page reads only the first.
func checkValues(where string, all url.Values) error {
	for name, values := range all {
		if !utf8.ValidString(values[0]) {
			return BadInput(where + " is not in UTF-8")
		}
		if len(values) > 1 {
			return BadInput(fmt.Sprintf("%s has more than one value for %q, so nothing was done", where, name))
		}
	}
	return nil
}

// Field returns what was typed into the form that this request posts, or that led to it.
func (r *Request) Field(name string) string { return strings.TrimSpace(r.form.Get(name)) }

// GoTo sends the browser on to an address.
func (r *Request) GoTo(address string) error {
	r.result.Next = address
	return nil
}

// Tell ends a form with a notice on the page at an address.
func (r *Request) Tell(address string, notice session.Notice) error {
	r.result.Notice = &notice
	return r.GoTo(address)
}

// Ask ends a form on a page that goes on with what was typed.
func (r *Request) Ask(address string) error {
	r.result.Form = url.Values{}
	for name, values := range r.form {
		// A form's values are slices of its whole body, which a session should not keep alive.
		if len(values[0]) <= maxKept {
			r.result.Form.Set(strings.Clone(name), strings.Clone(values[0]))
		}
	}
	return r.GoTo(address)
}

// Refuse shows a form again, as it was filled in, if err is something that the person can put right.
func (r *Request) Refuse(address string, err error) error {
	if !CanBePutRight(err) {
		return err
	}
	r.result.Notice = &session.Notice{Tone: session.Bad, Text: words.Problem(err)}
	r.result.Code = http.StatusUnprocessableEntity
	return r.Ask(address)
}

// Complain is Refuse for a page that is being shown. It returns err unless it has put that on the page.
func (r *Request) Complain(err error) error {
	if !CanBePutRight(err) {
		return err
	}
	r.Warn(http.StatusUnprocessableEntity, session.Notice{Tone: session.Bad, Text: words.Problem(err)})
	return nil
}

// Warn puts a notice on the page that is being shown.
func (r *Request) Warn(code int, notice session.Notice) {
	r.Notice = &notice
	r.code = code
}

// CanBePutRight reports whether an error is about what was asked, and not about the ledger or the person.
func CanBePutRight(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.FailedPrecondition, codes.NotFound, codes.Aborted:
		return true
	}
	return false
}

// BadInput returns an error that a form shows.
func BadInput(problem string) error { return status.Error(codes.InvalidArgument, problem) }
