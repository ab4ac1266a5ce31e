package forgetcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

func DeletionLedgerCommand(out *terminal.Terminal) *cobra.Command {
	var fact uint64
	var origin string
	cmd := &cobra.Command{
		Use:   "deletion-ledger DIR",
		Short: "Show a deletion ledger, offline",
		Long: `Reads the folder that the configuration names, and changes nothing. It needs no daemon, and
no daemon serves it. Whatever is missing or cannot be read is named, and the status is then 1.

A restore uses the seqs of lost entries again. So --fact means the fact that has that seq under the
latest origin in the folder, or under --origin.`,
		Example: `  lacuna deletion-ledger /mnt/worm/default
  lacuna deletion-ledger /mnt/worm/default --fact 12`,
	}
	cmd.Flags().Uint64Var(&fact, "fact", 0, "only the lines about the fact at `SEQ`")
	cmd.Flags().StringVar(&origin, "origin", "", "the origin `O` that the seq of --fact came with; by itself, only the lines written under it")
	cmdline.RefuseBlank(cmd, "fact", "origin")
	return cmdline.WithOneArg(cmd, func(_ context.Context, dir string) error {
		return deletionLedger(out, dir, chain.Seq(fact), origin)
	})
}

type deletionJSON struct {
	Segment string `json:"segment"`
	deletionledger.Line
}

// A deletionQuery selects lines, and counts what it has seen.
type deletionQuery struct {
	overview *deletionledger.Summary
	// fact is 0 for all lines, and origin "" for those of every origin.
	fact   chain.Seq
	origin string

	removals, unreadable, undecided int
	// whole is set once a line that answers has removed a whole fact.
	whole bool
	// others counts, by origin, the lines about another fact that had this seq.
	others map[string]int
	oldest time.Time
}

// place fills in the origin of a line that has none, where that is certain. It reports
// whether the line answers the query; and if that cannot be told, sure is false.
func (q *deletionQuery) place(line *deletionledger.Line) (answers, sure bool) {
	if q.fact != 0 && line.FactSeq() != q.fact {
		return false, true
	}
	relation, writtenUnder := q.overview.Relate(*line, cmp.Or(q.origin, q.overview.Current))
	line.Origin = writtenUnder
	if q.fact != 0 {
		if relation == deletionledger.OtherFact {
			q.others[writtenUnder]++
		}
		return relation == deletionledger.SameFact, relation != deletionledger.Undecided
	}
	if q.origin == "" {
		return true, true
	}
	return q.origin == writtenUnder, writtenUnder != "" || line.Event != deletionledger.Removed
}

func deletionLedger(out *terminal.Terminal, dir string, fact chain.Seq, origin string) error {
	overview, err := deletionledger.Summarize(dir, time.Now())
	if err != nil {
		return err
	}
	if known := overview.Origins(); origin != "" && !slices.Contains(known, origin) {
		return fmt.Errorf("no line has the origin %s, so this deletion ledger cannot speak for it; it knows: %s",
			origin, cmp.Or(strings.Join(known, ", "), "none, since only release 0.1 has written to it"))
	}
	if fact != 0 {
		origin = cmp.Or(origin, overview.Current)
	}
	q := &deletionQuery{overview: overview, fact: fact, origin: origin, others: map[string]int{}}
	for r, err := range deletionledger.Read(dir) {
		if err != nil {
			return err
		}
		if r.Problem != "" {
			out.Noticef("%s, line %d, cannot be read, and is left in place: %s", r.Segment, r.Number, r.Problem)
			q.unreadable++
			continue
		}
		if q.oldest.IsZero() || r.Line.Event == deletionledger.Segment && r.Line.Time.Before(q.oldest) {
			q.oldest = r.Line.Time
		}
		answers, sure := q.place(&r.Line)
		if answers {
			if err := printDeletion(out, q, r); err != nil {
				return err
			}
		} else if !sure {
			q.undecided++
			out.Noticef("%s, line %d, of %s, is about %s, but may be from either side of a restore.",
				r.Segment, r.Number, r.Line.Time.Format(time.RFC3339), r.Line.Removal)
		}
	}
	summarizeDeletions(out, q)
	return q.doubt()
}

func printDeletion(out *terminal.Terminal, q *deletionQuery, r deletionledger.Reading) error {
	text := describeLine(r.Line)
	if r.Line.Event == deletionledger.Removed {
		q.removals++
		q.whole = q.whole || r.Line.Fact != 0
		if len(q.overview.Origins()) > 1 {
			text += " [under " + cmp.Or(r.Line.Origin, "an origin that is not known") + "]"
		}
	}
	return out.PrintResult(deletionJSON{r.Segment, r.Line},
		"%s:%d  %s  %s\n", r.Segment, r.Line.Position, r.Line.Time.Format(time.RFC3339), terminal.Safe(text))
}

// doubt is nil if the lines that were shown are the whole answer.
func (q *deletionQuery) doubt() error {
	var doubts []string
	if q.unreadable > 0 {
		doubts = append(doubts, present.Counted(q.unreadable, "line")+" could not be read, and may record more")
	}
	if q.undecided > 0 {
		doubts = append(doubts, "the origin of "+present.Counted(q.undecided, "line")+" is not known; compare the time with that of the restore")
	}
	doubts = append(doubts, q.overview.Gaps...)
	if len(doubts) == 0 {
		return nil
	}
	return errors.New("this answer is NOT COMPLETE:\n  " + strings.Join(doubts, "\n  "))
}

func summarizeDeletions(out *terminal.Terminal, q *deletionQuery) {
	summary := present.Counted(q.removals, "line") + " of removals"
	if q.fact != 0 {
		summary = fmt.Sprintf("%s about fact %d", present.Counted(q.removals, "matching line"), q.fact)
	}
	if q.origin != "" {
		summary += " of " + terminal.Safe(q.origin)
	}
	if q.doubt() != nil {
		summary += " in what could be read"
	}
	if q.fact != 0 && q.removals > 0 && !q.whole {
		summary += ". It was PARTLY removed: no line says that the rest of it went"
	}
	if !q.oldest.IsZero() {
		summary += fmt.Sprintf(". Removals before %s are not in this ledger", q.oldest.Format(time.RFC3339))
	}
	if out.JSON {
		out.Noticef("%s.", summary)
	} else {
		out.Printf("%s.\n", summary)
	}
	for _, origin := range slices.Sorted(maps.Keys(q.others)) {
		where := "in an earlier ledger"
		if origin != "" {
			where = "in another history; see --origin " + terminal.Safe(origin)
		}
		out.Noticef("Left out: %s about another fact, which had seq %d %s", present.Counted(q.others[origin], "line"), q.fact, where)
	}
	if q.overview.Current == "" && q.fact != 0 {
		out.Noticef("No line names an origin. If the ledger was ever restored, seq %d may have stood for more than one fact.", q.fact)
	}
}

func describeHistory(h deletionledger.History) string {
	switch len(h) {
	case 0:
		return ""
	case 1:
		return "; origin " + h.Origin()
	}
	return fmt.Sprintf("; origin %s, restored at entry %d", h.Origin(), h[len(h)-1].First)
}

func describeLine(line deletionledger.Line) string {
	switch line.Event {
	case deletionledger.Removed:
		source := strings.TrimSpace(line.Source + " " + line.Issuer)
		return fmt.Sprintf("%s %s, decided by %s (%s)", line.Removal, line.Statement, line.DecidedBy, source)
	case deletionledger.Segment:
		return fmt.Sprintf("tenant %s, retention %s: %s", line.Tenant, line.Retention, line.Statement) + describeHistory(line.Eras)
	case deletionledger.Origin:
		return line.Statement + describeHistory(line.Eras)
	case deletionledger.Members:
		return line.Statement + ": " + strings.Join(line.Members, ", ")
	case deletionledger.Expired:
		return line.Dropped + ": " + line.Statement
	default:
		return line.Statement
	}
}
