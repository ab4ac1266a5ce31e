package server

import "google.golang.org/grpc"

// staticWindows spare the pings with which gRPC sizes its windows, and larger socket buffers spare system calls.
// Gain: not measured.
func staticWindows() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.StaticStreamWindowSize(1 << 20), grpc.StaticConnWindowSize(16 << 20),
		grpc.ReadBufferSize(64 << 10), grpc.WriteBufferSize(128 << 10),
	}
}
