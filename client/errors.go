package client

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// The kinds of [*Error], for [errors.Is].
var (
	// ErrInvalid is input that the ledger will never take.
	ErrInvalid = errors.New("invalid input")
	// ErrNotFound is a seq or a claim that the ledger does not have. What was erased is an [*ErasedError].
	ErrNotFound = errors.New("not found")
	// ErrConflict is an id that belongs to a different fact.
	ErrConflict = errors.New("the id is taken by a different fact")
	// ErrDenied is a credential that is unknown, or lacks the role.
	ErrDenied = errors.New("denied")
	// ErrDamaged is an entry or content that is missing or fails its check, with no erasure to explain it.
	ErrDamaged = errors.New("damaged")
	// ErrDiskFull is a write that was refused for lack of room.
	ErrDiskFull = errors.New("the daemon's disk is full")
	// ErrUnavailable is a daemon that stayed away or busy through every retry.
	// An append may have landed; appending the same fact again is safe, and shows whether it did.
	ErrUnavailable = errors.New("the daemon is unavailable")
)

// Error is a call that failed.
type Error struct {
	// Reason is one of the Reason constants in package lacunav1, or empty if the daemon gave none.
	Reason string
	// Fact is the index of the fact for which a batch was refused, or -1.
	Fact int

	status     *status.Status
	cause      error
	retryAfter time.Duration
}

func (e *Error) Error() string { return e.status.Message() }

// GRPCStatus lets [status.Code] and [status.FromError] see through e.
func (e *Error) GRPCStatus() *status.Status { return e.status }

// Unwrap returns a [*RevisionError], an [*ErasedError], a [*RestoredError],
// a [*DamagedEntryError], a [*chain.FieldError] or nil.
func (e *Error) Unwrap() error { return e.cause }

// Is reports whether e is of the kind of one of the Err variables.
func (e *Error) Is(kind error) bool {
	switch code := e.status.Code(); {
	case code == codes.InvalidArgument:
		return kind == ErrInvalid
	case code == codes.NotFound && e.Reason != lacunav1.ReasonErased:
		return kind == ErrNotFound
	case e.Reason == lacunav1.ReasonIDConflict:
		return kind == ErrConflict
	case code == codes.Unauthenticated || code == codes.PermissionDenied:
		return kind == ErrDenied
	case code == codes.DataLoss:
		return kind == ErrDamaged
	case e.Reason == lacunav1.ReasonDiskFull:
		return kind == ErrDiskFull
	case code == codes.Unavailable || e.Reason == lacunav1.ReasonOverloaded:
		return kind == ErrUnavailable
	}
	return false
}

// RevisionError is a stream that is not where a fact expected it. Read the stream again, and decide anew.
type RevisionError struct {
	Stream           string
	Expected, Actual uint64
}

func (e *RevisionError) Error() string {
	return fmt.Sprintf("stream %q is at revision %d, not %d", e.Stream, e.Actual, e.Expected)
}

// ErasedError is content that an erasure removed.
type ErasedError struct {
	// Erasure is the seq of that erasure.
	Erasure uint64
}

func (e *ErasedError) Error() string { return fmt.Sprintf("removed by erasure %d", e.Erasure) }

// DamagedEntryError is an entry that fails its check. What it holds is unknown: it
// may be a fact that matches the filter, an erasure of such facts, or neither.
type DamagedEntryError struct {
	// Entry has Seq and Origin, Erased if an erasure lists it, and Kind if it is known to be a fact.
	Entry *Entry
}

func (e *DamagedEntryError) Error() string {
	return fmt.Sprintf("entry %d is damaged, so what it holds is unknown; `lacuna verify --deep` shows the extent", e.Entry.GetSeq())
}

// fromRPC types the error of a stub. It must not be given the error of a
// caller's reader or writer, which could pass for the daemon's and be retried.
func fromRPC(err error) error {
	if err == nil {
		return nil
	}
	e := &Error{status: status.Convert(lacunav1.OfProxy(err)), Fact: -1}
	for _, detail := range e.status.Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			e.inform(d)
		case *errdetails.RetryInfo:
			e.retryAfter = d.GetRetryDelay().AsDuration()
		case *errdetails.BadRequest:
			for _, v := range d.GetFieldViolations() {
				e.cause = &chain.FieldError{Field: v.GetField(), Problem: v.GetDescription()}
			}
		}
	}
	return e
}

func (e *Error) inform(info *errdetails.ErrorInfo) {
	metadata := info.GetMetadata()
	number := func(key string) uint64 {
		n, _ := strconv.ParseUint(metadata[key], 10, 64)
		return n
	}
	if index, err := strconv.Atoi(metadata["fact"]); err == nil {
		e.Fact = index
	}
	e.Reason = info.GetReason()
	switch e.Reason {
	case lacunav1.ReasonStaleRevision:
		e.cause = &RevisionError{Stream: metadata["stream"], Expected: number("expected"), Actual: number("actual")}
	case lacunav1.ReasonErased:
		e.cause = &ErasedError{Erasure: number("erasure")}
	case lacunav1.ReasonRestored:
		e.cause = &RestoredError{Origin: metadata["origin"], Resume: number("resume")}
	}
}

// invalid refuses as the daemon would have. fact is an index, or -1.
func invalid(fact int, cause error) error {
	message := cause.Error()
	if fact >= 0 {
		message = fmt.Sprintf("facts[%d]: %s", fact, message)
	}
	return &Error{Reason: lacunav1.ReasonInvalid, Fact: fact, status: status.New(codes.InvalidArgument, message), cause: cause}
}

func overLimit(field string, n, limit int64, unit string) error {
	return invalid(-1, chain.OverLimit(field, n, limit, unit))
}

// newError is an error that the client found by itself, in the form that the daemon gives it.
func newError(code codes.Code, reason string, cause error) error {
	return &Error{Reason: reason, Fact: -1, status: status.New(code, cause.Error()), cause: cause}
}

func damaged(format string, args ...any) error {
	return &Error{Reason: lacunav1.ReasonDamaged, Fact: -1, status: status.Newf(codes.DataLoss, format, args...)}
}
