package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lacuna-ledger/lacuna/internal/console"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/httpport"
	"github.com/lacuna-ledger/lacuna/internal/server/service"
)

const (
	handshakeTimeout = 10 * time.Second
	idleTimeout      = 2 * time.Minute

	// localWindow bounds what the HTTP port holds of a stream whose client is slow.
	localWindow           = 128 << 10
	localConnectionWindow = 16 << 20
)

type ports struct{ grpc, http net.Listener }

func (p ports) close() error { return errors.Join(p.grpc.Close(), p.http.Close()) }

func (s *Server) listen() (p ports, err error) {
	p.grpc, s.addr, err = s.listenOn(s.options.Config.Listen)
	if err != nil {
		return p, fmt.Errorf("%w; --listen chooses another address", err)
	}
	p.http, s.httpAddr, err = s.listenOn(s.options.Config.HTTP)
	if err != nil {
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
	return netutil.LimitListener(listener, s.options.Config.Limits.Connections), address, nil
}

// serve puts the gate, the services and the HTTP port together, and starts them.
func (s *Server) serve(p ports) (err error) {
	c := s.options.Config
	metrics := s.newMetrics()
	s.gate, err = admission.New(admission.Options{
		Limits: c.Limits, Tenants: s.tenants, Tokens: s.tokens, Issuers: s.issuers, Clients: c.TLS.Clients, Metrics: metrics, Log: s.log,
		Traces: s.traces, Cluster: s.cluster, Here: admission.Member{Name: c.Cluster.Name, Addr: s.addr, HTTPAddr: s.httpAddr},
	})
	if err != nil {
		return err
	}
	inner := bufconn.Listen(localWindow)
	s.local, err = admission.DialLocal(inner, grpc.WithUnaryInterceptor(s.gate.RelayWithRoom),
		grpc.WithStaticStreamWindowSize(localWindow), grpc.WithStaticConnWindowSize(localConnectionWindow))
	if err != nil {
		return err
	}
	pages, err := console.New(s.ctx, console.Options{
		Services: s.local, Issuers: c.OIDC, HTTPS: s.tls != nil || c.TLS.EndedByProxy, Log: s.log, Now: s.options.Now,
	})
	if err != nil {
		return err
	}
	s.workers.Go(pages.Sweep)
	routes, err := httpport.New(s.ctx, httpport.Options{Config: c, Local: s.local, Gate: s.gate, Console: pages, Metrics: metrics})
	if err != nil {
		return err
	}
	slowClient := time.Duration(c.Limits.SlowClient)
	s.http = &http.Server{
		Handler: routes, ReadHeaderTimeout: min(handshakeTimeout, slowClient), IdleTimeout: idleTimeout,
		MaxHeaderBytes: admission.MaxHeaderSize / 2, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}

	daemon := &service.Daemon{
		Version: Version(), Cluster: s.cluster, ConsoleURL: "http://" + s.httpAddr,
		Console: pages, Tenants: s.tenants, Gate: s.gate, Checks: s.checks,
		Ready: s.ready,
	}
	public := []grpc.ServerOption{
		streamWorkers(),
		// Calls past the limit are refused with a hint. Only far past it does HTTP/2 make them wait.
		grpc.MaxConcurrentStreams(2 * uint32(c.Limits.Calls)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute, Timeout: slowClient}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if s.tls != nil {
		daemon.ConsoleURL = "https://" + s.httpAddr
		public = append(public, grpc.Creds(credentials.NewTLS(s.tls.serving("h2"))))
		// Without HTTP/2, the bound on connections is a bound on requests too.
		p.http = tls.NewListener(p.http, s.tls.serving("http/1.1"))
	}
	s.public = s.newGRPC(daemon, public...)
	s.inner = s.newGRPC(daemon)
	s.run(func() error { return s.inner.Serve(s.gate.Listener(inner, admission.FromHTTP)) })
	s.run(func() error { return s.public.Serve(s.gate.Listener(p.grpc, admission.FromClients)) })
	s.run(func() error { return s.http.Serve(p.http) })
	if s.cluster != nil {
		s.relayed = s.newGRPC(daemon, streamWorkers())
		s.run(func() error { return s.relayed.Serve(s.gate.Listener(s.cluster.Calls(), admission.FromMembers)) })
	}
	return nil
}

// ready reports whether the daemon takes appends for every tenant.
func (s *Server) ready() bool {
	if s.cluster != nil && (s.cluster.Leader() == "" || s.cluster.Problem() != nil || len(s.tenants.All()) == 0) {
		return false
	}
	return s.ctx.Err() == nil && s.tenants.Writable()
}

func (s *Server) newGRPC(daemon *service.Daemon, options ...grpc.ServerOption) *grpc.Server {
	options = append(options, bufferPool())
	options = append(options, staticWindows()...)
	guarded := s.gate.NewServer(options...)
	service.Register(guarded, daemon)
	return guarded.Server
}

func (s *Server) run(serve func() error) {
	s.workers.Go(func() {
		err := serve()
		if s.ctx.Err() == nil && !errors.Is(err, http.ErrServerClosed) {
			s.fail(err)
		}
	})
}

func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// closePorts returns once no handler of a service is running.
func (s *Server) closePorts() {
	if s.public == nil {
		return
	}
	s.gate.Stop()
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
	if s.relayed != nil {
		defer context.AfterFunc(grace, s.relayed.Stop)()
		s.relayed.GracefulStop()
	}
}
