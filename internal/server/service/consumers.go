package service

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type consumerService struct {
	lacunav1.UnimplementedConsumerServiceServer
}

func (consumerService) CreateConsumer(ctx context.Context, req *lacunav1.CreateConsumerRequest) (*lacunav1.CreateConsumerResponse, error) {
	c := admission.CallOf(ctx)
	response, err := c.Tenant.Consumers.Create(ctx, c.Caller.Principal, req)
	if err == nil && !response.GetExisted() {
		c.Tenant.Follow(ctx)
	}
	return response, consumerRefusal(err)
}

func (consumerService) ReadConsumer(req *lacunav1.ReadConsumerRequest, stream lacunav1.ConsumerService_ReadConsumerServer) error {
	c := admission.CallOf(stream.Context())
	beat := newHeartbeat(stream.Send, func(last *lacunav1.ReadConsumerResponse) *lacunav1.ReadConsumerResponse {
		return &lacunav1.ReadConsumerResponse{Through: last.GetThrough(), Origin: last.GetOrigin(), Reader: last.GetReader(), NameErased: last.GetNameErased()}
	})
	defer beat.stop()
	to := consumers.Stream{Send: beat.send, Interrupt: func(why error) { c.End(consumerRefusal(why)) }}
	return consumerRefusal(c.Tenant.Consumers.Read(stream.Context(), c.Caller.Principal, req, to))
}

func (consumerService) Acknowledge(ctx context.Context, req *lacunav1.AcknowledgeRequest) (*lacunav1.AcknowledgeResponse, error) {
	c := admission.CallOf(ctx)
	response, err := c.Tenant.Consumers.Acknowledge(ctx, c.Caller.Principal, req)
	return response, consumerRefusal(err)
}

func (consumerService) ListConsumers(ctx context.Context, _ *lacunav1.ListConsumersRequest) (*lacunav1.ListConsumersResponse, error) {
	list, err := listConsumers(admission.CallOf(ctx))
	return &lacunav1.ListConsumersResponse{Consumers: list, Origin: tenantOf(ctx).Ledger.Origin()}, err
}

// listConsumers returns the caller's own, or all to one who oversees them.
func listConsumers(c *admission.Call) ([]*lacunav1.Consumer, error) {
	var of *chain.Principal
	if !c.Caller.Has(lacunav1.Role_ROLE_COMPLIANCE) && !c.Caller.Has(lacunav1.Role_ROLE_AUDITOR) {
		of = &c.Caller.Principal
	}
	return c.Tenant.Consumers.List(c.Context(), of)
}

func (consumerService) RemoveConsumer(ctx context.Context, req *lacunav1.RemoveConsumerRequest) (*lacunav1.RemoveConsumerResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	response, err := c.Tenant.Consumers.Remove(ctx, c.Caller.Principal, c.Caller.Has(lacunav1.Role_ROLE_COMPLIANCE), req)
	return response, consumerRefusal(err)
}

func consumerRefusal(err error) error {
	switch {
	case errors.Is(err, consumers.ErrTaken):
		return refusal.New(codes.AlreadyExists, lacunav1.ReasonExists, err.Error())
	case errors.Is(err, consumers.ErrNotOwner):
		return refusal.New(codes.PermissionDenied, lacunav1.ReasonNotOwner, err.Error())
	case errors.Is(err, consumers.ErrReplaced):
		return refusal.New(codes.Aborted, lacunav1.ReasonReplaced, err.Error())
	}
	return err
}
