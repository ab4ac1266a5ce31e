package service

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/people"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type consoleService struct {
	lacunav1.UnimplementedConsoleServiceServer
	*Daemon
}

func (k consoleService) CreateSignInLink(ctx context.Context, _ *lacunav1.CreateSignInLinkRequest) (*lacunav1.CreateSignInLinkResponse, error) {
	bearer := metadata.ValueFromIncomingContext(ctx, admission.AuthorizationKey)
	if len(bearer) == 0 {
		const problem = "must be a token: a browser cannot be signed in with a client certificate"
		return nil, &chain.FieldError{Field: admission.AuthorizationKey, Problem: problem}
	}
	_, token, _ := strings.Cut(bearer[0], " ")
	path, expires, err := k.Console.NewLink(strings.TrimSpace(token), tenantOf(ctx).Name)
	if err != nil {
		return nil, refusal.New(codes.ResourceExhausted, lacunav1.ReasonOverloaded, err.Error())
	}
	return &lacunav1.CreateSignInLinkResponse{Url: k.ConsoleURL + path, ExpiresAt: timestamppb.New(expires)}, nil
}

func (consoleService) GetActivity(ctx context.Context, _ *lacunav1.GetActivityRequest) (*lacunav1.GetActivityResponse, error) {
	return query.Activity(tenantOf(ctx).Ledger.State)
}

func (consoleService) ReadOutlines(req *lacunav1.ReadOutlinesRequest, stream grpc.ServerStreamingServer[lacunav1.ReadOutlinesResponse]) error {
	read := cmp.Or(req.GetRead(), new(lacunav1.ReadRequest))
	// A filter by subject would confirm a guess at a name.
	if read.GetPayloads() || read.GetContext() || read.GetFilter().GetSubject() != "" {
		return &chain.FieldError{Field: "read", Problem: "may not ask for payloads or context, nor filter by subject"}
	}
	return tenantOf(stream.Context()).Ledger.Read(stream.Context(), read, func(page *lacunav1.ReadResponse) error {
		for _, e := range page.GetEntries() {
			for _, subject := range e.GetSubjects() {
				subject.Name = ""
			}
			if e.Actor != nil {
				e.Actor.Name = ""
			}
		}
		return stream.Send(&lacunav1.ReadOutlinesResponse{Page: page})
	})
}

func (consoleService) ListErasureOutlines(ctx context.Context, req *lacunav1.ListErasureOutlinesRequest) (*lacunav1.ListErasureOutlinesResponse, error) {
	list := &lacunav1.ListErasuresRequest{
		Before: req.GetBefore(), Limit: req.GetLimit(), Origin: req.GetOrigin(),
		Incomplete: req.GetIncomplete(), Owed: req.GetOwed(), Unconfirmed: req.GetUnconfirmed(),
	}
	page, err := tenantOf(ctx).Eraser.Erasures(ctx, list)
	if err != nil {
		return nil, err
	}
	for _, e := range page.GetErasures() {
		e.Reason = nil
	}
	return &lacunav1.ListErasureOutlinesResponse{Page: page}, nil
}

func (consoleService) GetKeyOutline(ctx context.Context, _ *lacunav1.GetKeyOutlineRequest) (*lacunav1.GetKeyOutlineResponse, error) {
	status, err := tenantOf(ctx).KeyStatus()
	if err != nil {
		return nil, err
	}
	status.Root = ""
	status.Warnings = nil
	status.Troubles = nil
	return &lacunav1.GetKeyOutlineResponse{Status: status}, nil
}

func (consoleService) ListCorrections(ctx context.Context, req *lacunav1.ListCorrectionsRequest) (*lacunav1.ListCorrectionsResponse, error) {
	return query.Corrections(tenantOf(ctx).Ledger.State, req)
}

func (consoleService) FindPeople(ctx context.Context, req *lacunav1.FindPeopleRequest) (*lacunav1.FindPeopleResponse, error) {
	return people.Find(ctx, tenantOf(ctx).Ledger.State, req)
}

func (consoleService) GetPerson(ctx context.Context, req *lacunav1.GetPersonRequest) (*lacunav1.GetPersonResponse, error) {
	return people.Describe(ctx, tenantOf(ctx).Ledger.State, req)
}

func (consoleService) ExplainEntry(ctx context.Context, req *lacunav1.ExplainEntryRequest) (*lacunav1.ExplainEntryResponse, error) {
	return tenantOf(ctx).Holds.Explain(ctx, req)
}

func (consoleService) ListReleasedHolds(ctx context.Context, req *lacunav1.ListReleasedHoldsRequest) (*lacunav1.ListReleasedHoldsResponse, error) {
	return tenantOf(ctx).Holds.Released(req)
}
