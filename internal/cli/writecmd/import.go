package writecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/importer"
)

type importFlags struct {
	importer.Options
	receipts string
	dryRun   bool
}

type importJSON struct {
	Imported int64 `json:"imported"`
	Skipped  int64 `json:"skipped"`
	Rows     int64 `json:"rows"`
	Erased   int64 `json:"erased,omitzero"`
	DryRun   bool  `json:"dry_run,omitzero"`
}

func ImportCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import FILE…",
		Short: "Append a fact for each row of JSON or CSV files",
		Long: `Appends a fact for each row, in order, after checking every file to its end. FILE may be -,
and may be compressed with gzip or zstd.

A FIELD is a CSV column or a dotted path into a JSON row. a|b takes the first that has a
value, and Patient/{id} is a template. Types, ids and labels can never be erased.

--personal says that the value of FIELD belongs to the subject in SUBJECT_FIELD. Erasing her
then takes her values, and leaves the rest of the row. A row without the value has no such part.

Running an import again adds nothing twice. Without --id-from or --source, a row is known by
its number and by its file's name and modification time, so a file that is saved again is new.
A pipe is known by its rows; to add the very same rows again, give a new --source.`,
		Example: `  lacuna import orders.jsonl --stream-from 'order/{id}' --type-from event --subject-from customer.email
  lacuna import visits.csv --stream-from case --type visit --time-from date --time-format dmy --dry-run
  lacuna import loans.csv --stream-from loan --type granted --personal 'guarantor=guarantor|phone'
  lacuna import trail/*.json.gz --rows Records --id-from eventID --stream-from eventSource --type-from eventName
  lacuna import logins.csv --source logins --columns who,when --stream audit --type login`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			return runImport(cmd.Context(), out, conn, paths, f)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Mapping.Stream, "stream", "", "the stream `S` of every fact, or of those that --stream-from gives none")
	flags.StringVar(&f.Mapping.StreamFrom, "stream-from", "", "the `FIELD` with each fact's stream")
	flags.StringVar(&f.Mapping.Type, "type", "", "the type `T` of every fact, or of those that --type-from gives none")
	flags.StringVar(&f.Mapping.TypeFrom, "type-from", "", "the `FIELD` with each fact's type")
	flags.StringVar(&f.Mapping.IDFrom, "id-from", "", "the `FIELD` with an id that is unique in the ledger")
	flags.StringVar(&f.Source, "source", "", "a `NAME` to know a pipe or a growing file by, in place of its name and time")
	flags.BoolVar(&f.SkipErased, "skip-erased", false, "take an input for one that was imported before, even if all of that has been erased")
	flags.StringArrayVar(&f.Mapping.SubjectFrom, "subject-from", nil, "a `FIELD` with who the fact is about; repeatable")
	flags.StringArrayVar(&f.Mapping.Personal, "personal", nil, "`SUBJECT_FIELD=FIELD`: this value belongs to that subject; repeatable")
	flags.StringVar(&f.Mapping.ActorFrom, "actor-from", "", "the `FIELD` with who acted")
	flags.StringArrayVar(&f.Mapping.LabelFrom, "label-from", nil, "a permanent label, as `KEY=FIELD`; repeatable")
	flags.StringVar(&f.Mapping.TimeFrom, "time-from", "", "the `FIELD` with the time from which the fact is valid")
	flags.StringVar(&f.Mapping.Times.Format, "time-format", "", "`F` is dmy, mdy, unix, unix-ms, excel, or a pattern such as '%d/%m/%y %H:%M'")
	flags.StringVar(&f.Mapping.Times.Zone, "timezone", "", "the zone `Z` of times that have none: UTC, Europe/Amsterdam, +01:00")
	flags.StringVar(&f.Mapping.Times.DST, "dst", "", "`WHICH` reading, earlier or later, of a local time that the clocks skipped or repeated")
	flags.StringArrayVar(&f.Mapping.Optional, "optional", nil, "a `FIELD` of a subject, actor, label, time or --rows that may be missing; repeatable")
	flags.StringVar(&f.Reading.Format, "format", "", "`KIND` is json or csv, if the extension or first character misleads")
	flags.StringVar(&f.Reading.Rows, "rows", "", "the `FIELD` of a JSON wrapper with the list that holds the rows; . if it is no wrapper")
	flags.StringSliceVar(&f.Reading.Columns, "columns", nil, "the `NAMES` of the columns of CSV that has no header, with commas between")
	flags.StringVar(&f.Reading.Separator, "separator", "", "the character `C` between CSV values, or tab, if it is not recognised")
	flags.IntVar(&f.Reading.HeaderLine, "header-line", 0, "the line `N` with the CSV column names, if it is not recognised")
	flags.StringVar(&f.receipts, "receipts", "", "add a receipt for each row to `FILE`, as JSON Lines")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check the files and append nothing; needs no daemon")
	cmdline.RefuseBlank(cmd, "id-from", "source", "actor-from", "time-from", "rows", "receipts")
	return cmd
}

func runImport(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, paths []string, f importFlags) error {
	f.Stdin = out.Stdin
	plan, err := importer.NewPlan(paths, f.Options)
	if errors.As(err, new(importer.UsageError)) {
		return cmdline.Usagef("%w", err)
	} else if err != nil {
		return err
	}
	defer plan.Close()
	if plan.Reads(f.receipts) {
		return cmdline.Usagef("--receipts names a file that is being imported")
	}
	// What can fail at once does so before a long check, and before a pipe is used up.
	var target ImportTarget
	if !f.dryRun {
		if err := target.open(ctx, conn, f.receipts); err != nil {
			return err
		}
	}
	if err := checkImport(ctx, out, plan); err != nil {
		return errors.Join(fmt.Errorf("nothing was imported: %w", err), target.close())
	}
	if f.dryRun {
		if err := plan.Exposure(); err != nil {
			return fmt.Errorf("nothing was imported: %w", err)
		}
		return printDryRun(out, plan)
	}
	bar := out.ByteProgress("importing", plan.Bytes)
	result, err := plan.Append(ctx, &target, bar.Add)
	bar.Close()
	noticeUploadsLeft(out, err)
	if err != nil && result != (importer.Result{}) {
		out.Noticef("The import stopped part of the way. Rows that it appended are skipped when it is run again.")
	}
	return cmp.Or(errors.Join(err, target.close()), printImport(out, plan, result))
}

func checkImport(ctx context.Context, out *terminal.Terminal, plan *importer.Plan) error {
	bar := out.ByteProgress("checking", plan.Bytes)
	err := plan.Check(ctx, bar.Add)
	bar.Close()
	for _, notice := range plan.Notices {
		out.Noticef("%s", terminal.Safe(notice))
	}
	return err
}

func printImport(out *terminal.Terminal, plan *importer.Plan, r importer.Result) error {
	if out.JSON {
		return out.PrintJSON(importJSON{Imported: r.Imported, Skipped: r.Skipped, Rows: plan.Rows, Erased: r.Erased})
	}
	out.Printf("Rows: %d. Imported: %d. Skipped as already in the ledger: %d.\n", plan.Rows, r.Imported, r.Skipped)
	if r.Erased > 0 {
		out.Printf("Of those, wholly or partly erased and so known only by their ids: %d.\n", r.Erased)
	}
	return nil
}

func printDryRun(out *terminal.Terminal, plan *importer.Plan) error {
	if out.JSON {
		return out.PrintJSON(importJSON{Rows: plan.Rows, DryRun: true})
	}
	out.Printf("Rows that pass the check: %d. Nothing was imported.\n", plan.Rows)
	if first := plan.First; first != nil {
		var rows terminal.Fields
		rows.Add("type", first.GetType())
		rows.Add("id", first.GetId())
		rows.Add("valid from", terminal.FormatTime(first.GetValidFrom()))
		for _, key := range slices.Sorted(maps.Keys(first.GetLabels())) {
			rows.Add("label", key+"="+first.GetLabels()[key])
		}
		out.Printf("The first fact would keep this for ever:\n")
		out.PrintTable(rows.Indented())
		var erasable terminal.Fields
		erasable.Add("stream", first.GetStream())
		for _, field := range first.GetPersonal() {
			erasable.Add("personal field", field.GetPointer())
		}
		out.Printf("Among what can be erased, it would have:\n")
		out.PrintTable(erasable.Indented())
	}
	return nil
}
