package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/client"
)

func (a *app) showCommand() *cobra.Command {
	var origin string
	cmd := &cobra.Command{
		Use:   "show SEQ",
		Short: "Describe one entry",
		Long: "Describes a fact or any other entry. An erased fact keeps its permanent fields, and names its erasure.\n" +
			"Of an entry that fails its check it gives only the seq, and exits 1.",
		Example: `  lacuna show 1
  lacuna show 1 --json | jq .erased`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			e, err := a.get(cmd, args[0], origin, client.WithPayload, client.WithContext)
			if damage, ok := errors.AsType[*client.DamagedEntryError](err); ok {
				return errors.Join(err, a.printEntry(damage.Entry))
			}
			if err != nil {
				return err
			}
			return a.printEntryInFull(e)
		},
	}
	registerSeqOrigin(cmd, &origin)
	return cmd
}

func (a *app) get(cmd *cobra.Command, arg, origin string, include ...client.Include) (*client.Entry, error) {
	if err := refuseBlank(cmd, "origin"); err != nil {
		return nil, err
	}
	seq, err := parseSeq(arg)
	if err != nil {
		return nil, err
	}
	c, err := a.connect(cmd.Context())
	if err != nil {
		return nil, err
	}
	e, err := c.GetUnder(cmd.Context(), origin, seq, include...)
	return e, explainRestore(err, "its origin is now %[2]s")
}

func (a *app) catCommand() *cobra.Command {
	var view, projection bool
	var origin string
	cmd := &cobra.Command{
		Use:   "cat SEQ",
		Short: "Write a fact's payload, view or projection",
		Long: `Writes the exact bytes to standard output, and checks them against their claim. If they
were erased it exits 1 and names the erasure. On a terminal, control characters are escaped.`,
		Example: `  lacuna cat 1
  lacuna cat 2 --view > screen.html`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			part, include, pick := "payload", client.WithPayload, (*client.Entry).GetPayload
			if view {
				part, include, pick = "view", client.WithContext, (*client.Entry).GetView
			} else if projection {
				part, include, pick = "projection", client.WithContext, (*client.Entry).GetProjection
			}
			e, err := a.get(cmd, args[0], origin, include)
			if err != nil {
				return err
			}
			return a.cat(cmd.Context(), e, part, pick(e))
		},
	}
	cmd.Flags().BoolVar(&view, "view", false, "write what the actor was shown")
	cmd.Flags().BoolVar(&projection, "projection", false, "write the data that the view was rendered from")
	registerSeqOrigin(cmd, &origin)
	cmd.MarkFlagsMutuallyExclusive("view", "projection")
	return cmd
}

func (a *app) cat(ctx context.Context, e *client.Entry, part string, content *client.Content) error {
	switch {
	case e.GetRecord() != nil:
		return fmt.Errorf("entry %d is of the kind %s, and only a fact has content; see `lacuna show %[1]d`", e.GetSeq(), e.GetKind())
	case content == nil:
		return fmt.Errorf("fact %d has no %s", e.GetSeq(), part)
	case content.GetErased() != nil:
		return fmt.Errorf("the %s of fact %d was %s", part, e.GetSeq(), describeMarker(content.GetErased()))
	case content.GetDigestOnly() && opened(content):
		a.noticef("The ledger was given only this digest of the %s.", part)
	}
	err := a.writeContent(int64(content.GetSize()), func(w io.Writer) error { return a.client.WriteContent(ctx, w, content) })
	if err != nil {
		return fmt.Errorf("the %s of fact %d: %w", part, e.GetSeq(), err)
	}
	return nil
}
