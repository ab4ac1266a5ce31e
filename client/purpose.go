package client

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// statePurpose returns the options that add a purpose to every call.
func statePurpose(purpose string) []grpc.DialOption {
	stating := func(ctx context.Context) context.Context {
		return metadata.AppendToOutgoingContext(ctx, lacunav1.PurposeKey, purpose)
	}
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(func(
			ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
		) error {
			return invoke(stating(ctx), method, request, response, conn, options...)
		}),
		grpc.WithChainStreamInterceptor(func(
			ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			return open(stating(ctx), desc, conn, method, options...)
		}),
	}
}
