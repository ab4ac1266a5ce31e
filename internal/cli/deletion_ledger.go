package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

func (a *app) deletionLedgerCommand() *cobra.Command {
	var fact uint64
	cmd := &cobra.Command{
		Use:   "deletion-ledger DIR",
		Short: "Show a deletion ledger, offline",
		Long: `Reads the folder that the configuration names, and changes nothing. It needs no daemon, and
no daemon serves it. A line that cannot be read is named and left in place, and the status is then 1.`,
		Example: `  lacuna deletion-ledger /mnt/worm/default
  lacuna deletion-ledger /mnt/worm/default --fact 12`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBlank(cmd, "fact"); err != nil {
				return err
			}
			return a.deletionLedger(args[0], chain.Seq(fact))
		},
	}
	cmd.Flags().Uint64Var(&fact, "fact", 0, "only the lines about the fact at `SEQ`")
	return cmd
}

type deletionJSON struct {
	Segment string `json:"segment"`
	deletionledger.Line
}

func (a *app) deletionLedger(dir string, fact chain.Seq) error {
	removals, unreadable := 0, 0
	var oldest *deletionledger.Line
	for r, err := range deletionledger.Read(dir) {
		if err != nil {
			return err
		}
		if r.Problem != "" {
			a.noticef("%s, line %d, cannot be read, and is left in place: %s", r.Segment, r.Number, r.Problem)
			unreadable++
			continue
		}
		if oldest == nil {
			oldest = new(r.Line)
		}
		if fact != 0 && r.Line.Fact != fact {
			continue
		}
		if r.Line.Event == deletionledger.Removed {
			removals++
		}
		if !a.json {
			a.printf("%s:%d  %s  %s\n", r.Segment, r.Line.Position, r.Line.Time.Format(time.RFC3339), safe(describeLine(r.Line)))
		} else if err := a.printJSON(deletionJSON{r.Segment, r.Line}); err != nil {
			return err
		}
	}
	a.summarizeDeletions(removals, fact, oldest)
	if unreadable > 0 {
		return fmt.Errorf("%s could not be read, and may record more", counted(unreadable, "line"))
	}
	return nil
}

func (a *app) summarizeDeletions(removals int, fact chain.Seq, oldest *deletionledger.Line) {
	summary := counted(removals, "line") + " of removals"
	if fact != 0 {
		summary = fmt.Sprintf("%s about fact %d", counted(removals, "matching line"), fact)
	}
	if oldest != nil {
		summary += fmt.Sprintf(". Removals before %s are not in this ledger", oldest.Time.Format(time.RFC3339))
	}
	if a.json {
		a.noticef("%s.", summary)
	} else {
		a.printf("%s.\n", summary)
	}
}

func describeLine(line deletionledger.Line) string {
	switch line.Event {
	case deletionledger.Removed:
		return fmt.Sprintf("%s %s, decided by %s (%s)", line.Removal, line.Statement, line.DecidedBy, strings.TrimSpace(line.Source+" "+line.Issuer))
	case deletionledger.Segment:
		return fmt.Sprintf("tenant %s, retention %s: %s", line.Tenant, line.Retention, line.Statement)
	case deletionledger.Expired:
		return line.Dropped + ": " + line.Statement
	default:
		return line.Statement
	}
}
