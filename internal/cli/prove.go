package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) checkpointCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "checkpoint",
		Short: "Print the signed statement of the chain's size and root",
		Long:  "Prints a C2SP checkpoint, with the cosignatures of the tenant's witnesses that can be reached.",
		Example: `  lacuna checkpoint > 2026-03-01.checkpoint
  lacuna checkpoint --json | jq .size`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := a.daemonChain(cmd.Context(), true)
			if err != nil {
				return err
			}
			c, err := chain.OpenCheckpoint(d.Checkpoint(), d.head.GetKey())
			if err != nil {
				return err
			}
			if !a.json {
				a.printf("%s", safeLines(string(d.Checkpoint())))
				return nil
			}
			return a.printJSON(struct {
				Origin     string    `json:"origin"`
				Size       chain.Seq `json:"size"`
				Root       hexBytes  `json:"root"`
				Key        string    `json:"key"`
				Checkpoint string    `json:"checkpoint"`
			}{c.Origin, c.Size, c.Root[:], d.head.GetKey(), string(d.Checkpoint())})
		},
	}
}

func (a *app) proveCommand() *cobra.Command {
	var disclose bool
	var origin string
	cmd := &cobra.Command{
		Use:   "prove SEQ",
		Short: "Write a proof that an entry is in the chain",
		Long: "Writes one file that `lacuna check` verifies with nothing but the ledger's key. It holds no\n" +
			"content, name or salt, and stays valid after an erasure.\n\n" +
			"--disclose adds all three, and the actor's signature. It needs the compliance role, and\n" +
			"an entry records it. No later erasure can reach that file.",
		Example: `  lacuna prove 42 > 42.proof
  lacuna prove 42 --disclose > 42.disclosed`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			seq, err := parseSeq(args[0])
			if err != nil {
				return err
			}
			if err := refuseBlank(cmd, "origin"); err != nil {
				return err
			}
			return a.prove(cmd.Context(), seq, origin, disclose)
		},
	}
	cmd.Flags().BoolVar(&disclose, "disclose", false, "add payload, view, projection, names, signature and salts")
	registerSeqOrigin(cmd, &origin)
	return cmd
}

func (a *app) prove(ctx context.Context, seq uint64, origin string, disclose bool) error {
	audit, err := a.audit(ctx)
	if err != nil {
		return err
	}
	if !disclose {
		resp, err := audit.Prove(ctx, &lacunav1.ProveRequest{Tenant: a.tenant, Seq: seq, Origin: origin})
		_, _ = a.stdout.Write(resp.GetProof())
		return err
	}
	for part, err := range lacunav1.Responses(ctx, audit.Disclose, &lacunav1.DiscloseRequest{Tenant: a.tenant, Seq: seq, Origin: origin}) {
		if err != nil {
			return err
		}
		_, _ = a.stdout.Write(part.GetData())
	}
	return nil
}

func parseKey(text string) (string, error) {
	key := strings.Trim(text, "\" \t\r\n")
	if err := chain.ValidateKey(key); err != nil {
		return "", usagef("--key: %w; `lacuna status` prints it", err)
	}
	return key, nil
}

// A witnessesFlag takes the keys of witnesses.
type witnessesFlag []note.Verifier

func (f *witnessesFlag) Type() string { return "KEY" }

func (f *witnessesFlag) String() string {
	var names []string
	for _, witness := range *f {
		names = append(names, witness.Name())
	}
	return strings.Join(names, ", ")
}

func (f *witnessesFlag) Set(key string) error {
	verifier, err := chain.ParseWitness(strings.TrimSpace(key))
	if err != nil {
		return err
	}
	*f = append(*f, verifier)
	return nil
}
