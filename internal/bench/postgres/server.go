// Package postgres is the first peer: an audit table in PostgreSQL, chained by
// SHA-256 under an advisory lock.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/lacuna-ledger/lacuna/internal/bench/process"
)

// settings leave fsync, synchronous_commit and full_page_writes on. The table
// is never updated, so autovacuum would only take time from whoever runs next.
var settings = []string{
	"listen_addresses=127.0.0.1", "unix_socket_directories=",
	"shared_buffers=1GB", "max_wal_size=4GB", "min_wal_size=2GB", "wal_buffers=64MB",
	"wal_level=minimal", "max_wal_senders=0", "checkpoint_timeout=1h", "autovacuum=off",
	"default_toast_compression=lz4", "work_mem=64MB", "jit=off",
	"log_checkpoints=off", "log_min_error_statement=panic",
}

// Options say which PostgreSQL to run, and where.
type Options struct {
	// Bin holds initdb and postgres. By default it is Debian's newest.
	Bin string
	// Dir is made for the server's files.
	Dir string
	// Certificate and Key, in PEM, turn TLS on.
	Certificate, Key []byte
}

// Server is a cluster of the benchmark's own.
type Server struct {
	options Options
	// owner is who runs the server when the benchmark is root, which PostgreSQL refuses to be.
	owner    *syscall.Credential
	process  *process.Process
	port     string
	password string
	url      string
	admin    *pgx.Conn
	schemas  int
}

// Start makes a cluster and starts it on a free port of 127.0.0.1.
func Start(ctx context.Context, o Options) (_ *Server, err error) {
	s := &Server{options: o, password: rand.Text()}
	if o.Bin == "" {
		found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
		if len(found) == 0 {
			return nil, errors.New("PostgreSQL is not in /usr/lib/postgresql: install Debian's postgresql, or give -postgres")
		}
		s.options.Bin = filepath.Dir(found[len(found)-1])
	}
	s.owner, err = unprivileged()
	if err != nil {
		return nil, err
	}
	if err := s.create(ctx); err != nil {
		return nil, err
	}
	addrs, err := process.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	_, s.port, _ = strings.Cut(addrs[0], ":")
	if err := s.serve(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	var owner syscall.Credential
	_, err = fmt.Sscan(nobody.Uid+" "+nobody.Gid, &owner.Uid, &owner.Gid)
	return &owner, err
}

func (s *Server) create(ctx context.Context) error {
	if err := errors.Join(os.Mkdir(s.options.Dir, 0o700), s.handOver(s.options.Dir)); err != nil {
		return err
	}
	for name, data := range map[string][]byte{"password": []byte(s.password), "cert.pem": s.options.Certificate, "key.pem": s.options.Key} {
		path := filepath.Join(s.options.Dir, name)
		if err := errors.Join(os.WriteFile(path, data, 0o600), s.handOver(path)); err != nil {
			return err
		}
	}
	return process.Run(ctx, s.command("initdb", "-D", "data", "--username=bench", "--pwfile=password",
		"--auth=scram-sha-256", "--locale=C", "--encoding=UTF8", "--no-sync"))
}

func (s *Server) handOver(path string) error {
	if s.owner == nil {
		return nil
	}
	return os.Chown(path, int(s.owner.Uid), int(s.owner.Gid))
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := process.Command(filepath.Join(s.options.Bin, program), args...)
	cmd.Dir = s.options.Dir
	cmd.SysProcAttr.Credential = s.owner
	// Unlike a kill, this lets the server give back its shared memory.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGQUIT
	return cmd
}

func (s *Server) serve(ctx context.Context) (err error) {
	args := []string{"-D", "data", "-p", s.port}
	mode := "disable"
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	if s.options.Certificate != nil {
		args = append(args, "-c", "ssl=on", "-c", "ssl_cert_file=../cert.pem", "-c", "ssl_key_file=../key.pem")
		mode = "require"
	}
	s.url = fmt.Sprintf("postgres://bench:%s@127.0.0.1:%s/postgres?sslmode=%s", s.password, s.port, mode)
	s.process, err = process.Start(s.command("postgres", args...))
	if err != nil {
		return err
	}
	err = s.process.Await(ctx, func() (err error) {
		s.admin, err = pgx.Connect(ctx, s.url)
		return err
	})
	if err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// restart empties the server's buffers.
func (s *Server) restart(ctx context.Context) error {
	if err := errors.Join(s.admin.Close(ctx), s.process.Stop(ctx, syscall.SIGINT)); err != nil {
		return err
	}
	return s.serve(ctx)
}

// Version is the server's version.
func (s *Server) Version() string { return s.admin.PgConn().ParameterStatus("server_version") }

// Close stops the server and removes its files.
func (s *Server) Close() error {
	ctx := context.Background()
	if s.admin != nil {
		_ = s.admin.Close(ctx)
	}
	return errors.Join(s.process.Stop(ctx, syscall.SIGQUIT), os.RemoveAll(s.options.Dir))
}
