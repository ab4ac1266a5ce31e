package httpport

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
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/chain"
	gateway "github.com/lacuna-ledger/lacuna/internal/server/gateway/lacuna/v1"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// gateways lists the services whose methods have routes in proto/lacuna/v1/http.yaml.
var gateways = []func(context.Context, *runtime.ServeMux, *grpc.ClientConn) error{
	gateway.RegisterLedgerServiceHandler,
	gateway.RegisterAuditServiceHandler,
	gateway.RegisterComplianceServiceHandler,
	gateway.RegisterApprovalServiceHandler,
	gateway.RegisterConsumerServiceHandler,
	gateway.RegisterAccessServiceHandler,
	gateway.RegisterConsoleServiceHandler,
	gateway.RegisterAdminServiceHandler,
	gateway.RegisterClusterServiceHandler,
}

const (
	apiRoot = "/api/v1/tenants/{tenant}"

	// maxJSONBody has room for a full batch in base64.
	maxJSONBody = 24 << 20
	// smallBody is the size up to which the bound on connections is bound enough.
	smallBody = 32 << 10
)

// The gateway keeps its parser in a global variable.
var useStrictQuery = sync.OnceFunc(func() { runtime.NewServeMux(runtime.SetQueryParameterParser(strictQuery{})) })

func (p *port) routeAPI(ctx context.Context, mux *http.ServeMux) error {
	useStrictQuery()
	noHeader := func(string) (string, bool) { return "", false }
	api := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, apiJSON),
		runtime.WithIncomingHeaderMatcher(noHeader), runtime.WithOutgoingHeaderMatcher(noHeader),
		runtime.WithMetadata(func(_ context.Context, r *http.Request) metadata.MD { return credentialOf(r) }),
		runtime.WithDisablePathLengthFallback(), runtime.WithDisableHTTPMethodOverride(),
		runtime.WithErrorHandler(func(
			_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error,
		) {
			writeError(w, err)
		}),
		runtime.WithRoutingErrorHandler(func(
			_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, _ int,
		) {
			writeError(w, errNoRoute)
		}))
	for _, register := range gateways {
		if err := register(ctx, api, p.Local); err != nil {
			return err
		}
	}
	generated := p.jsonRoute(func(w http.ResponseWriter, r *http.Request) error {
		api.ServeHTTP(w, r)
		return nil
	})
	for _, method := range []string{"GET ", "POST "} {
		for _, pattern := range []string{"/api/", apiRoot, apiRoot + "/"} {
			mux.Handle(method+pattern, generated)
		}
	}
	mux.Handle("POST "+apiRoot+"/pipe", p.jsonRoute(func(w http.ResponseWriter, r *http.Request) error { return p.servePipe(api, w, r) }))
	return nil
}

var errNoRoute = refusal.New(codes.NotFound, lacunav1.ReasonNoRoute, "no route has this path and HTTP method; docs/http.md lists them")

// A route is a handler that leaves its error, if it has written nothing yet, to the caller.
type route func(http.ResponseWriter, *http.Request) error

func (f route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := checkURL(r.URL)
	if err == nil {
		err = f(w, r)
	}
	if err != nil {
		if known, ok := refusal.Classify(err); ok {
			err = known.Err()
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

func (p *port) jsonRoute(next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		// Ignoring "?dry_run=true" on an erasure would be worse than refusing it.
		if r.Method == http.MethodPost && r.URL.RawQuery != "" {
			return &chain.FieldError{Field: "query", Problem: "is not taken here: a POST has all its fields in the body"}
		}
		body, release, err := p.readBody(r, maxJSONBody)
		if err != nil {
			return err
		}
		defer release()
		r.Body = wholeBody{io.NopCloser(bytes.NewReader(body)), body}
		return next(w, r)
	}
}

// wholeBody gives the decoder the bytes that the budget has counted, and so spares a copy that it has not.
type wholeBody struct {
	io.ReadCloser
	bytes []byte
}

// servePipe takes one PipeRequest, and streams its results.
func (p *port) servePipe(api *runtime.ServeMux, w http.ResponseWriter, r *http.Request) error {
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
	stream, err := p.ledger.Pipe(forward(r))
	if err != nil {
		return err
	}
	// Recv gives the reason for a failure of either.
	_ = stream.Send(req)
	_ = stream.CloseSend()
	ctx := runtime.NewServerMetadataContext(r.Context(), runtime.ServerMetadata{})
	runtime.ForwardResponseStream(ctx, api, apiJSON, w, r, func() (proto.Message, error) { return stream.Recv() })
	return nil
}

// erasable names the fields that must stay out of URLs, which proxies log.
var erasable = []protoreflect.Name{
	"subject", "subjects", "actor", "find", "text", "containing", "reason", "payload", "view", "projection", "signature", "data",
}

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
