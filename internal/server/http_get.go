package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// relayWithRoom intercepts the HTTP port's calls. The port takes a large fact from
// the service at once, and then holds it, and its JSON, until the request's context ends.
func (s *Server) relayWithRoom(
	ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	got, isGet := response.(*lacunav1.GetResponse)
	if !isGet {
		return invoke(ctx, method, request, response, conn, options...)
	}
	get, _ := request.(*lacunav1.GetRequest)
	room := func() account { return s.shareOf(get.GetTenant()).relayed }
	read, held, err := s.bounds.readWithRoom(ctx, room, func() (*lacunav1.GetResponse, error) {
		read := new(lacunav1.GetResponse)
		return read, invoke(ctx, method, request, read, conn, options...)
	})
	if err != nil {
		return err
	}
	if held.size > 0 {
		context.AfterFunc(ctx, held.release)
	}
	proto.Merge(got, read)
	return nil
}
