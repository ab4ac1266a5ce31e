package runcmd

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
)

// outliveHangups keeps SIGHUP from ending the process. Closed terminals send it, and so do tools that expect a reload.
func outliveHangups(log *slog.Logger) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			log.Info("ignoring SIGHUP: changed TLS files are loaded unasked, and other settings need a restart")
		}
	}()
}

// tellSystemd does nothing unless systemd has started the process.
func tellSystemd(log *slog.Logger, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Error("systemd could not be told", "state", state, "error", err)
	}
}
