package service

import (
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type accessService struct {
	lacunav1.UnimplementedAccessServiceServer
}

func (accessService) ListAccesses(req *lacunav1.ListAccessesRequest, stream lacunav1.AccessService_ListAccessesServer) error {
	t := tenantOf(stream.Context())
	return t.Accesses.List(stream.Context(), t.Ledger.State, req, stream.Send)
}
