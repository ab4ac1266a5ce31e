package auditcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func ExportCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var path string
	var spellings lacunav1.Answer
	var subjects, streams []string
	var accesses bool
	cmd := &cobra.Command{
		Use:   "export --out FILE [--subject NAME… | --stream S…]",
		Short: "Write the chain, or one subject's or stream's content, to a file",
		Long: "By itself, writes every entry and a signed checkpoint, and no content, name or salt.\n" +
			"`lacuna verify FILE` checks that file on any machine.\n\n" +
			"With --subject or --stream, writes the facts with their content as JSON Lines, and beside that\n" +
			"file a page to read or print: FILE.html for FILE.jsonl. An export by subject has nothing of\n" +
			"another subject's, and says which facts you must review by hand.\n" +
			"It needs the compliance role, and an entry records it. No later erasure can reach the files.\n" +
			"If some content is damaged, the files have the rest and the status is 1.",
		Example: `  lacuna export --out chain.export
  lacuna export --out ada.jsonl --subject "Ada Example"`,
	}
	cmd.Flags().StringVar(&path, "out", "", "the `FILE` to write, which only its owner can read")
	cmd.Flags().StringArrayVar(&subjects, "subject", nil, "export the facts about `NAME`, with their content; repeat it for each name of the person")
	cmd.Flags().Var(cmdline.AnswerFlag{Answer: &spellings}, "spellings", "the names that differ from NAME only in letter case")
	cmd.Flags().StringArrayVar(&streams, "stream", nil, "export the facts of stream `S`, with their content; may be repeated")
	cmd.Flags().BoolVar(&accesses, "accesses", false, "add who was given the subject's facts: to the page, and as FILE.accesses.jsonl")
	_ = cmd.MarkFlagRequired("out")
	cmd.MarkFlagsMutuallyExclusive("subject", "stream")
	cmdline.RefuseBlank(cmd, "subject", "stream") // or an unset variable would turn one kind of export into the other
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		if cmd.Flags().Changed("spellings") && len(subjects) == 0 {
			return cmdline.Usagef("--spellings goes only with --subject")
		}
		if accesses && len(subjects) == 0 {
			return cmdline.Usagef("--accesses goes only with --subject")
		}
		if len(subjects)+len(streams) == 0 {
			return exportChain(ctx, out, conn, path)
		}
		req := &lacunav1.ExportFactsRequest{Tenant: conn.Tenant, Spellings: spellings}
		req.Subject, req.Subjects = cmdline.OneOrMany(subjects)
		req.Stream, req.Streams = cmdline.OneOrMany(streams)
		return exportFacts(ctx, out, conn, path, req, accesses)
	})
}

func exportChain(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, path string) error {
	d, err := newDaemonChain(ctx, conn, true)
	if err != nil {
		return err
	}
	size := d.head.GetSize()
	bar := out.Progress("exporting")
	err = writeWhole(path, func(w wholeFile) error {
		var written uint64
		err := chain.WriteExport(ctx, w, d, func(done chain.Seq) {
			written = uint64(done)
			bar.Set(done, chain.Seq(size))
		})
		if err == nil && written != size {
			return fmt.Errorf("the daemon gave %s for a checkpoint of %d, so nothing was written", present.Entries(written), size)
		}
		return err
	})
	bar.Close()
	if err != nil {
		return err
	}
	summary := struct {
		Out    string `json:"out"`
		Size   uint64 `json:"size"`
		Key    string `json:"key"`
		Origin string `json:"origin"`
	}{path, size, d.head.GetKey(), chain.OriginOf(d.head.GetKey())}
	return out.PrintResult(summary, "Wrote %s, without content, to %s. `lacuna verify %[2]s` checks it.\n",
		present.Entries(size), terminal.Safe(path))
}
