package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	var file, listen, http string
	var check, anew bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long: "Serves the data folder, making it if it is new, until SIGTERM or Ctrl-C. It needs no\n" +
			"configuration on loopback. docs/configuration.md describes the file.",
		Example: `  lacuna serve
  lacuna serve --data /var/lib/lacuna --config /etc/lacuna/lacuna.yaml
  lacuna serve --listen 127.0.0.1:0 --http 127.0.0.1:0     # on free ports`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			c := config.Default()
			if cmd.Flags().Changed("config") || file != "" {
				if c, err = config.Load(file); err != nil {
					return err
				}
			}
			c.Listen, c.HTTP = cmp.Or(listen, c.Listen), cmp.Or(http, c.HTTP)
			if check {
				return c.Validate(a.data)
			}
			return a.serve(cmd.Context(), c, anew)
		},
	}
	defaults := config.Default()
	cmd.Flags().StringVar(&file, "config", os.Getenv("LACUNA_CONFIG"), "YAML `FILE` of settings [$LACUNA_CONFIG]")
	cmd.Flags().StringVar(&listen, "listen", "", "`HOST:PORT` for gRPC; port 0 picks a free one (default "+defaults.Listen+")")
	cmd.Flags().StringVar(&http, "http", "", "`HOST:PORT` for HTTP (default "+defaults.HTTP+")")
	cmd.Flags().BoolVar(&anew, "new", false, "begin a ledger although the configured stores hold another")
	cmd.Flags().BoolVar(&check, "check", false, "check the settings, and start nothing")
	return cmd
}

func (a *app) serve(ctx context.Context, c config.Config, anew bool) error {
	go server.TuneRuntime(ctx)
	log := a.daemonLog(c.Log)
	s, err := server.Start(server.Options{Data: a.data, Config: c, Log: log, New: anew})
	if err != nil {
		return err
	}
	if s.FirstStart() && c.Log.Format == "text" {
		a.welcome()
	}
	select {
	case <-ctx.Done():
	case err = <-s.Failed():
	}
	log.Info("stopping")
	if err = errors.Join(err, s.Close()); err != nil {
		log.Error("did not stop cleanly; the next start recovers", "error", err)
		return err
	}
	log.Info("stopped")
	return nil
}

func (a *app) daemonLog(c config.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.Level}
	if c.Format == "json" {
		return slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

func (a *app) welcome() {
	lacuna := "lacuna"
	if a.data != defaultData {
		lacuna += " --data '" + safe(strings.ReplaceAll(a.data, "'", `'\''`)) + "'"
	}
	a.noticef(`
This is a new ledger. In another terminal, try:

  echo '{"amount": 120}' | %[1]s append --stream loan-17 --type loan.requested --subject ada
  %[1]s log --payloads
  %[1]s erase --subject ada --reason 'request 41'
  %[1]s verify --deep
`, lacuna)
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  lacuna version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return a.printJSON(map[string]string{"version": server.Version()})
			}
			a.printf("lacuna %s\n", server.Version())
			return nil
		},
	}
}
