package admincmd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func KeysCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("keys", "Rotate the keys, and see or move their root",
		keysStatusCommand(out, conn), keysRotateCommand(out, conn), keysMoveCommand(out, conn))
}

func keysStatusCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("keys status", "Describe the root key, and what it does not protect", func(ctx context.Context) error {
		status, err := conn.Admin().GetKeyStatus(ctx, &lacunav1.GetKeyStatusRequest{Tenant: conn.Tenant})
		if err != nil {
			return err
		}
		return out.PrintFields(status, describeKeys(status))
	})
}

func describeKeys(s *lacunav1.GetKeyStatusResponse) (rows terminal.Fields) {
	if s.GetMember() != "" {
		rows.Add("member", s.GetMember())
	}
	if s.GetRoot() == "" {
		rows.Add("root", "none yet")
	} else {
		rows.Add("root", fmt.Sprintf("%s, version %d", s.GetRoot(), s.GetRootVersion()))
	}
	if s.GetLastRotation() == 0 {
		rows.Add("last rotation", "none")
	} else {
		rows.Add("last rotation", fmt.Sprintf("%s, in entry %d", terminal.FormatTime(s.GetRotatedAt()), s.GetLastRotation()))
	}
	waiting := present.Counted(s.GetDueErasures(), "erasure")
	if s.GetDueErasures() == 0 {
		waiting = "expired uploads"
	}
	switch {
	case s.GetOverdue():
		rows.Add("OVERDUE", fmt.Sprintf("since %s, for %s", terminal.FormatTime(s.GetDueAt()), waiting))
	case s.GetDueAt() != nil:
		rows.Add("next rotation", fmt.Sprintf("by %s, for %s", terminal.FormatTime(s.GetDueAt()), waiting))
	default:
		rows.Add("next rotation", fmt.Sprintf("within %s of the next erasure", time.Duration(s.GetRotateAfterSeconds())*time.Second))
	}
	for _, warning := range s.GetWarnings() {
		rows.Add("NOT PROTECTED", warning)
	}
	for _, trouble := range s.GetTroubles() {
		rows.Add("TROUBLE", trouble)
	}
	return rows
}

func keysRotateCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Make earlier copies of the keys useless now",
		Long: "Gives new keys to the pages that lost a secret, and destroys the earlier versions of the root key.\n" +
			"The daemon does this by itself within keys.rotate_after of an erasure. Appends and erasures go on meanwhile.",
		Example: `  lacuna keys rotate`,
	}
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		rotated, err := conn.Admin().RotateKeys(ctx, &lacunav1.RotateKeysRequest{Tenant: conn.Tenant})
		if err != nil {
			return err
		}
		warnOfKeys(out, rotated.GetStatus())
		return out.PrintResult(rotated, "Rotated, in entry %d. It covers the erasures before entry %d.\n", rotated.GetSeq(), rotated.GetThrough())
	})
}

func keysMoveCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Put the keys under a new root where keys.root says",
		Long: "Makes a root key in the place that the running daemon's keys.root names, wraps the tenant's keys under it,\n" +
			"and destroys the earlier root. It also replaces a root that is lost, or that somebody else has changed.\n" +
			"In a cluster it does so on each member that needs it.",
		Example: `  lacuna keys move
  lacuna keys move --tenant loans`,
	}
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		moved, err := conn.Admin().MoveKeys(ctx, &lacunav1.MoveKeysRequest{Tenant: conn.Tenant})
		if err != nil {
			return err
		}
		if left := moved.GetRootLeft(); left != "" {
			out.Noticef("Destroy it yourself once no other folder needs it: %s", terminal.Safe(left))
		}
		warnOfKeys(out, moved.GetStatus())
		root := terminal.Safe(moved.GetStatus().GetRoot())
		switch {
		case len(moved.GetMembers()) > 0:
			members := terminal.Safe(strings.Join(moved.GetMembers(), ", "))
			return out.PrintResult(moved, "Moved, in entry %d. These members have a new root: %s.\n", moved.GetSeq(), members)
		case moved.GetStatus().GetMember() != "":
			return out.PrintResult(moved, "Each member's root is where its keys.root says already.\n")
		case moved.GetSeq() == 0:
			return out.PrintResult(moved, "The root is where keys.root says already: %s.\n", root)
		}
		return out.PrintResult(moved, "Moved, in entry %d. The root is %s.\n", moved.GetSeq(), root)
	})
}

func warnOfKeys(out *terminal.Terminal, status *lacunav1.GetKeyStatusResponse) {
	for _, warning := range status.GetWarnings() {
		out.Noticef("%s", terminal.Safe(warning))
	}
}
