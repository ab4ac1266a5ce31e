package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

func (a *app) deletionLedgerCommand() *cobra.Command {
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
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBlank(cmd, "fact"); err != nil {
				return err
			}
			if err := refuseBlank(cmd, "origin"); err != nil {
				return err
			}
			return a.deletionLedger(args[0], chain.Seq(fact), origin)
		},
	}
	cmd.Flags().Uint64Var(&fact, "fact", 0, "only the lines about the fact at `SEQ`")
	cmd.Flags().StringVar(&origin, "origin", "", "the origin `O` that the seq of --fact came with; by itself, only the lines written under it")
	return cmd
}

type deletionJSON struct {
	Segment string `json:"segment"`
	deletionledger.Line
}

// A deletionQuery selects lines, and counts what it has seen.
type deletionQuery struct {
	survey *deletionledger.Survey
	// fact is 0 for all lines, and origin "" for those of every origin.
	fact   chain.Seq
	origin string

	removals, unreadable, undecided int
	// others counts, by origin, the lines about another fact that had this seq.
	others map[string]int
	oldest time.Time
}

func newDeletionQuery(dir string, fact chain.Seq, origin string) (*deletionQuery, error) {
	survey, err := deletionledger.TakeSurvey(dir, time.Now())
	if err != nil {
		return nil, err
	}
	if known := survey.Origins(); origin != "" && !slices.Contains(known, origin) {
		return nil, fmt.Errorf("no line has the origin %s, so this deletion ledger cannot speak for it; it knows: %s",
			origin, cmp.Or(strings.Join(known, ", "), "none, since only release 0.1 has written to it"))
	}
	if fact != 0 {
		origin = cmp.Or(origin, survey.Current)
	}
	return &deletionQuery{survey: survey, fact: fact, origin: origin, others: map[string]int{}}, nil
}

// place fills in the origin of a line that has none, where that is certain. It reports
// whether the line answers the query; and if that cannot be told, sure is false.
func (q *deletionQuery) place(line *deletionledger.Line) (answers, sure bool) {
	if q.fact != 0 && line.Fact != q.fact {
		return false, true
	}
	relation, writtenUnder := q.survey.Relate(*line, cmp.Or(q.origin, q.survey.Current))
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

func (a *app) deletionLedger(dir string, fact chain.Seq, origin string) error {
	q, err := newDeletionQuery(dir, fact, origin)
	if err != nil {
		return err
	}
	for r, err := range deletionledger.Read(dir) {
		if err != nil {
			return err
		}
		if r.Problem != "" {
			a.noticef("%s, line %d, cannot be read, and is left in place: %s", r.Segment, r.Number, r.Problem)
			q.unreadable++
			continue
		}
		if q.oldest.IsZero() {
			q.oldest = r.Line.Time
		}
		answers, sure := q.place(&r.Line)
		if answers {
			if err := a.printDeletion(q, r); err != nil {
				return err
			}
		} else if !sure {
			q.undecided++
			a.noticef("%s, line %d, of %s, is about %s, but may be from either side of a restore.",
				r.Segment, r.Number, r.Line.Time.Format(time.RFC3339), r.Line.Removal)
		}
	}
	a.summarizeDeletions(q)
	return q.doubt()
}

func (a *app) printDeletion(q *deletionQuery, r deletionledger.Reading) error {
	text := describeLine(r.Line)
	if r.Line.Event == deletionledger.Removed {
		q.removals++
		if len(q.survey.Origins()) > 1 {
			text += " [under " + cmp.Or(r.Line.Origin, "an origin that is not known") + "]"
		}
	}
	if a.json {
		return a.printJSON(deletionJSON{r.Segment, r.Line})
	}
	a.printf("%s:%d  %s  %s\n", r.Segment, r.Line.Position, r.Line.Time.Format(time.RFC3339), safe(text))
	return nil
}

// doubt is nil if the lines that were shown are the whole answer.
func (q *deletionQuery) doubt() error {
	var doubts []string
	if q.unreadable > 0 {
		doubts = append(doubts, counted(q.unreadable, "line")+" could not be read, and may record more")
	}
	if q.undecided > 0 {
		doubts = append(doubts, "the origin of "+counted(q.undecided, "line")+" is not known; compare the time with that of the restore")
	}
	doubts = append(doubts, q.survey.Gaps...)
	if len(doubts) == 0 {
		return nil
	}
	return errors.New("this answer is NOT COMPLETE:\n  " + strings.Join(doubts, "\n  "))
}

func (a *app) summarizeDeletions(q *deletionQuery) {
	summary := counted(q.removals, "line") + " of removals"
	if q.fact != 0 {
		summary = fmt.Sprintf("%s about fact %d", counted(q.removals, "matching line"), q.fact)
	}
	if q.origin != "" {
		summary += " of " + safe(q.origin)
	}
	if q.doubt() != nil {
		summary += " in what could be read"
	}
	if !q.oldest.IsZero() {
		summary += fmt.Sprintf(". Removals before %s are not in this ledger", q.oldest.Format(time.RFC3339))
	}
	if a.json {
		a.noticef("%s.", summary)
	} else {
		a.printf("%s.\n", summary)
	}
	for _, origin := range slices.Sorted(maps.Keys(q.others)) {
		where := "in an earlier ledger"
		if origin != "" {
			where = "in another history; see --origin " + safe(origin)
		}
		a.noticef("Left out: %s about another fact, which had seq %d %s", counted(q.others[origin], "line"), q.fact, where)
	}
	if q.survey.Current == "" && q.fact != 0 {
		a.noticef("No line names an origin. If the ledger was ever restored, seq %d may have stood for more than one fact.", q.fact)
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
		return fmt.Sprintf("%s %s, decided by %s (%s)", line.Removal, line.Statement, line.DecidedBy, strings.TrimSpace(line.Source+" "+line.Issuer))
	case deletionledger.Segment:
		return fmt.Sprintf("tenant %s, retention %s: %s", line.Tenant, line.Retention, line.Statement) + describeHistory(line.Eras)
	case deletionledger.Origin:
		return line.Statement + describeHistory(line.Eras)
	case deletionledger.Expired:
		return line.Dropped + ": " + line.Statement
	default:
		return line.Statement
	}
}
