package readcmd

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
)

func CatCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var view, projection, remainder bool
	cmd := &cobra.Command{
		Use:   "cat SEQ",
		Short: "Write a fact's payload, view or projection",
		Long: `Writes the exact bytes to standard output, and checks them against their claim. If they
were erased it exits 1 and names the erasure. On a terminal, control characters are escaped.

Of a partly erased fact, --remainder writes what is left: the payload with null for each
erased value. If nothing is erased, that is the payload.`,
		Example: `  lacuna cat 1
  lacuna cat 1 --remainder
  lacuna cat 2 --view > screen.html`,
	}
	cmd.Flags().BoolVar(&view, "view", false, "write what the actor was shown")
	cmd.Flags().BoolVar(&projection, "projection", false, "write the data that the view was rendered from")
	cmd.Flags().BoolVar(&remainder, "remainder", false, "write the payload with null for each erased value")
	cmd.MarkFlagsMutuallyExclusive("view", "projection", "remainder")
	return cmdline.WithSeq(cmd, func(ctx context.Context, seq uint64, origin string) error {
		include := client.WithPayload
		if view || projection {
			include = client.WithContext
		}
		e, err := getEntry(ctx, conn, seq, origin, include)
		switch {
		case err != nil:
			return err
		case view:
			return cat(ctx, out, conn, e, "view", e.GetView())
		case projection:
			return cat(ctx, out, conn, e, "projection", e.GetProjection())
		case e.GetRemainder() != nil && remainder:
			return catRemainder(ctx, out, conn, e)
		case e.GetRemainder() != nil:
			return fmt.Errorf("fact %d was partly %s; `lacuna cat %[1]d --remainder` writes what is left", seq, present.Marker(e.GetErased()))
		}
		return cat(ctx, out, conn, e, "payload", e.GetPayload())
	})
}

func cat(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, e *client.Entry, what string, content *client.Content) error {
	switch {
	case e.GetRecord() != nil:
		return fmt.Errorf("entry %d is of the kind %s, and only a fact has content; see `lacuna show %[1]d`", e.GetSeq(), e.GetKind())
	case content == nil:
		return fmt.Errorf("fact %d has no %s", e.GetSeq(), what)
	case content.GetErased() != nil:
		return fmt.Errorf("the %s of fact %d was %s", what, e.GetSeq(), present.Marker(content.GetErased()))
	case content.GetDigestOnly() && present.Opened(content):
		out.Noticef("The ledger was given only this digest of the %s.", what)
	}
	err := out.WriteContent(int64(content.GetSize()), func(w io.Writer) error { return conn.Client.WriteContent(ctx, w, content) })
	if err != nil {
		return fmt.Errorf("the %s of fact %d: %w", what, e.GetSeq(), err)
	}
	return nil
}

func catRemainder(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, e *client.Entry) error {
	size := int64(len(e.GetRemainder().GetData()))
	err := out.WriteContent(size, func(w io.Writer) error { return conn.Client.WriteRemainder(ctx, w, e) })
	if err != nil {
		return fmt.Errorf("the remainder of fact %d: %w", e.GetSeq(), err)
	}
	return nil
}
