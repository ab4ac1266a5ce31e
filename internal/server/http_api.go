package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	apiRoot = "/api/v1/tenants/{tenant}"

	// maxJSONBody has room for a full batch in base64.
	maxJSONBody = 24 << 20
	// smallBody is the size up to which the bound on connections is bound enough.
	smallBody = 32 << 10
)

// The gateway keeps its parser in a global variable.
var useStrictQuery = sync.OnceFunc(func() { runtime.NewServeMux(runtime.SetQueryParameterParser(strictQuery{})) })

func (s *Server) routeAPI(mux *http.ServeMux) error {
	useStrictQuery()
	noHeader := func(string) (string, bool) { return "", false }
	api := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, apiJSON),
		runtime.WithIncomingHeaderMatcher(noHeader), runtime.WithOutgoingHeaderMatcher(noHeader),
		runtime.WithMetadata(func(_ context.Context, r *http.Request) metadata.MD { return credentialOf(r) }),
		runtime.WithDisablePathLengthFallback(), runtime.WithDisableHTTPMethodOverride(),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			writeError(w, err)
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, _ int) {
			writeError(w, errNoRoute)
		}))
	for _, register := range gateways {
		if err := register(s.ctx, api, s.local); err != nil {
			return err
		}
	}
	generated := s.jsonRoute(func(w http.ResponseWriter, r *http.Request) error { api.ServeHTTP(w, r); return nil })
	for _, method := range []string{"GET ", "POST "} {
		for _, pattern := range []string{"/api/", apiRoot, apiRoot + "/"} {
			mux.Handle(method+pattern, generated)
		}
	}
	mux.Handle("POST "+apiRoot+"/pipe", s.jsonRoute(func(w http.ResponseWriter, r *http.Request) error { return s.servePipe(api, w, r) }))
	s.routeRaw(mux)
	return nil
}

var errNoRoute = refuse(codes.NotFound, lacunav1.ReasonNoRoute, "no route has this path and HTTP method; docs/http.md lists them")

// A route is a handler that leaves its error, if it has written nothing yet, to the caller.
type route func(http.ResponseWriter, *http.Request) error

func (f route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := checkURL(r.URL)
	if err == nil {
		err = f(w, r)
	}
	if err != nil {
		if known, ok := classify(err); ok {
			err = known.status(err.Error()).Err()
		}
		writeError(w, err)
	}
}

// checkURL refuses text that no call could carry.
func checkURL(u *url.URL) error {
	if query, err := url.QueryUnescape(u.RawQuery); err != nil || !utf8.ValidString(u.Path) || !utf8.ValidString(query) {
		return &chain.FieldError{Field: "url", Problem: "is not percent-encoded UTF-8"}
	}
	return nil
}

func (s *Server) jsonRoute(next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		// Ignoring "?dry_run=true" on an erasure would be worse than refusing it.
		if r.Method == http.MethodPost && r.URL.RawQuery != "" {
			return &chain.FieldError{Field: "query", Problem: "is not taken here: a POST has all its fields in the body"}
		}
		body, release, err := s.readBody(r, maxJSONBody)
		if err != nil {
			return err
		}
		defer release()
		r.Body = wholeBody{bytes.NewReader(body), body}
		return next(w, r)
	}
}

// wholeBody spares the decoder a second copy.
type wholeBody struct {
	io.Reader
	bytes []byte
}

func (wholeBody) Close() error { return nil }

// readBody holds a share of the budget until release. Only a caller with a
// credential for the tenant gets a large one.
func (s *Server) readBody(r *http.Request, limit int64) (body []byte, release func(), err error) {
	in := incomingBody{s: s, r: r}
	if r.ContentLength < 0 {
		err = in.readUnknownLength(limit)
	} else if r.ContentLength <= limit {
		err = in.readKnownLength()
	}
	if err == nil && max(r.ContentLength, int64(in.buffer.Len())) > limit {
		err = &chain.FieldError{Field: "body", Problem: fmt.Sprintf("is longer than the limit of %d bytes; larger content is posted to %s/blobs", limit, apiRoot)}
	}
	if err != nil {
		in.release()
		return nil, nil, err
	}
	return in.buffer.Bytes(), in.release, nil
}

var errBodyCut = &chain.FieldError{Field: "body", Problem: "ended early, or came slower than limits.slow_client allows"}

// An incomingBody is read into memory as far as it has room.
type incomingBody struct {
	s      *Server
	r      *http.Request
	buffer bytes.Buffer
	held   []grant
}

func (in *incomingBody) readKnownLength() error {
	size := in.r.ContentLength
	if size > smallBody {
		if err := in.hold(account.take, size); err != nil {
			return err
		}
	}
	in.buffer.Grow(int(size) + bytes.MinRead)
	_, err := in.readUpTo(size)
	return err
}

// readUnknownLength takes room in steps, so that a short body does not wait for, or hold, that of the longest.
func (in *incomingBody) readUnknownLength(limit int64) error {
	if ended, err := in.readUpTo(smallBody); ended || err != nil {
		return err
	}
	// It is of the allowance, since a body that kept common room while it waited for the rest could wait for ever.
	step := min(limit, in.s.bounds.bodies.allowanceSize/2)
	if err := in.hold(account.takeAllowance, step); err != nil {
		return err
	}
	if ended, err := in.readUpTo(step); ended || err != nil || step == limit {
		return err
	}
	if err := in.hold(account.takeCommon, limit-step); err != nil {
		return err
	}
	_, err := in.readUpTo(limit)
	return err
}

// readUpTo reads until the body has ended, or more than size bytes of it are there.
func (in *incomingBody) readUpTo(size int64) (ended bool, _ error) {
	if _, err := in.buffer.ReadFrom(io.LimitReader(in.r.Body, size+1-int64(in.buffer.Len()))); err != nil {
		return false, errBodyCut
	}
	return int64(in.buffer.Len()) <= size, nil
}

func (in *incomingBody) hold(take func(account, context.Context, int64) (grant, error), size int64) error {
	s, tenant := in.s, in.r.PathValue("tenant")
	if len(in.held) == 0 {
		if _, err := lacunav1.NewAdminServiceClient(s.local).GetStatus(forward(in.r), &lacunav1.GetStatusRequest{Tenant: tenant}); err != nil {
			return err
		}
	}
	// A client that is told of the overload soon can still try again within its own deadline.
	ctx, cancel := context.WithTimeout(in.r.Context(), time.Duration(s.config.Limits.SlowClient)/4)
	defer cancel()
	held, err := take(s.shareOf(tenant).bodies, ctx, size)
	if err != nil {
		return overloaded(s.bounds.tooManyArriving())
	}
	in.held = append(in.held, held)
	return nil
}

func (in *incomingBody) release() {
	for _, held := range in.held {
		held.release()
	}
}

// servePipe takes one PipeRequest, and streams its results.
func (s *Server) servePipe(api *runtime.ServeMux, w http.ResponseWriter, r *http.Request) error {
	req := new(lacunav1.PipeRequest)
	if err := apiJSON.NewDecoder(r.Body).Decode(req); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	for _, call := range req.GetCalls() {
		if appending := call.GetAppend(); appending != nil {
			appending.Tenant = r.PathValue("tenant")
		} else if getting := call.GetGet(); getting != nil {
			getting.Tenant = r.PathValue("tenant")
		}
	}
	stream, err := lacunav1.NewLedgerServiceClient(s.local).Pipe(forward(r))
	if err != nil {
		return err
	}
	_, _ = stream.Send(req), stream.CloseSend() // Recv gives the reason for a failure of either
	ctx := runtime.NewServerMetadataContext(r.Context(), runtime.ServerMetadata{})
	runtime.ForwardResponseStream(ctx, api, apiJSON, w, r, func() (proto.Message, error) { return stream.Recv() })
	return nil
}

// erasable names the fields that must stay out of URLs, which proxies log.
var erasable = []protoreflect.Name{"subject", "subjects", "actor", "find", "text", "containing", "reason", "payload", "view", "projection", "signature", "data"}

// strictQuery refuses the parameters that the gateway would ignore, since a misspelt filter matches everything.
type strictQuery struct{}

func (strictQuery) Parse(message proto.Message, values url.Values, filter *utilities.DoubleArray) error {
	for key := range values {
		path, _, _ := strings.Cut(key, "[")
		fields := message.ProtoReflect().Descriptor()
		for name := range strings.SplitSeq(path, ".") {
			var field protoreflect.FieldDescriptor
			if fields != nil {
				field = fields.Fields().ByTextName(name)
			}
			if field == nil {
				return fmt.Errorf("%.64q is not a parameter of this route", key)
			}
			if field.Kind() != protoreflect.BoolKind && slices.Contains(erasable, field.Name()) {
				return fmt.Errorf("%s must not go in a URL, which proxies log; docs/http.md says where it goes", path)
			}
			fields = field.Message()
		}
	}
	return new(runtime.DefaultQueryParser).Parse(message, values, filter)
}
