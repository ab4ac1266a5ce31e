package lacunav1

import (
	"context"
	"io"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A scriptedStream sends some responses, and then its end.
type scriptedStream struct {
	grpc.ClientStream
	left int
	end  error
}

func (s *scriptedStream) Recv() (*int, error) {
	if s.left--; s.left < 0 {
		return nil, s.end
	}
	return new(int), nil
}

func TestOnlyAWholeAnswerEndsWithoutAnError(t *testing.T) {
	denied := status.Error(codes.PermissionDenied, "no")
	for name, c := range map[string]struct {
		opening, end error
		want         []codes.Code
	}{
		"whole":              {nil, io.EOF, []codes.Code{codes.OK, codes.OK}},
		"broken off":         {nil, denied, []codes.Code{codes.OK, codes.OK, codes.PermissionDenied}},
		"refused":            {denied, nil, []codes.Code{codes.PermissionDenied}},
		"ended on beginning": {io.EOF, nil, []codes.Code{codes.Unavailable}},
	} {
		call := func(context.Context, *int, ...grpc.CallOption) (grpc.ServerStreamingClient[int], error) {
			return &scriptedStream{left: 2, end: c.end}, c.opening
		}
		var got []codes.Code
		for _, err := range Responses(t.Context(), call, nil) {
			got = append(got, status.Code(err))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
