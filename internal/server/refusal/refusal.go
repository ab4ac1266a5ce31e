// Package refusal turns the daemon's errors into the statuses that clients see.
package refusal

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
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// retryDelay is the hint that comes with an overload.
const retryDelay = 200 * time.Millisecond

var (
	// ErrStopping ends the streams of a daemon that stops.
	ErrStopping = New(codes.Unavailable, lacunav1.ReasonStopping, "the daemon is stopping")
	errInternal = New(codes.Internal, lacunav1.ReasonInternal, "the daemon failed, and its log has the cause")
)

// A refusal is all of a status but its message.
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
	plain := status.New(r.code, ValidText(message))
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed
	}
	return plain
}

// New returns an error that reaches the client as it is.
func New(code codes.Code, reason, message string) error {
	return refusal{code: code, reason: reason}.status(message).Err()
}

// Overloaded returns an error that tells the client to try again.
func Overloaded(format string, args ...any) error {
	hint := &errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)}
	r := refusal{code: codes.ResourceExhausted, reason: lacunav1.ReasonOverloaded, detail: hint}
	return r.status("overloaded: " + fmt.Sprintf(format, args...) + "; try again").Err()
}

// ReasonOf returns the reason in a status, or "".
func ReasonOf(s *status.Status) string {
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.GetReason()
		}
	}
	return ""
}

// StatusOf says what a handler's error means to a client. One of no known kind goes to the log instead.
func StatusOf(err error, log *slog.Logger) *status.Status {
	if given, ok := status.FromError(err); ok {
		return given
	}
	known, ok := Classify(err)
	switch {
	case ok && known.Code() == codes.DataLoss:
		log.Error("a call met damage", "error", err)
		return known
	case ok:
		return known
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err)
	}
	log.Error("a call failed", "error", err)
	return status.Convert(errInternal)
}

// Classify returns the status of an error that is of a known kind.
func Classify(err error) (*status.Status, bool) {
	metadata := map[string]string{}
	path := ""
	if fact, ok := errors.AsType[*fault.FactError](err); ok {
		metadata["fact"] = strconv.Itoa(fact.Index)
		path = fmt.Sprintf("facts[%d].", fact.Index)
	}
	as := func(code codes.Code, reason string, detail protoadapt.MessageV1) (*status.Status, bool) {
		return refusal{code, reason, metadata, detail}.status(err.Error()), true
	}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel.err) {
			return as(sentinel.code, sentinel.reason, nil)
		}
	}
	if field, ok := errors.AsType[*chain.FieldError](err); ok {
		violations := []*errdetails.BadRequest_FieldViolation{{Field: path + field.Field, Description: field.Problem}}
		return as(codes.InvalidArgument, lacunav1.ReasonInvalid, &errdetails.BadRequest{FieldViolations: violations})
	}
	if stale, ok := errors.AsType[*fault.RevisionError](err); ok {
		metadata["stream"] = stale.Stream
		metadata["expected"] = fmt.Sprint(stale.Expected)
		metadata["actual"] = fmt.Sprint(stale.Actual)
		return as(codes.Aborted, lacunav1.ReasonStaleRevision, nil)
	}
	if erased, ok := errors.AsType[*fault.ErasedError](err); ok {
		metadata["erasure"] = fmt.Sprint(erased.Erasure)
		return as(codes.NotFound, lacunav1.ReasonErased, nil)
	}
	if restored, ok := errors.AsType[*fault.RestoredError](err); ok {
		metadata["origin"] = restored.Origin
		metadata["resume"] = fmt.Sprint(restored.Resume)
		return as(codes.FailedPrecondition, lacunav1.ReasonRestored, nil)
	}
	if broken, ok := errors.AsType[*chain.RuleError](err); ok {
		metadata["rule"] = string(broken.Rule)
		return as(codes.FailedPrecondition, lacunav1.ReasonRule, nil)
	}
	if durable.IsFull(err) {
		return as(codes.ResourceExhausted, lacunav1.ReasonDiskFull, nil)
	}
	return nil, false
}

var sentinels = []struct {
	err    error
	code   codes.Code
	reason string
}{
	{auth.ErrUnauthenticated, codes.Unauthenticated, lacunav1.ReasonUnauthenticated},
	{auth.ErrDenied, codes.PermissionDenied, lacunav1.ReasonRole},
	{auth.ErrIssuerDown, codes.Unavailable, lacunav1.ReasonIssuerDown},
	{cluster.ErrNoLeader, codes.Unavailable, lacunav1.ReasonNoLeader},
	{consensus.ErrDeposed, codes.Unavailable, lacunav1.ReasonNoLeader},
	{cluster.ErrMembers, codes.FailedPrecondition, lacunav1.ReasonMembers},
	{fault.ErrDamaged, codes.DataLoss, lacunav1.ReasonDamaged},
	{fault.ErrUnavailable, codes.Unavailable, lacunav1.ReasonUnwritable},
	{blobstore.ErrUnreachable, codes.Unavailable, lacunav1.ReasonTier},
	{fault.ErrDiskFull, codes.ResourceExhausted, lacunav1.ReasonDiskFull},
	{fault.ErrNotFound, codes.NotFound, lacunav1.ReasonNotFound},
	{fault.ErrConflict, codes.AlreadyExists, lacunav1.ReasonIDConflict},
	{fault.ErrStale, codes.Aborted, lacunav1.ReasonStalePlan},
}

// RecoverAs, deferred, turns a panic into an error. A value that the code chose
// to panic with may hold content, so only its type is logged.
func RecoverAs(err *error, log *slog.Logger) {
	value := recover()
	if value == nil {
		return
	}
	cause := fmt.Sprintf("%T", value)
	if failure, ok := value.(runtime.Error); ok {
		cause = failure.Error()
	}
	log.Error("panic", "cause", cause, "stack", string(debug.Stack()))
	*err = errInternal
}

// ValidText makes an error's text fit for a message, which paths and other programs' answers need not be.
func ValidText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
