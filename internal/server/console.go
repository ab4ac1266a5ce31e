package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/console"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	activityPeriods = 30
	week            = 7 * 24 * time.Hour
)

// activitySteps start on round times: time.Truncate counts from a Monday's midnight.
var activitySteps = []time.Duration{
	time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour, week, 4 * week, 13 * week, 52 * week,
}

func (s *Server) routeConsole(mux *http.ServeMux) {
	s.console = console.New(s.ctx, s.local, s.log, s.options.Now)
	s.workers.Go(s.console.Sweep)
	mux.Handle(console.Path, s.console)
	mux.Handle("GET /{$}", http.RedirectHandler(console.Path, http.StatusSeeOther))
}

type consoleService struct {
	lacunav1.UnimplementedConsoleServiceServer
	s *Server
}

func (k consoleService) CreateSignInLink(ctx context.Context, _ *lacunav1.CreateSignInLinkRequest) (*lacunav1.CreateSignInLinkResponse, error) {
	bearer := metadata.ValueFromIncomingContext(ctx, authorizationKey)
	if len(bearer) == 0 {
		return nil, &chain.FieldError{Field: authorizationKey, Problem: "must be a token: a browser cannot be signed in with a client certificate"}
	}
	_, token, _ := strings.Cut(bearer[0], " ")
	path, expires, err := k.s.console.NewLink(strings.TrimSpace(token), callOf(ctx).tenant.name)
	if err != nil {
		return nil, refuse(codes.ResourceExhausted, lacunav1.ReasonOverloaded, err.Error())
	}
	scheme := "http://"
	if k.s.tls != nil {
		scheme = "https://"
	}
	return &lacunav1.CreateSignInLinkResponse{Url: scheme + k.s.httpAddr + path, ExpiresAt: timestamppb.New(expires)}, nil
}

func (consoleService) GetActivity(ctx context.Context, _ *lacunav1.GetActivityRequest) (*lacunav1.GetActivityResponse, error) {
	l := callOf(ctx).tenant.ledger
	size := l.Size()
	first, err := l.Entry(0)
	if err != nil {
		return nil, err
	}
	now := l.Now()
	spans := func(step time.Duration) bool { return now.Sub(first.Time()) < step*(activityPeriods-1) }
	step := activitySteps[len(activitySteps)-1]
	if i := slices.IndexFunc(activitySteps, spans); i >= 0 {
		step = activitySteps[i]
	}
	periods := make([]*lacunav1.GetActivityResponse_Period, activityPeriods)
	start, to := now.Truncate(step), size
	for i := range slices.Backward(periods) {
		var from chain.Seq
		if i > 0 && start.After(first.Time()) {
			if from, err = l.SizeAt(start.Add(-1)); err != nil {
				return nil, err
			}
		}
		periods[i] = &lacunav1.GetActivityResponse_Period{Start: timestamppb.New(start)}
		from = min(from, to)
		periods[i].Facts, periods[i].Erased = l.Count(from, to)
		start, to = start.Add(-step), from
	}
	return &lacunav1.GetActivityResponse{Step: durationpb.New(step), Periods: periods}, nil
}

func (consoleService) ReadOutlines(req *lacunav1.ReadOutlinesRequest, stream grpc.ServerStreamingServer[lacunav1.ReadOutlinesResponse]) error {
	read := cmp.Or(req.GetRead(), new(lacunav1.ReadRequest))
	// A filter by subject would confirm a guess at a name.
	if read.GetPayloads() || read.GetContext() || read.GetFilter().GetSubject() != "" {
		return &chain.FieldError{Field: "read", Problem: "may not ask for payloads or context, nor filter by subject"}
	}
	return callOf(stream.Context()).tenant.ledger.Read(stream.Context(), read, func(page *lacunav1.ReadResponse) error {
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
	page, err := callOf(ctx).tenant.eraser.Erasures(ctx, &lacunav1.ListErasuresRequest{Before: req.GetBefore(), Limit: req.GetLimit(), Origin: req.GetOrigin()})
	if err != nil {
		return nil, err
	}
	for _, e := range page.GetErasures() {
		e.Reason = nil
	}
	return &lacunav1.ListErasureOutlinesResponse{Page: page}, nil
}
