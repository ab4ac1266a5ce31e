package server

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// bufferPool has gRPC read into buffers that are not cleared first.
// Gain: 7% on batch-1000.
func bufferPool() grpc.ServerOption { return experimental.BufferPool(lacunav1.Buffers{}) }
