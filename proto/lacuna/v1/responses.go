package lacunav1

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Responses makes a streaming call, and yields what it sends. An error comes
// last, and leaving the loop cancels the call.
func Responses[Request, Response any](ctx context.Context,
	call func(context.Context, *Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Response], error), req *Request,
) iter.Seq2[*Response, error] {
	return func(yield func(*Response, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := call(ctx, req)
		if errors.Is(err, io.EOF) { // which must not pass for an empty answer
			err = status.Error(codes.Unavailable, "the call ended before its request was sent")
		}
		for err == nil {
			var response *Response
			response, err = stream.Recv()
			if err == nil && !yield(response, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, OfProxy(err))
		}
	}
}
