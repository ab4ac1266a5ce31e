package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

func (a *app) exportCommand() *cobra.Command {
	var out, subject, stream string
	cmd := &cobra.Command{
		Use:   "export --out FILE [--subject NAME | --stream S]",
		Short: "Write the chain, or one subject's or stream's content, to a file",
		Long: "By itself, writes every entry and a signed checkpoint, and no content, name or salt.\n" +
			"`lacuna verify FILE` checks that file on any machine.\n\n" +
			"With --subject or --stream, writes the retained facts with their content as JSON Lines.\n" +
			"That needs the compliance role, and an entry records it. No later erasure can reach the file.",
		Example: `  lacuna export --out chain.export
  lacuna export --out ada.jsonl --subject "Ada Example"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a script must not turn one kind of export into the other.
			if content := cmd.Flags().Changed("subject") || cmd.Flags().Changed("stream"); content && subject+stream == "" {
				return usagef("--subject or --stream is empty")
			} else if content {
				return a.exportFacts(cmd.Context(), out, subject, stream)
			}
			return a.exportChain(cmd.Context(), out)
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` to write, which only its owner can read")
	cmd.Flags().StringVar(&subject, "subject", "", "export the facts about `NAME`, with their content")
	cmd.Flags().StringVar(&stream, "stream", "", "export the facts of stream `S`, with their content")
	_ = cmd.MarkFlagRequired("out")
	cmd.MarkFlagsMutuallyExclusive("subject", "stream")
	return cmd
}

func (a *app) exportChain(ctx context.Context, out string) error {
	d, err := a.daemonChain(ctx, true)
	if err != nil {
		return err
	}
	size := d.head.GetSize()
	bar := a.progress("exporting", int64(size), false)
	err = writeWhole(out, func(w io.Writer) error {
		return chain.WriteExport(ctx, w, d, func(done chain.Seq) { _ = bar.Set64(int64(done)) })
	})
	if _ = bar.Close(); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			Out  string `json:"out"`
			Size uint64 `json:"size"`
			Key  string `json:"key"`
		}{out, size, d.head.GetKey()})
	}
	a.printf("Wrote %s, without content, to %s. `lacuna verify %[2]s` checks it.\n", countEntries(size), safe(out))
	return nil
}

func (a *app) exportFacts(ctx context.Context, out, subject, stream string) error {
	var facts uint64
	err := writeWhole(out, func(w io.Writer) (err error) {
		facts, err = a.exportContent(ctx, subject, stream, w)
		return err
	})
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			Out   string `json:"out"`
			Facts uint64 `json:"facts"`
		}{out, facts})
	}
	a.printf("Wrote %s to %s. An erasure cannot reach that file.\n", counted(facts, "fact"), safe(out))
	return nil
}

// writeWhole leaves a file that fill wrote to its end, or what was there before.
func writeWhole(path string, fill func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is there, and is not a plain file", path)
	}
	return durable.Disk{}.Replace(path, func(f *durable.File) error {
		w := bufio.NewWriterSize(io.NewOffsetWriter(f, 0), 1<<20)
		return errors.Join(fill(w), w.Flush())
	})
}
