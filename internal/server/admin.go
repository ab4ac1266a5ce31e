package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxTokens keeps their list in one message.
const maxTokens = 4096

type adminService struct {
	lacunav1.UnimplementedAdminServiceServer
	s *Server
}

func (adminService) CreateToken(ctx context.Context, req *lacunav1.CreateTokenRequest) (*lacunav1.CreateTokenResponse, error) {
	if err := checkToken(req); err != nil {
		return nil, err
	}
	c := callOf(ctx)
	c.tenant.credentials.Lock()
	defer c.tenant.credentials.Unlock()
	if req.GetName() == auth.FirstAdmin || c.tenant.credential(req.GetName()) != nil {
		return nil, refuse(codes.AlreadyExists, lacunav1.ReasonExists, fmt.Sprintf("a token is named %q already: revoke it, or choose another name", req.GetName()))
	}
	if n := len(c.tenant.ledger.Standing().Credentials()); n >= maxTokens {
		return nil, chain.OverLimit("tenant", n, maxTokens, "tokens")
	}
	secret, hash := auth.NewToken()
	credential := &entryv1.Credential{Name: req.GetName(), Roles: auth.RolesOf(req.GetRoles()...).Names(), TokenHash: hash[:]}
	if expires := req.GetExpiresAt(); expires != nil {
		credential.ExpiresAt = timestamppb.New(expires.AsTime())
	}
	e, err := c.tenant.ledger.Record(ctx, c.Principal, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Credential{Credential: credential}}})
	if err != nil {
		return nil, err
	}
	return &lacunav1.CreateTokenResponse{Token: tokenOf(e), Secret: secret}, nil
}

func checkToken(req *lacunav1.CreateTokenRequest) error {
	if err := chain.ValidatePermanent("name", req.GetName()); err != nil {
		return err
	}
	unknown := func(role lacunav1.Role) bool { return auth.RolesOf(role) == 0 }
	if len(req.GetRoles()) == 0 || slices.ContainsFunc(req.GetRoles(), unknown) {
		return &chain.FieldError{Field: "roles", Problem: "must be one or more of writer, reader, auditor, compliance and admin"}
	}
	expires, err := lacunav1.OptionalTime("expires_at", req.GetExpiresAt())
	if expires != nil && !expires.After(time.Now()) {
		return &chain.FieldError{Field: "expires_at", Problem: "is in the past"}
	}
	return err
}

func (adminService) ListTokens(ctx context.Context, _ *lacunav1.ListTokensRequest) (*lacunav1.ListTokensResponse, error) {
	response := new(lacunav1.ListTokensResponse)
	for _, e := range callOf(ctx).tenant.ledger.Standing().Credentials() {
		response.Tokens = append(response.Tokens, tokenOf(e))
	}
	return response, nil
}

func (a adminService) RevokeToken(ctx context.Context, req *lacunav1.RevokeTokenRequest) (*lacunav1.RevokeTokenResponse, error) {
	if req.GetName() == auth.FirstAdmin {
		return nil, &chain.FieldError{Field: "name", Problem: "is the first admin token: to replace it, remove admin.token from the data folder and restart the daemon"}
	}
	c := callOf(ctx)
	c.tenant.credentials.Lock()
	defer c.tenant.credentials.Unlock()
	credential := c.tenant.credential(req.GetName())
	if credential == nil {
		return nil, refuse(codes.NotFound, lacunav1.ReasonNotFound, "no token in force has this name; `lacuna token list` shows them")
	}
	revocation := &entryv1.Revocation{Credential: uint64(credential.Seq)}
	e, err := c.tenant.ledger.Record(ctx, c.Principal, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Revocation{Revocation: revocation}}})
	if err != nil {
		return nil, err
	}
	a.s.bounds.endLapsed(time.Now())
	c.tenant.follow(ctx)
	return &lacunav1.RevokeTokenResponse{Seq: uint64(e.Seq)}, nil
}

func (t *tenant) credential(name string) *chain.Entry {
	for _, e := range t.ledger.Standing().Credentials() {
		if e.Record.GetCredential().GetName() == name {
			return e
		}
	}
	return nil
}

func tokenOf(e *chain.Entry) *lacunav1.Token {
	credential := e.Record.GetCredential()
	return &lacunav1.Token{
		Name: credential.GetName(), Roles: auth.CredentialRoles(credential).List(), ExpiresAt: credential.GetExpiresAt(),
		Seq: uint64(e.Seq), CreatedAt: timestamppb.New(e.Time()), CreatedBy: e.Principal.Proto(),
	}
}

func (a adminService) CreateTenant(_ context.Context, req *lacunav1.CreateTenantRequest) (*lacunav1.CreateTenantResponse, error) {
	t, err := a.s.createTenant(req.GetTenant(), req.GetNew())
	if err != nil {
		return nil, err
	}
	return &lacunav1.CreateTenantResponse{Tenant: t.summary()}, nil
}

func (a adminService) ListTenants(context.Context, *lacunav1.ListTenantsRequest) (*lacunav1.ListTenantsResponse, error) {
	response := new(lacunav1.ListTenantsResponse)
	for _, t := range a.s.tenants.all() {
		response.Tenants = append(response.Tenants, t.summary())
	}
	return response, nil
}
