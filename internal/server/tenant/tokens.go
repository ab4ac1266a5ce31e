package tenant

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
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxTokens keeps their list in one message.
const maxTokens = 4096

// CreateToken records a new credential, and returns its secret.
func (t *Tenant) CreateToken(
	ctx context.Context, by chain.Principal, req *lacunav1.CreateTokenRequest,
) (*lacunav1.CreateTokenResponse, error) {
	if err := checkToken(req); err != nil {
		return nil, err
	}

	t.credentials.Lock()
	defer t.credentials.Unlock()
	if req.GetName() == auth.FirstAdmin || t.credential(req.GetName()) != nil {
		return nil, refusal.New(codes.AlreadyExists, lacunav1.ReasonExists,
			fmt.Sprintf("a token is named %q already: revoke it, or choose another name", req.GetName()))
	}
	if n := len(t.Ledger.Standing().Credentials()); n >= maxTokens {
		return nil, chain.OverLimit("tenant", n, maxTokens, "tokens")
	}
	secret, hash := auth.NewToken()
	credential := &entryv1.Credential{Name: req.GetName(), Roles: auth.RolesOf(req.GetRoles()...).Names(), TokenHash: hash[:]}
	if expires := req.GetExpiresAt(); expires != nil {
		credential.ExpiresAt = timestamppb.New(expires.AsTime())
	}
	e, err := t.Ledger.Record(ctx, by, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Credential{Credential: credential}}})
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

// Tokens returns the tokens that have not been revoked.
func (t *Tenant) Tokens() (tokens []*lacunav1.Token) {
	for _, e := range t.Ledger.Standing().Credentials() {
		tokens = append(tokens, tokenOf(e))
	}
	return tokens
}

// RevokeToken returns the revocation. Streams that have the token are the caller's to end.
func (t *Tenant) RevokeToken(ctx context.Context, by chain.Principal, name string) (*chain.Entry, error) {
	if name == auth.FirstAdmin {
		return nil, &chain.FieldError{Field: "name", Problem: "is the first admin token: " +
			"to replace it, remove admin.token from the data folder and restart the daemon"}
	}

	t.credentials.Lock()
	defer t.credentials.Unlock()
	credential := t.credential(name)
	if credential == nil {
		return nil, refusal.New(codes.NotFound, lacunav1.ReasonNotFound, "no token in force has this name; `lacuna token list` shows them")
	}
	revocation := &entryv1.Revocation{Credential: uint64(credential.Seq)}
	return t.Ledger.Record(ctx, by, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Revocation{Revocation: revocation}}})
}

func (t *Tenant) credential(name string) *chain.Entry {
	for _, e := range t.Ledger.Standing().Credentials() {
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
