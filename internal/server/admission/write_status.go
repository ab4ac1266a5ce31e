package admission

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// writeStatus ends a stream whose handler may be blocked in Send or Recv. It is the
// daemon's one use of a method that gRPC does not publish.
//
// The public way is to return from the handler. That would take a second goroutine for
// every call, even a unary one, since those are shed while they wait in Recv. That goroutine
// would go on using a stream that gRPC has finished with, unseen by WaitForHandlers
// and by the bound on a connection's handlers. Cancelling a context wakes no Send.
func writeStatus(ctx context.Context, outcome *status.Status) {
	if stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ WriteStatus(*status.Status) error }); ok {
		_ = stream.WriteStatus(outcome) // it fails only if the client has gone
	}
}

// checkWriteStatus tries writeStatus on a server in memory, so that a gRPC without
// the method fails the start, and not the first revocation.
var checkWriteStatus = sync.OnceValue(func() error {
	trial := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		writeStatus(stream.Context(), status.New(codes.Aborted, ""))
		return status.Error(codes.Unimplemented, "WriteStatus had no effect")
	}))
	defer trial.Stop()
	listener := bufconn.Listen(1 << 10)
	go func() { _ = trial.Serve(listener) }() // the call below shows a failure
	conn, err := DialLocal(listener)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = conn.Invoke(context.Background(), "/trial/End", new(lacunav1.GetRequest), new(lacunav1.GetResponse))
	if status.Code(err) != codes.Aborted {
		return fmt.Errorf("this build's gRPC %s cannot end a blocked stream; build with the version in go.mod: %w", grpc.Version, err)
	}
	return nil
})
