package lacunav1

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// OfProxy rewords the failures that a proxy causes, which gRPC tells apart only by their text. It leaves other errors alone.
//
// A stream that was cut off becomes UNAVAILABLE, as it is when the connection breaks with no proxy between.
func OfProxy(err error) error {
	s, ok := status.FromError(err)
	if !ok || s.Code() != codes.Internal && s.Code() != codes.Unknown || len(s.Details()) > 0 {
		return err
	}
	switch text := s.Message(); {
	case strings.Contains(text, "RST_STREAM"), strings.Contains(text, "without sending trailers"):
		return status.Error(codes.Unavailable, "a proxy cut the call off: "+text)
	case strings.Contains(text, "HTTP status code received from server: 413"):
		return status.Error(codes.ResourceExhausted, "a proxy refused the request as too large; in nginx, raise client_max_body_size")
	}
	return err
}
