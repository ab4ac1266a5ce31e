package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

func (a *app) importCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import FILE…",
		Short: "Append a fact for each row of JSON Lines, JSON array or CSV files",
		Long: `Appends a fact for each row, in order, after checking every file to its end. FILE may be -.

A FIELD is a CSV column or a dotted path into a JSON row. a|b takes the first that has a
value, and Patient/{id} is a template. Streams, types, ids and labels can never be erased.

Running an import again adds nothing twice. Without --id-from or --source, a row is known by
its number and by its file's name and modification time, so a file that is saved again is new.
A pipe is known by its rows; to add the very same rows again, give a new --source.`,
		Example: `  lacuna import orders.jsonl --stream-from 'order/{id}' --type-from event --subject-from customer.email
  lacuna import visits.csv --stream-from case --type visit --time-from date --time-format dmy --dry-run
  zcat may.jsonl.gz | lacuna import - --source may --stream audit --type login`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := refuseBlank(cmd, "id-from", "source", "actor-from", "time-from", "receipts"); err != nil {
				return err
			}
			return a.runImport(cmd.Context(), paths, f)
		},
	}
	f.register(cmd.Flags())
	return cmd
}

func (f *importFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.Stream, "stream", "", "the stream `S` of every fact")
	flags.StringVar(&f.StreamFrom, "stream-from", "", "the `FIELD` with each fact's stream")
	flags.StringVar(&f.Type, "type", "", "the type `T` of every fact")
	flags.StringVar(&f.TypeFrom, "type-from", "", "the `FIELD` with each fact's type")
	flags.StringVar(&f.IDFrom, "id-from", "", "the `FIELD` with an id that is unique in the ledger")
	flags.StringVar(&f.Source, "source", "", "a `NAME` to know a pipe or a growing file by, in place of its name and time")
	flags.BoolVar(&f.SkipErased, "skip-erased", false, "take an input for one that was imported before, even if all of that has been erased")
	flags.StringArrayVar(&f.SubjectFrom, "subject-from", nil, "a `FIELD` with who the fact is about; repeatable")
	flags.StringVar(&f.ActorFrom, "actor-from", "", "the `FIELD` with who acted")
	flags.StringArrayVar(&f.LabelFrom, "label-from", nil, "a permanent label, as `KEY=FIELD`; repeatable")
	flags.StringVar(&f.TimeFrom, "time-from", "", "the `FIELD` with the time from which the fact is valid")
	flags.StringVar(&f.TimeFormat, "time-format", "", "`F` is dmy, mdy, unix, unix-ms, excel, or a pattern such as '%d/%m/%y %H:%M'")
	flags.StringVar(&f.Timezone, "timezone", "", "the zone `Z` of times that have none: UTC, Europe/Amsterdam, +01:00")
	flags.StringVar(&f.DST, "dst", "", "`WHICH` reading, earlier or later, of a local time that the clocks skipped or repeated")
	flags.StringArrayVar(&f.Optional, "optional", nil, "a subject, actor, label or time `FIELD` that rows may lack; repeatable")
	flags.StringVar(&f.Format, "format", "", "`KIND` is json or csv, if the extension or first character misleads")
	flags.StringVar(&f.Separator, "separator", "", "the character `C` between CSV values, or tab, if it is not recognised")
	flags.IntVar(&f.HeaderLine, "header-line", 0, "the line `N` with the CSV column names, if it is not recognised")
	flags.StringVar(&f.receipts, "receipts", "", "add a receipt for each row to `FILE`, as JSON Lines")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check the files and append nothing; needs no daemon")
}

func (a *app) runImport(ctx context.Context, paths []string, f importFlags) error {
	f.Stdin = a.stdin
	plan, err := importer.NewPlan(paths, f.Options)
	if errors.As(err, new(importer.UsageError)) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	defer plan.Close()
	if plan.Reads(f.receipts) {
		return usagef("--receipts names a file that is being imported")
	}
	// What can fail at once does so before a long check, and before a pipe is used up.
	var target importTarget
	if !f.dryRun {
		if err := target.open(ctx, a, f.receipts); err != nil {
			return err
		}
	}
	if err := a.checkImport(ctx, plan); err != nil {
		return errors.Join(fmt.Errorf("nothing was imported: %w", err), target.close())
	}
	if f.dryRun {
		return a.printDryRun(plan)
	}
	bar := a.progress("importing", plan.Bytes, true)
	result, err := plan.Append(ctx, &target, func(n int64) { _ = bar.Add64(n) })
	_ = bar.Close()
	a.noticeUploadsLeft(err)
	if err != nil && result != (importer.Result{}) {
		a.noticef("The import stopped part of the way. Rows that it appended are skipped when it is run again.")
	}
	return cmp.Or(errors.Join(err, target.close()), a.printImport(plan, result))
}

func (a *app) checkImport(ctx context.Context, plan *importer.Plan) error {
	bar := a.progress("checking", plan.Bytes, true)
	err := plan.Check(ctx, func(n int64) { _ = bar.Add64(n) })
	_ = bar.Close()
	for _, notice := range plan.Notices {
		a.noticef("%s", safe(notice))
	}
	return err
}

func (a *app) printImport(plan *importer.Plan, r importer.Result) error {
	if a.json {
		return a.printJSON(importJSON{Imported: r.Imported, Skipped: r.Skipped, Rows: plan.Rows, Erased: r.Erased})
	}
	a.printf("Rows: %d. Imported: %d. Skipped as already in the ledger: %d.\n", plan.Rows, r.Imported, r.Skipped)
	if r.Erased > 0 {
		a.printf("Of those, erased and so known only by their ids: %d.\n", r.Erased)
	}
	return nil
}

func (a *app) printDryRun(plan *importer.Plan) error {
	if a.json {
		return a.printJSON(importJSON{Rows: plan.Rows, DryRun: true})
	}
	a.printf("Rows that pass the check: %d. Nothing was imported.\n", plan.Rows)
	if first := plan.First; first != nil {
		var rows fields
		rows.add("  stream", first.GetStream())
		rows.add("  type", first.GetType())
		rows.add("  id", first.GetId())
		rows.add("  valid from", formatTime(first.GetValidFrom()))
		for _, key := range slices.Sorted(maps.Keys(first.GetLabels())) {
			rows.add("  label", key+"="+first.GetLabels()[key])
		}
		a.printf("The first fact would keep this for ever:\n")
		a.printTable(rows)
	}
	return nil
}
