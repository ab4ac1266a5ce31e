package writecmd

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/config"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func BlobCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("blob", "Upload content for facts to cite, fetch it by its claim, or take it back",
		blobPutCommand(out, conn), blobGetCommand(out, conn), blobCancelCommand(out, conn))
}

func blobPutCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var shared bool
	var ttl config.Duration
	cmd := &cobra.Command{
		Use:   "put FILE|-",
		Short: "Upload content, and print its claim",
		Long:  "Uploads up to 16 GiB for a fact to cite as claim:HEX. An upload that no fact cites in time is shredded.",
		Example: `  claim=$(lacuna blob put terms.html --shared --json | jq -r .claim)
  lacuna append --stream account-9 --type terms.accepted --view claim:$claim consent.json`,
	}
	cmd.Flags().BoolVar(&shared, "shared", false, "store the bytes once, for any number of facts to cite")
	cmd.Flags().Var(&ttl, "ttl", "how long the upload waits for a fact, as in 90m or 30d (default 7d)")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, path string) error {
		if cmd.Flags().Changed("ttl") && ttl <= 0 {
			return cmdline.Usagef("--ttl must be more than zero")
		}
		content, err := out.Open(ctx, path)
		if err != nil {
			return err
		}
		defer content.Close()
		c, err := conn.Connect(ctx)
		if err != nil {
			return err
		}
		blob, err := c.Upload(ctx, content, client.UploadOptions{Shared: shared, TTL: time.Duration(ttl)})
		if err != nil {
			return err
		}
		return out.PrintFields(blob, terminal.Fields{
			{"claim", blob.GetRef()},
			{"salt", hex.EncodeToString(blob.GetSalt())},
			{"size", fmt.Sprint(blob.GetSize(), " bytes")},
			{"cite by", terminal.FormatTime(blob.GetExpiresAt())},
		})
	})
}

func blobGetCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get CLAIM",
		Short:   "Write the content that has a claim",
		Long:    "Writes the exact bytes to standard output. They have matched the claim only if it exits 0.",
		Example: "  lacuna blob get $claim > terms.html",
	}
	return withClaim(cmd, conn, func(ctx context.Context, c *client.Client, claim chain.Claim) error {
		return out.WriteContent(-1, func(w io.Writer) error { return c.Download(ctx, claim[:], w) })
	})
}

func blobCancelCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel CLAIM",
		Short:   "Shred an upload of yours that no fact has cited",
		Long:    "Shreds now an upload that this credential made without --shared. It refuses one that a fact has cited.",
		Example: "  claim=$(lacuna blob put terms.html --json | jq -r .claim)\n  lacuna blob cancel $claim",
	}
	return withClaim(cmd, conn, func(ctx context.Context, c *client.Client, claim chain.Claim) error {
		cited, err := c.CancelUpload(ctx, claim[:])
		if err != nil {
			return err
		}
		if cited {
			return errors.New("a fact has cited this upload, so it stays; `lacuna erase` removes the content of a fact")
		}
		return out.PrintResult(map[string]bool{"shredded": true}, "The upload is shredded.\n")
	})
}

// withClaim completes a command whose one argument is a claim.
func withClaim(cmd *cobra.Command, conn *connect.Connection, run func(context.Context, *client.Client, chain.Claim) error) *cobra.Command {
	return cmdline.WithOneArg(cmd, func(ctx context.Context, arg string) error {
		claim, err := chain.ParseClaim(strings.TrimPrefix(strings.ToLower(arg), lacunav1.ClaimPrefix))
		if err != nil {
			return cmdline.Usagef("%w", err)
		}
		c, err := conn.Connect(ctx)
		if err != nil {
			return err
		}
		return run(ctx, c, claim)
	})
}
