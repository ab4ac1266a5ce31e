package connect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// The services connect at their first call, and that call returns any failure to connect.

func (c *Connection) Admin() lacunav1.AdminServiceClient { return lacunav1.NewAdminServiceClient(c) }
func (c *Connection) Audit() lacunav1.AuditServiceClient { return lacunav1.NewAuditServiceClient(c) }

func (c *Connection) Compliance() lacunav1.ComplianceServiceClient {
	return lacunav1.NewComplianceServiceClient(c)
}

func (c *Connection) Approvals() lacunav1.ApprovalServiceClient {
	return lacunav1.NewApprovalServiceClient(c)
}

func (c *Connection) Consumers() lacunav1.ConsumerServiceClient {
	return lacunav1.NewConsumerServiceClient(c)
}

func (c *Connection) Accesses() lacunav1.AccessServiceClient {
	return lacunav1.NewAccessServiceClient(c)
}

func (c *Connection) Cluster() lacunav1.ClusterServiceClient {
	return lacunav1.NewClusterServiceClient(c)
}

// Invoke implements [grpc.ClientConnInterface].
func (c *Connection) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	connected, err := c.Connect(ctx)
	if err != nil {
		return err
	}
	return connected.Conn().Invoke(ctx, method, request, response, options...)
}

// NewStream implements [grpc.ClientConnInterface].
func (c *Connection) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	connected, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return connected.Conn().NewStream(ctx, desc, method, options...)
}

// Status describes the daemon and the tenant's ledger.
func (c *Connection) Status(ctx context.Context) (*lacunav1.GetStatusResponse, error) {
	return c.Admin().GetStatus(ctx, &lacunav1.GetStatusRequest{Tenant: c.Tenant})
}

type grpcError interface {
	error
	GRPCStatus() *status.Status
}

// Explain gives an error's text without gRPC's framing.
func (c *Connection) Explain(err error) string {
	call, ok := errors.AsType[grpcError](err)
	if !ok {
		return err.Error()
	}
	s := call.GRPCStatus()
	text := strings.Replace(err.Error(), s.String(), s.Message(), 1)
	if s.Code() == codes.Unavailable && len(s.Details()) == 0 && c.Client != nil {
		return fmt.Sprintf("no answer from the daemon at %s: %s", c.Addr, text)
	}
	if slices.ContainsFunc(s.Details(), isWrongTenant) {
		return fmt.Sprintf("%s; the command asked for %q, and --tenant names another", text, c.Tenant)
	}
	return text
}

func isWrongTenant(detail any) bool {
	info, ok := detail.(*errdetails.ErrorInfo)
	return ok && info.GetReason() == lacunav1.ReasonTenant
}

// ExplainRestore words a restore for the command line, and leaves any other
// error alone. advice is a format of the seq to resume from and the origin.
func ExplainRestore(err error, advice string) error {
	restored, ok := errors.AsType[*client.RestoredError](err)
	if !ok {
		return err
	}
	return fmt.Errorf("the ledger was restored, and the seqs from %d on may stand for other entries than before; %s",
		restored.Resume, fmt.Sprintf(advice, restored.Resume, restored.Origin))
}
