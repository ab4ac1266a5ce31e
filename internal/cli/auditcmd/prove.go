package auditcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func CheckpointCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoint",
		Short: "Print the signed statement of the chain's size and root",
		Long:  "Prints a C2SP checkpoint, with the cosignatures of the tenant's witnesses that can be reached.",
		Example: `  lacuna checkpoint > 2026-03-01.checkpoint
  lacuna checkpoint --json | jq .size`,
	}
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		d, err := newDaemonChain(ctx, conn, true)
		if err != nil {
			return err
		}
		c, err := chain.OpenCheckpoint(d.Checkpoint(), d.head.GetKey())
		if err != nil {
			return err
		}
		return out.PrintResult(struct {
			Origin     string            `json:"origin"`
			Size       chain.Seq         `json:"size"`
			Root       terminal.HexBytes `json:"root"`
			Key        string            `json:"key"`
			Checkpoint string            `json:"checkpoint"`
		}{c.Origin, c.Size, c.Root[:], d.head.GetKey(), string(d.Checkpoint())}, "%s", terminal.SafeLines(string(d.Checkpoint())))
	})
}

func ProveCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var disclose bool
	cmd := &cobra.Command{
		Use:   "prove SEQ",
		Short: "Write a proof that an entry is in the chain",
		Long: "Writes one file that `lacuna check` verifies with nothing but the ledger's key. It holds the\n" +
			"name of the fact's stream, and no other name or content. It stays valid after an erasure.\n\n" +
			"--disclose adds content, names, salts and the actor's signature. It needs the compliance role, and\n" +
			"an entry records it. No later erasure can reach that file.",
		Example: `  lacuna prove 42 > 42.proof
  lacuna prove 42 --disclose > 42.disclosed`,
	}
	cmd.Flags().BoolVar(&disclose, "disclose", false, "add payload, view, projection, names, signature and salts")
	return cmdline.WithSeq(cmd, func(ctx context.Context, seq uint64, origin string) error {
		if !disclose {
			resp, err := conn.Audit().Prove(ctx, &lacunav1.ProveRequest{Tenant: conn.Tenant, Seq: seq, Origin: origin})
			_, _ = out.Stdout.Write(resp.GetProof())
			return err
		}
		req := &lacunav1.DiscloseRequest{Tenant: conn.Tenant, Seq: seq, Origin: origin}
		return terminal.WriteParts(out, lacunav1.Responses(ctx, conn.Audit().Disclose, req))
	})
}
