// Package runcmd has the commands that start a daemon and look in on it.
package runcmd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
)

func ServeCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var file, listen, http string
	var check, anew, bootstrap bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long: "Serves the data folder, making it if it is new, until SIGTERM or Ctrl-C. It needs no\n" +
			"configuration on loopback. docs/configuration.md describes the file.",
		Example: `  lacuna serve
  lacuna serve --data /var/lib/lacuna --config /etc/lacuna/lacuna.yaml
  lacuna serve --listen 127.0.0.1:0 --http 127.0.0.1:0     # on free ports`,
	}
	defaults := config.Default()
	cmd.Flags().StringVar(&file, "config", os.Getenv("LACUNA_CONFIG"), "YAML `FILE` of settings [$LACUNA_CONFIG]")
	cmd.Flags().StringVar(&listen, "listen", "", "`HOST:PORT` for gRPC; port 0 picks a free one (default "+defaults.Listen+")")
	cmd.Flags().StringVar(&http, "http", "", "`HOST:PORT` for HTTP (default "+defaults.HTTP+")")
	cmd.Flags().BoolVar(&anew, "new", false, "begin a ledger although the configured stores hold another")
	cmd.Flags().BoolVar(&bootstrap, "bootstrap", false, "found the configured cluster, if this is its first member by name and there is none yet")
	cmd.Flags().BoolVar(&check, "check", false, "check the settings, and start nothing")
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) (err error) {
		c := config.Default()
		if cmd.Flags().Changed("config") || file != "" {
			c, err = config.Load(file)
			if err != nil {
				return err
			}
		}
		c.Listen = cmp.Or(listen, c.Listen)
		c.HTTP = cmp.Or(http, c.HTTP)
		if check {
			return c.Validate(conn.Data)
		}
		return serve(ctx, out, conn, server.Options{Config: c, New: anew, Bootstrap: bootstrap})
	})
}

func serve(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, o server.Options) error {
	c := o.Config
	go server.TuneRuntime(ctx)
	options := &slog.HandlerOptions{Level: c.Log.Level}
	log := slog.New(slog.NewTextHandler(out.Stderr, options))
	if c.Log.Format == "json" {
		log = slog.New(slog.NewJSONHandler(out.Stderr, options))
	}
	outliveHangups(log)
	o.Data = conn.Data
	o.Log = log
	o.GiveUp = ctx.Done()
	o.Disk = c.Dir(conn.Data).Disk()
	for {
		if err := runDaemon(ctx, out, conn, o); !errors.Is(err, cluster.ErrRestart) {
			return err
		}
	}
}

// runDaemon returns [cluster.ErrRestart] if it is to be called again.
func runDaemon(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, o server.Options) error {
	log := o.Log
	s, err := server.Start(o)
	if err != nil {
		return err
	}
	tellSystemd(log, daemon.SdNotifyReady)
	if s.FirstStart() && o.Config.Log.Format == "text" {
		welcome(out, conn)
	}
	select {
	case <-ctx.Done():
	case err := <-s.Failed():
		if errors.Is(err, cluster.ErrRestart) {
			log.Warn(err.Error())
			return cmp.Or(s.Close(), err)
		}
		log.Error("cannot go on", "error", err)
		tellSystemd(log, daemon.SdNotifyStopping)
		return errors.Join(err, s.Close())
	}
	log.Info("stopping")
	tellSystemd(log, daemon.SdNotifyStopping)
	if err := s.Close(); err != nil {
		log.Error("did not stop cleanly; the next start recovers", "error", err)
		return err
	}
	log.Info("stopped")
	return nil
}

func welcome(out *terminal.Terminal, conn *connect.Connection) {
	lacuna := "lacuna"
	if conn.Data != connect.DefaultData {
		lacuna += " --data '" + terminal.Safe(strings.ReplaceAll(conn.Data, "'", `'\''`)) + "'"
	}
	out.Noticef(`
This is a new ledger. In another terminal, try:

  echo '{"amount": 120}' | %[1]s append --stream loan-17 --type loan.requested --subject ada
  %[1]s log --payloads
  %[1]s erase --subject ada --reason 'request 41'
  %[1]s verify --deep
`, lacuna)
}
