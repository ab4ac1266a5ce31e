package client_test

import (
	"log/slog"
	"os"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/server"
)

// exampleDaemon stands in for `lacuna serve` in the examples, which have no testing.T.
func exampleDaemon() (addr, token string, stop func()) {
	dir, err := os.MkdirTemp("", "lacuna-example-")
	check(err)
	settings := config.Default()
	settings.Listen, settings.HTTP = "127.0.0.1:0", "127.0.0.1:0"
	daemon, err := server.Start(server.Options{Data: dir, Config: settings, Log: slog.New(slog.DiscardHandler)})
	check(err)
	token, err = datadir.Dir{Path: dir}.AdminToken()
	check(err)
	return daemon.Addr(), token, func() {
		check(daemon.Close())
		check(os.RemoveAll(dir))
	}
}

func exampleClient() (_ *client.Client, stop func()) {
	addr, token, stopDaemon := exampleDaemon()
	c, err := client.Dial(addr, client.Options{Token: token})
	check(err)
	return c, func() {
		check(c.Close())
		stopDaemon()
	}
}
