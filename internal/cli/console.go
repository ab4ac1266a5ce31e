package cli

import (
	"net"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) consoleCommand() *cobra.Command {
	var public string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Print a one-time link to the web console",
		Long: "Prints a link that signs one browser in to the console, with the token that this command uses.\n" +
			"It works once, within 5 minutes.",
		Example: `  lacuna console
  lacuna console --token-file auditor.token --url https://ledger.example.com`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			base, err := url.Parse(public)
			if public != "" && (err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https") {
				return usagef("--url is the address that a browser uses, such as https://ledger.example.com")
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			made, err := lacunav1.NewConsoleServiceClient(c.Conn()).CreateSignInLink(cmd.Context(), &lacunav1.CreateSignInLinkRequest{Tenant: a.tenant})
			if err != nil {
				return err
			}
			if made.Url, err = reachable(made.GetUrl(), base, a.addr); err != nil {
				return err
			}
			if a.json {
				return a.printJSON(made)
			}
			a.printf("%s\n", safe(made.GetUrl()))
			a.noticef("It works once, within 5 minutes, and gives whoever opens it the roles of your token.")
			return nil
		},
	}
	cmd.Flags().StringVar(&public, "url", "", "the `URL` that browsers reach the HTTP port at, if a proxy or a name stands before it")
	return cmd
}

// reachable moves a link from the daemon's own idea of its address to one that works from here.
func reachable(link string, public *url.URL, addr string) (string, error) {
	u, err := url.Parse(link)
	if err != nil {
		return "", err
	}
	if public.Host != "" {
		u.Scheme, u.Host = public.Scheme, public.Host
	} else if host, _, err := net.SplitHostPort(addr); err == nil && !client.IsLoopback(addr) {
		u.Host = net.JoinHostPort(host, u.Port())
	}
	return u.String(), nil
}
