package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// retryDelay is the hint that comes with an overload.
const retryDelay = 200 * time.Millisecond

var (
	errStopping = refuse(codes.Unavailable, lacunav1.ReasonStopping, "the daemon is stopping")
	errInternal = refuse(codes.Internal, lacunav1.ReasonInternal, "the daemon failed, and its log has the cause")
)

// A refusal is a status in the making.
type refusal struct {
	code     codes.Code
	reason   string
	metadata map[string]string
	detail   protoadapt.MessageV1
}

func (r refusal) status(message string) *status.Status {
	details := []protoadapt.MessageV1{&errdetails.ErrorInfo{Domain: lacunav1.ErrorDomain, Reason: r.reason, Metadata: r.metadata}}
	if r.detail != nil {
		details = append(details, r.detail)
	}
	plain := status.New(r.code, strings.ToValidUTF8(message, "\uFFFD"))
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed
	}
	return plain
}

// refuse returns an error that reaches the client as it is.
func refuse(code codes.Code, reason, message string) error {
	return refusal{code: code, reason: reason}.status(message).Err()
}

func overloaded(why string) error {
	hint := &errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)}
	return refusal{code: codes.ResourceExhausted, reason: lacunav1.ReasonOverloaded, detail: hint}.status("overloaded: " + why + "; try again").Err()
}

var sentinels = []struct {
	err    error
	code   codes.Code
	reason string
}{
	{auth.ErrUnauthenticated, codes.Unauthenticated, lacunav1.ReasonUnauthenticated},
	{auth.ErrDenied, codes.PermissionDenied, lacunav1.ReasonRole},
	{auth.ErrIssuerDown, codes.Unavailable, lacunav1.ReasonIssuerDown},
	{fault.ErrDamaged, codes.DataLoss, lacunav1.ReasonDamaged},
	{fault.ErrUnavailable, codes.Unavailable, lacunav1.ReasonUnwritable},
	{blobstore.ErrUnreachable, codes.Unavailable, lacunav1.ReasonTier},
	{fault.ErrDiskFull, codes.ResourceExhausted, lacunav1.ReasonDiskFull},
	{fault.ErrNotFound, codes.NotFound, lacunav1.ReasonNotFound},
	{fault.ErrConflict, codes.AlreadyExists, lacunav1.ReasonIDConflict},
	{fault.ErrStale, codes.Aborted, lacunav1.ReasonStalePlan},
}

// statusOf says what a handler's error means to a client. One of no known kind goes to the log instead.
func (s *Server) statusOf(m *method, err error) *status.Status {
	if known, ok := status.FromError(err); ok {
		return known
	}
	r, ok := classify(err)
	if !ok && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		return status.FromContextError(err)
	} else if !ok {
		s.log.Error("a call failed", "method", m.name, "error", err)
		return status.Convert(errInternal)
	}
	if r.code == codes.DataLoss {
		s.log.Error("a call met damage", "method", m.name, "error", err)
	}
	return r.status(err.Error())
}

func classify(err error) (r refusal, ok bool) {
	r.metadata = map[string]string{}
	path := ""
	if fact, ok := errors.AsType[*fault.FactError](err); ok {
		r.metadata["fact"], path = strconv.Itoa(fact.Index), fmt.Sprintf("facts[%d].", fact.Index)
	}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel.err) {
			r.code, r.reason = sentinel.code, sentinel.reason
			return r, true
		}
	}
	if field, ok := errors.AsType[*chain.FieldError](err); ok {
		r.code, r.reason = codes.InvalidArgument, lacunav1.ReasonInvalid
		r.detail = &errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: path + field.Field, Description: field.Problem}}}
	} else if stale, ok := errors.AsType[*fault.RevisionError](err); ok {
		r.code, r.reason = codes.Aborted, lacunav1.ReasonStaleRevision
		r.metadata["stream"], r.metadata["expected"], r.metadata["actual"] = stale.Stream, fmt.Sprint(stale.Expected), fmt.Sprint(stale.Actual)
	} else if erased, ok := errors.AsType[*fault.ErasedError](err); ok {
		r.code, r.reason = codes.NotFound, lacunav1.ReasonErased
		r.metadata["erasure"] = fmt.Sprint(erased.Erasure)
	} else if restored, ok := errors.AsType[*fault.RestoredError](err); ok {
		r.code, r.reason = codes.FailedPrecondition, lacunav1.ReasonRestored
		r.metadata["origin"], r.metadata["resume"] = restored.Origin, fmt.Sprint(restored.Resume)
	} else if broken, ok := errors.AsType[*chain.RuleError](err); ok {
		r.code, r.reason = codes.FailedPrecondition, lacunav1.ReasonRule
		r.metadata["rule"] = string(broken.Rule)
	} else if durable.IsFull(err) {
		r.code, r.reason = codes.ResourceExhausted, lacunav1.ReasonDiskFull
	}
	return r, r.code != codes.OK
}

// recoverAs, deferred, turns a panic into an error. A value that the code chose
// to panic with may hold content, so only its type is logged.
func recoverAs(err *error, log *slog.Logger) {
	value := recover()
	if value == nil {
		return
	}
	cause := fmt.Sprintf("%T", value)
	if fault, ok := value.(runtime.Error); ok {
		cause = fault.Error()
	}
	log.Error("panic", "cause", cause, "stack", string(debug.Stack()))
	*err = errInternal
}
