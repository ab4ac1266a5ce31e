package runcmd

import (
	"cmp"
	"context"
	"net"
	"net/url"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func ConsoleCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var public string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Print a one-time link to the web console",
		Long: "Prints a link that signs one browser in to the console, with the token that this command uses.\n" +
			"It works once, within 5 minutes.",
		Example: `  lacuna console
  lacuna console --token-file auditor.token --url https://ledger.example.com`,
	}
	cmd.Flags().StringVar(&public, "url", "", "the `URL` that browsers reach the HTTP port at, if a proxy or a name stands before it")
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		base, err := url.Parse(public)
		if public != "" && (err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https") {
			return cmdline.Usagef("--url is the address that a browser uses, such as https://ledger.example.com")
		}
		req := &lacunav1.CreateSignInLinkRequest{Tenant: conn.Tenant}
		var called peer.Peer
		made, err := lacunav1.NewConsoleServiceClient(conn).CreateSignInLink(ctx, req, grpc.Peer(&called))
		if err != nil {
			return err
		}
		addr := conn.Addr
		if conn.HasSeveralAddresses() {
			addr = addressOf(&called)
		}
		made.Url, err = reachable(made.GetUrl(), base, addr)
		if err != nil {
			return err
		}
		if out.JSON {
			return out.PrintJSON(made)
		}
		out.Printf("%s\n", terminal.Safe(made.GetUrl()))
		out.Noticef("It works once, within 5 minutes, and gives whoever opens it the roles of your token.")
		return nil
	})
}

// addressOf returns the member that was called, under the name in its certificate if it was dialled by one.
func addressOf(called *peer.Peer) string {
	host, port, _ := net.SplitHostPort(called.Addr.String())
	secured, _ := called.AuthInfo.(credentials.TLSInfo)
	return net.JoinHostPort(cmp.Or(secured.State.ServerName, host), port)
}

// reachable moves a link from the daemon's own idea of its address to one that works from here.
func reachable(link string, public *url.URL, addr string) (string, error) {
	u, err := url.Parse(link)
	if err != nil {
		return "", err
	}
	if public.Host != "" {
		u.Scheme = public.Scheme
		u.Host = public.Host
	} else if host, _, err := net.SplitHostPort(addr); err == nil && !client.IsLoopback(addr) {
		u.Host = net.JoinHostPort(host, u.Port())
	}
	return u.String(), nil
}
