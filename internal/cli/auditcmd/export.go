package auditcmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func ExportCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var path string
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
	}
	cmd.Flags().StringVar(&path, "out", "", "the `FILE` to write, which only its owner can read")
	cmd.Flags().StringArrayVar(&subjects, "subject", nil, "export the facts about `NAME`, with their content; may be repeated")
	cmd.Flags().StringArrayVar(&streams, "stream", nil, "export the facts of stream `S`, with their content; may be repeated")
	_ = cmd.MarkFlagRequired("out")
	cmd.MarkFlagsMutuallyExclusive("subject", "stream")
	cmdline.RefuseBlank(cmd, "subject", "stream") // or an unset variable would turn one kind of export into the other
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		if len(subjects)+len(streams) == 0 {
			return exportChain(ctx, out, conn, path)
		}
		req := &lacunav1.ExportFactsRequest{Tenant: conn.Tenant}
		req.Subject, req.Subjects = cmdline.OneOrMany(subjects)
		req.Stream, req.Streams = cmdline.OneOrMany(streams)
		return exportFacts(ctx, out, conn, path, req)
	})
}

func exportChain(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, path string) error {
	d, err := newDaemonChain(ctx, conn, true)
	if err != nil {
		return err
	}
	size := d.head.GetSize()
	bar := out.Progress("exporting")
	err = writeWhole(path, func(w io.Writer) error {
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

// exportSummary is what an export of facts wrote. Damaged counts among Facts.
type exportSummary struct {
	Out      string `json:"out"`
	Origin   string `json:"origin"`
	Facts    uint64 `json:"facts"`
	Damaged  uint64 `json:"damaged"`
	Complete bool   `json:"complete"`
}

// exportFacts writes the facts of subjects or streams as JSON Lines, once the daemon has recorded that.
func exportFacts(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, path string, req *lacunav1.ExportFactsRequest) error {
	summary := exportSummary{Out: path}
	err := writeWhole(path, func(w io.Writer) error {
		for page, err := range lacunav1.Responses(ctx, conn.Compliance().ExportFacts, req) {
			if err != nil {
				return err
			}
			summary.Origin = page.GetOrigin()
			for _, e := range page.GetEntries() {
				e.Origin = page.GetOrigin()
				if err := exportFact(ctx, conn.Client, w, e); err != nil {
					return err
				}
				summary.Facts++
				if present.IsDamaged(e) {
					summary.Damaged++
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	summary.Complete = summary.Damaged == 0
	err = out.PrintResult(summary, "Wrote %s to %s. An erasure cannot reach that file.\n",
		present.Counted(summary.Facts, "fact"), terminal.Safe(path))
	if err == nil && !summary.Complete {
		return fmt.Errorf(`NOT COMPLETE: the file marks %s as "damaged", and lacks what could not be read; `+
			"`lacuna verify --deep` lists the damage", present.Counted(summary.Damaged, "fact"))
	}
	return err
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

// exportedJSON is a fact as `log --json --payloads` gives it, with its context.
type exportedJSON struct {
	*present.EntryJSON
	ViewText       *string `json:"view_text,omitzero"`
	ProjectionText *string `json:"projection_text,omitzero"`
}

func exportFact(ctx context.Context, c *client.Client, w io.Writer, e *lacunav1.Entry) error {
	var streamed []present.KeyedContent
	// asText returns content that came whole and is text. Any other is streamed under the key.
	asText := func(key string, content *lacunav1.Content) *string {
		if present.LeftOut(content) || !utf8.Valid(content.GetData()) {
			streamed = append(streamed, present.KeyedContent{Key: key, Content: content})
		} else if present.Opened(content) {
			return new(string(content.GetData()))
		}
		return nil
	}
	line := exportedJSON{present.NewEntryJSON(e), asText("view_base64", e.GetView()), asText("projection_base64", e.GetProjection())}
	return present.WriteWithContent(ctx, c, w, e, line, streamed...)
}
