package client

import (
	"context"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	probeEvery = 200 * time.Millisecond
	// probeTimeout must be longer than abandonAfter.
	probeTimeout = 5 * time.Second
)

// probeOptions are for a connection that carries nothing else, so that no probe waits behind an upload or a backlog of calls.
func (o Options) probeOptions(addrs []string) []grpc.DialOption {
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(o.transport(addrs)), reconnecting(),
		// After a long partition a new connection is quicker than TCP's next attempt on the old one.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: probeTimeout}),
	}
	if o.Token != "" && o.TokenSource == nil {
		options = append(options, grpc.WithPerRPCCredentials(fixedBearer(o.Token)))
	}
	return options
}

// probe asks a member how it is until ctx ends, and calls learned after each attempt.
func (m *member) probe(ctx context.Context, conn *grpc.ClientConn, learned func()) {
	for ctx.Err() == nil {
		m.noteAsked()
		answer, err := askStanding(ctx, conn)
		if err == nil {
			m.noteAnswer(answer)
		} else {
			m.noteUnreachable()
		}
		learned()
		select {
		case <-time.After(probeEvery):
		case <-ctx.Done():
		}
	}
}

func askStanding(ctx context.Context, conn *grpc.ClientConn) (standing, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var trailer metadata.MD
	response, err := healthv1.NewHealthClient(conn).Check(ctx, new(healthv1.HealthCheckRequest), grpc.Trailer(&trailer))
	if err != nil {
		return standing{}, err
	}
	answer := standing{health: unready, token: strings.Join(trailer.Get(lacunav1.TokenKey), "")}
	if response.GetStatus() == healthv1.HealthCheckResponse_SERVING {
		answer.health = serving
		answer.term, _ = strconv.ParseUint(strings.Join(trailer.Get(lacunav1.LeadsKey), ""), 10, 64) // 0 from a follower
	}
	return answer, nil
}
