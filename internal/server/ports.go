package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/test/bufconn"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxRequestSize leaves room above a full batch, so that one just past
	// the limit gets the ledger's refusal, which names the field.
	maxRequestSize = lacunav1.MaxBatchSize + 1<<20
	maxHeaderSize  = 32 << 10

	// Fixed windows spare the pings with which gRPC sizes them.
	streamWindow     = 1 << 20
	connectionWindow = 16 << 20
	socketBuffer     = 128 << 10
	// streamWorkers keep the stacks that calls have grown. Further calls get a new goroutine.
	streamWorkers = 128

	handshakeTimeout = 10 * time.Second
	idleTimeout      = 2 * time.Minute
)

type ports struct{ grpc, http net.Listener }

func (p ports) close() error { return errors.Join(p.grpc.Close(), p.http.Close()) }

func (s *Server) listen() (p ports, err error) {
	if p.grpc, s.addr, err = s.listenOn(s.config.Listen); err != nil {
		return p, fmt.Errorf("%w; --listen chooses another address", err)
	}
	if p.http, s.httpAddr, err = s.listenOn(s.config.HTTP); err != nil {
		return p, errors.Join(fmt.Errorf("%w; --http chooses another address", err), p.grpc.Close())
	}
	return p, nil
}

// listenOn also returns an address that this machine can dial.
func (s *Server) listenOn(address string) (net.Listener, string, error) {
	listener, err := new(net.ListenConfig).Listen(s.ctx, "tcp", address)
	if err != nil {
		return nil, "", err
	}
	bound, _ := listener.Addr().(*net.TCPAddr)
	address = bound.String()
	if bound.IP.IsUnspecified() {
		address = net.JoinHostPort("127.0.0.1", strconv.Itoa(bound.Port))
	}
	return netutil.LimitListener(listener, s.config.Limits.Connections), address, nil
}

func (s *Server) serve(p ports) (err error) {
	inner := bufconn.Listen(socketBuffer)
	s.local, err = grpc.NewClient("passthrough:///local",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return inner.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(s.relayWithRoom),
		grpc.WithStaticStreamWindowSize(socketBuffer), grpc.WithStaticConnWindowSize(connectionWindow))
	if err != nil {
		return err
	}
	if s.http, err = s.newHTTP(); err != nil {
		return err
	}
	public := []grpc.ServerOption{
		grpc.NumStreamWorkers(streamWorkers),
		// Calls past the limit are refused with a hint. Only far past it does HTTP/2 make them wait.
		grpc.MaxConcurrentStreams(2 * uint32(s.config.Limits.Calls)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute, Timeout: time.Duration(s.config.Limits.SlowClient)}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if s.tls != nil {
		public = append(public, grpc.Creds(credentials.NewTLS(s.tls.serving("h2"))))
		// Without HTTP/2, the bound on connections is a bound on requests too.
		p.http = tls.NewListener(p.http, s.tls.serving("http/1.1"))
	}
	s.public, s.inner = s.newGRPC(public...), s.newGRPC()
	s.run(func() error { return s.inner.Serve(listener{inner, s.bounds, true}) })
	s.run(func() error { return s.public.Serve(listener{p.grpc, s.bounds, false}) })
	s.run(func() error { return s.http.Serve(p.http) })
	return nil
}

func (s *Server) newGRPC(options ...grpc.ServerOption) *grpc.Server {
	g := grpc.NewServer(append(options,
		grpc.ForceServerCodecV2(codec{}), experimental.BufferPool(lacunav1.Buffers{}),
		grpc.MaxRecvMsgSize(maxRequestSize), grpc.MaxHeaderListSize(maxHeaderSize),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(socketBuffer/2), grpc.WriteBufferSize(socketBuffer),
		grpc.WaitForHandlers(true))...)
	guarded := registrar{g, s}
	s.register(guarded)
	grpc_health_v1.RegisterHealthServer(guarded, healthService{s: s})
	reflection.Register(guarded)
	return g
}

func (s *Server) run(serve func() error) {
	s.workers.Go(func() {
		if err := serve(); s.ctx.Err() == nil && !errors.Is(err, http.ErrServerClosed) {
			select {
			case s.failed <- err:
			default:
			}
		}
	})
}

// closePorts returns once no handler of a service is running.
func (s *Server) closePorts() {
	if s.public == nil {
		return
	}
	s.bounds.endStreams(errStopping)
	grace, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	defer context.AfterFunc(grace, s.public.Stop)()
	s.workers.Go(s.public.GracefulStop)
	if s.http.Shutdown(grace) != nil {
		_ = s.http.Close() // only the clients that are cut off could care
	}
	_ = s.local.Close()
	s.inner.Stop()
	s.public.GracefulStop()
}
