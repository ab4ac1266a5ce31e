package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = time.Second
)

// A retrier paces the attempts of one call.
type retrier struct {
	limit   time.Duration
	onRetry func(error)
	// renews says that a new attempt may have a new token.
	renews bool

	// These are zero until the first failure since the call last made progress.
	since   time.Time
	pause   time.Duration
	renewed bool
}

func (r *retrier) progressed() { *r = retrier{limit: r.limit, onRetry: r.onRetry, renews: r.renews} }

// wait returns nil once it is time to try again after err, or else the call's error.
func (r *retrier) wait(ctx context.Context, err error) error {
	failure, ok := err.(*Error) //nolint:errorlint // a wrapped one comes from the caller's reader or writer
	if ok && (failure.status.Code() == codes.DeadlineExceeded || failure.status.Code() == codes.Canceled) {
		// gRPC can notice a deadline a moment before the context does.
		if deadline, set := ctx.Deadline(); set && !time.Now().Before(deadline) {
			<-ctx.Done()
		}
		return cmp.Or(ctx.Err(), err)
	}
	if ok && failure.status.Code() == codes.Unauthenticated && r.renews && !r.renewed {
		r.renewed = true
	} else if !ok || !errors.Is(failure, ErrUnavailable) {
		return err
	}
	if r.since.IsZero() {
		r.since = time.Now()
	}
	r.pause = min(max(2*r.pause, firstPause), longestPause)
	pause := failure.retryAfter + r.pause/2 + rand.N(r.pause/2)
	if time.Since(r.since)+pause > r.limit {
		return err
	}
	if r.onRetry != nil {
		r.onRetry(err)
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w, after: %w", ctx.Err(), err)
	}
}

// run makes attempts until one succeeds or fails for good.
func (r *retrier) run(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if err := r.wait(ctx, err); err != nil {
			return err
		}
	}
}

// retry calls a method of a stub until it has an answer that is final.
func retry[Request, Response any](ctx context.Context, r retrier,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (response Response, err error) {
	err = r.run(ctx, func() error {
		response, err = method(ctx, request)
		return fromRPC(err)
	})
	return response, err
}

// errEnded stands for the clean end of a stream that should have gone on.
var errEnded = status.Error(codes.Unavailable, "the daemon ended the stream")
