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
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) exportCommand() *cobra.Command {
	var out string
	var subjects, streams []string
	cmd := &cobra.Command{
		Use:   "export --out FILE [--subject NAME… | --stream S…]",
		Short: "Write the chain, or one subject's or stream's content, to a file",
		Long: "By itself, writes every entry and a signed checkpoint, and no content, name or salt.\n" +
			"`lacuna verify FILE` checks that file on any machine.\n\n" +
			"With --subject or --stream, writes the retained facts with their content as JSON Lines.\n" +
			"That needs the compliance role, and an entry records it. No later erasure can reach the file.\n" +
			"If some content is damaged, the file has the rest and the status is 1.",
		Example: `  lacuna export --out chain.export
  lacuna export --out ada.jsonl --subject "Ada Example"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a script must not turn one kind of export into the other.
			if err := refuseBlank(cmd, "subject", "stream"); err != nil {
				return err
			}
			if len(subjects)+len(streams) == 0 {
				return a.exportChain(cmd.Context(), out)
			}
			req := &lacunav1.ExportFactsRequest{Tenant: a.tenant}
			req.Subject, req.Subjects = oneOrMany(subjects)
			req.Stream, req.Streams = oneOrMany(streams)
			return a.exportFacts(cmd.Context(), out, req)
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` to write, which only its owner can read")
	cmd.Flags().StringArrayVar(&subjects, "subject", nil, "export the facts about `NAME`, with their content; may be repeated")
	cmd.Flags().StringArrayVar(&streams, "stream", nil, "export the facts of stream `S`, with their content; may be repeated")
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
		var written uint64
		err := chain.WriteExport(ctx, w, d, func(done chain.Seq) {
			written = uint64(done)
			_ = bar.Set64(int64(done))
		})
		if err == nil && written != size {
			return fmt.Errorf("the daemon gave %s for a checkpoint of %d, so nothing was written", countEntries(written), size)
		}
		return err
	})
	if _ = bar.Close(); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			Out    string `json:"out"`
			Size   uint64 `json:"size"`
			Key    string `json:"key"`
			Origin string `json:"origin"`
		}{out, size, d.head.GetKey(), chain.OriginOf(d.head.GetKey())})
	}
	a.printf("Wrote %s, without content, to %s. `lacuna verify %[2]s` checks it.\n", countEntries(size), safe(out))
	return nil
}

// exportSummary is what an export of facts wrote. Damaged counts among Facts.
type exportSummary struct {
	Out      string `json:"out"`
	Origin   string `json:"origin"`
	Facts    uint64 `json:"facts"`
	Damaged  uint64 `json:"damaged"`
	Complete bool   `json:"complete"`
}

func (a *app) exportFacts(ctx context.Context, out string, req *lacunav1.ExportFactsRequest) error {
	summary := exportSummary{Out: out}
	err := writeWhole(out, func(w io.Writer) error { return a.exportContent(ctx, req, w, &summary) })
	if err != nil {
		return err
	}
	summary.Complete = summary.Damaged == 0
	if !a.json {
		a.printf("Wrote %s to %s. An erasure cannot reach that file.\n", counted(summary.Facts, "fact"), safe(out))
	} else if err := a.printJSON(summary); err != nil {
		return err
	}
	if !summary.Complete {
		return fmt.Errorf(`NOT COMPLETE: the file marks %s as "damaged", and lacks what could not be read; `+
			"`lacuna verify --deep` lists the damage", counted(summary.Damaged, "fact"))
	}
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
