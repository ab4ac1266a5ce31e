// Package server is the daemon's life: it locks a data folder, opens the ports, puts
// these parts together, and stops them in order.
//
//	httpport    turns an HTTP request into a call, inside the process
//	admission   identifies a call's caller, checks role and tenant, and bounds memory
//	service     has the handlers, which ask the call's tenant
//	tenant      runs each ledger, and the jobs that work on it
//	refusal     turns a failure into a status
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/roots"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	"github.com/lacuna-ledger/lacuna/internal/server/traces"
)

// stopGrace is how long calls that are under way get to finish.
const stopGrace = 10 * time.Second

// version is set by the linker in a release.
var version string

// Version returns the version of this program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "devel")
	}
	return cmp.Or(version, "devel")
}

// Options say what to serve. Data and Config are required.
type Options struct {
	Data   string
	Config config.Config
	Log    *slog.Logger
	// New begins ledgers although their configured stores hold others.
	New bool
	// Bootstrap lets the first member of a cluster found it.
	Bootstrap bool
	// GiveUp, if set, ends the start's wait for a key service.
	GiveUp <-chan struct{}

	// Disk and Now are the ledgers', and Network the cluster's, for tests to replace.
	Disk    durable.Disk
	Now     func() time.Time
	Network cluster.Network
}

// Server is a daemon that is serving.
type Server struct {
	options    Options
	dir        datadir.Dir
	log        *slog.Logger
	lock       io.Closer
	announced  io.Closer // nil unless daemon.json is this daemon's
	reserve    *durable.Reserve
	homes      *roots.Homes
	firstStart bool

	tokens  *auth.Tokens
	issuers *auth.Issuers
	tls     *certificates // nil without TLS
	tenants *tenant.Set
	cluster *cluster.Cluster // nil in a single daemon
	gate    *admission.Gate
	traces  *traces.Tracer // nil unless the environment asks for them

	addr, httpAddr string
	// public serves clients, inner the HTTP port, and relayed the other members of a cluster.
	public, inner, relayed *grpc.Server
	// local is how the HTTP port reaches the services.
	local *grpc.ClientConn
	http  *http.Server

	// ctx ends when the server begins to stop, and workers are its goroutines.
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	failed  chan error
}

// Start opens a data folder, making it if it is new, and returns once both ports serve.
func Start(o Options) (*Server, error) {
	if err := o.Config.Validate(o.Data); err != nil {
		return nil, err
	}
	if o.Bootstrap && !o.Config.Cluster.IsSet() {
		return nil, errors.New("--bootstrap founds a cluster, and the configuration has no cluster section")
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	homes, err := roots.Open(o.Config.Keys.Root, o.Disk)
	if err != nil {
		return nil, fmt.Errorf("keys.root: %w", err)
	}
	homes.CheckApart = func(root string) error { return o.Config.CheckRootApart(o.Data, root) }
	s := &Server{
		options: o, dir: o.Config.Dir(o.Data), log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		homes: homes, failed: make(chan error, 1),
	}
	s.reserve = durable.NewReserve(o.Disk, s.dir.ReservePath())
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.tenants = tenant.NewSet(s.ctx, tenant.Options{
		Dir: s.dir, Config: o.Config, New: o.New, Roots: homes.Roots, GiveUp: o.GiveUp, Reserve: s.reserve, Disk: o.Disk, Now: o.Now, Log: s.log,
	})
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) start() (err error) {
	s.issuers, err = auth.NewIssuers(s.options.Config.OIDC, s.log)
	if err != nil {
		return err
	}
	s.tls, err = loadCertificates(s.options.Config.TLS, s.log)
	if err != nil {
		return err
	}
	if _, err := s.options.Config.Metrics.Token(); err != nil {
		return err
	}
	s.traces, err = traces.FromEnvironment(s.ctx, Version(), s.log)
	if err != nil {
		return err
	}
	if err := s.homes.CheckWritable(); err != nil {
		return fmt.Errorf("keys.root: %w", err)
	}
	if err := s.lockFolder(); err != nil {
		return err
	}
	// A port that is taken should not cost the wait for recovery.
	ports, err := s.listen()
	if err != nil {
		return err
	}
	if err := s.open(); err != nil {
		return errors.Join(err, ports.close())
	}
	if err := s.serve(ports); err != nil {
		return errors.Join(err, ports.close())
	}
	s.workers.Go(func() { s.gate.Patrol(s.ctx) })
	s.workers.Go(func() { s.issuers.Run(s.ctx) })
	s.workers.Go(func() { s.tenants.VerifyInBackground(s.ctx) })
	s.announce()
	return nil
}

func (s *Server) lockFolder() (err error) {
	if err := s.options.Disk.MkdirAll(s.dir.Path); err != nil {
		return fmt.Errorf("make the data folder: %w", err)
	}
	s.lock, err = durable.Lock(s.dir.Path, false)
	if other, unknown := s.dir.Daemon(); unknown == nil && errors.Is(err, durable.ErrLocked) {
		return fmt.Errorf("%w: process %d serves it at %s", err, other.PID, other.Addr)
	}
	if err != nil {
		return err
	}
	return s.dir.Withdraw(s.options.Disk) // what a killed daemon left
}

func (s *Server) open() error {
	if s.options.Config.Cluster.IsSet() {
		return s.openAsMember()
	}
	if err := cluster.RefuseAlone(s.dir); err != nil {
		return err
	}
	names, isNew, err := s.tenantsToOpen()
	if err != nil {
		return err
	}
	s.firstStart = isNew
	if err := s.loadTokens(); err != nil {
		return err
	}
	return s.tenants.Open(names, s.tokens)
}

// tenantsToOpen returns those of the folder, or the default one if it has none.
func (s *Server) tenantsToOpen() (names []string, isNew bool, _ error) {
	names, err := s.dir.Tenants()
	if err != nil {
		return nil, false, err
	}
	isNew = len(names) == 0
	if isNew {
		names = []string{datadir.DefaultTenant}
	}
	anyLedger := slices.ContainsFunc(names, func(name string) bool { return ledger.Exists(s.dir.TenantDir(name)) })
	if anyLedger && s.options.New {
		s.log.Warn("--new is for one start; while it is given, a lost ledger is replaced by an empty one unasked")
	}
	// This comes before the first file, so that a refusal leaves a folder that a restore takes.
	if !anyLedger && !s.options.New {
		err = s.tenants.CheckFirstStart()
	}
	return names, isNew, err
}

func (s *Server) loadTokens() error {
	token, err := s.firstAdminToken()
	s.tokens = auth.NewTokens(token)
	return err
}

// firstAdminToken makes the token whenever its file is missing, which is the way back in.
func (s *Server) firstAdminToken() (string, error) {
	path := s.dir.AdminTokenPath()
	token, err := s.dir.AdminToken()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		token, _ = auth.NewToken()
		s.log.Info("making the first admin token", "file", path)
		return token, s.options.Disk.WriteFile(path, []byte(token+"\n"))
	case err != nil:
		return "", err
	case !auth.IsToken(token):
		return "", fmt.Errorf("%s does not hold a token: remove it, and the next start makes a new one", path)
	}
	return token, os.Chmod(path, 0o600)
}

// announce writes the addresses down. A full disk must not keep the daemon from serving erasures.
func (s *Server) announce() {
	daemon := datadir.Daemon{Addr: s.addr, HTTPAddr: s.httpAddr, PID: os.Getpid()}
	if s.tls != nil {
		daemon.CertFile = s.tls.certFile
	}
	announced, err := s.dir.Announce(s.options.Disk, daemon)
	if s.reserve.Spend(err) {
		announced, err = s.dir.Announce(s.options.Disk, daemon)
	}
	s.announced = announced
	if err != nil {
		s.log.Warn("commands on this machine will need --addr", "error", err)
	}
	s.log.Info("serving", "addr", s.addr, "http_addr", s.httpAddr, "tls", s.tls != nil, "data", s.dir.Path, "version", Version())
}

// checks lists the troubles that belong to no tenant.
func (s *Server) checks() []tenant.Check {
	issuerFailed := tenant.Trouble{Kind: "oidc", Summary: "an OIDC issuer does not give its keys"}
	return append(s.tenants.MemberChecks(),
		s.tenants.Check(), tenant.Check{Trouble: tlsFailed, Cause: s.tls.failure()}, tenant.Check{Trouble: issuerFailed, Cause: s.issuers.Failure()})
}

// Addr returns where to dial the gRPC port.
func (s *Server) Addr() string { return s.addr }

// HTTPAddr returns where to dial the HTTP port.
func (s *Server) HTTPAddr() string { return s.httpAddr }

// FirstStart reports whether the data folder had no tenant before.
func (s *Server) FirstStart() bool { return s.firstStart }

// Failed delivers the error of a port that stopped serving by itself, or of a member that cannot go on.
func (s *Server) Failed() <-chan error { return s.failed }

// Close hands the lead over, ends streams, lets other calls finish and closes every tenant.
func (s *Server) Close() error {
	if s.cluster != nil {
		s.cluster.HandOver()
	}
	s.stop()
	s.closePorts()
	s.workers.Wait()
	if s.cluster != nil {
		s.cluster.Stop()
	}
	defer s.traces.Close()
	// No call is under way now, so the ledgers may unmap their files.
	errs := []error{s.tenants.Close()}
	if s.cluster != nil {
		errs = append(errs, s.cluster.Close())
	}
	errs = append(errs, s.homes.Close())
	if s.announced != nil {
		errs = append(errs, s.announced.Close())
	}
	if s.lock != nil {
		errs = append(errs, s.dir.Withdraw(s.options.Disk), s.lock.Close())
	}
	return errors.Join(errs...)
}
