package readcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
)

type logFlags struct {
	query            client.Query
	filter           cmdline.FilterFlags
	from             uint64
	validAt, knownAt cmdline.TimeFlag
	follow           bool
}

func LogCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	f := new(logFlags)
	cmd := &cobra.Command{
		Use:   "log",
		Short: "List facts, or follow them as they come",
		Long: `Lists every fact that matches all the filters given, oldest first. An erased fact keeps
its place. With --valid-at or --known-at, a fact that had been superseded gives way to its
correction. A plain date is its first instant in UTC.

A period holds its first instant and not its last, and either end may be left out. With
--valid-from or --valid-to a fact matches if it holds at any instant of the period, even
if it has been superseded.

With --json --payloads, "payload" is the exact text. Bytes that are not UTF-8, or more
than 1 MiB, come as "payload_base64" instead. A partly erased fact has "erased" and
"partly_erased" set, and "remainder" in place of "payload", with null for each erased value.

--subject matches a name however its spaces and accents are encoded. Names that differ only
in letter case may be other people: they are left out, and named on standard error.

An auditor gets the entries without people's names, and cannot give --payloads, --subject or --follow.

A restore uses the seqs of lost entries again. To resume, give --from the seq after the last
line, and --origin that line's "origin". If a restore has lost that position, the command
exits 1 and says where to go on.`,
		Example: `  lacuna log --stream loan-17 --payloads
  lacuna log --reverse --limit 10
  lacuna log --stream rate-eur --valid-at 2026-03-01 --known-at 2026-03-05T12:00:00Z
  lacuna log --type loan.paid --type loan.closed --recorded-from 2026-03-01 --recorded-to 2026-04-01
  lacuna log --payloads --json | jq '.payload // empty | fromjson'
  lacuna log --subject "Ada Byron" --follow     # also reports erasures`,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.filter.Register(cmd)
	flags.Uint64Var(&f.from, "from", 0, "start at `SEQ`")
	cmdline.RegisterSeqOrigin(cmd, &f.query.Origin)
	flags.BoolVar(&f.query.Reverse, "reverse", false, "newest first")
	flags.Uint64Var(&f.query.Limit, "limit", 0, "stop after `N` entries; 0 is no limit")
	flags.Var(&f.validAt, "valid-at", "only facts that hold at this time")
	flags.Var(&f.knownAt, "known-at", "answer as the ledger stood at this time")
	flags.BoolVar(&f.query.Payloads, "payloads", false, "include the payloads")
	flags.BoolVarP(&f.follow, "follow", "f", false, "go on with new facts, and with erasures of those that match")
	for _, past := range []string{"reverse", "valid-at", "known-at"} {
		cmd.MarkFlagsMutuallyExclusive("follow", past)
	}
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		filter, err := f.filter.Filter()
		if err != nil {
			return err
		}
		f.query.Filter = filter
		f.query.ValidAt = f.validAt.Stamp
		f.query.KnownAt = f.knownAt.Stamp
		if cmd.Flags().Changed("from") {
			f.query.From = &f.from
		}
		if _, err := conn.Connect(ctx); err != nil {
			return err
		}
		if err := offerSpellings(ctx, out, conn, filter.GetSubject()); err != nil {
			return err
		}
		advice := "drop what you have from seq %d on, and go on with --from %[1]d --origin %s"
		if f.query.GetReverse() || f.query.GetFilter().GetDerivedFrom() != 0 {
			advice = "drop what you have from seq %d on, and start again with --origin %s"
		}
		if f.follow {
			return connect.ExplainRestore(follow(ctx, out, conn, &f.query), advice)
		}
		return connect.ExplainRestore(listEntries(ctx, out, conn, &f.query), advice)
	})
}

func offerSpellings(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, subject string) error {
	if subject == "" {
		return nil
	}
	others, err := conn.Client.OtherSpellings(ctx, subject)
	for _, name := range others {
		out.Noticef(`Not listed: the facts about "%s", a name that differs only in letter case.`, terminal.Safe(name))
	}
	if errors.Is(err, client.ErrDamaged) {
		return nil // the listing ends with the same error, after what it can show
	}
	return err
}

func listEntries(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, query *client.Query) error {
	outlines, err := seesOutlines(ctx, conn)
	if err != nil {
		return err
	}
	read := conn.Client.Read
	// An auditor who asks for payloads is told which role that needs.
	if outlines && !query.GetPayloads() {
		read = conn.Client.ReadOutlines
	}
	damaged := 0
	for e, err := range read(ctx, query) {
		e, err := orDamaged(e, err)
		if err != nil {
			return errors.Join(damageError(damaged), err)
		}
		if err := printWholeEntry(ctx, out, conn, e); err != nil {
			return err
		}
		if present.IsDamaged(e) {
			damaged++
		}
	}
	return damageError(damaged)
}

// follow takes an interrupt for its usual end. A damaged entry may be an erasure,
// so a follower that meets one goes no further than the end of the ledger.
func follow(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, query *client.Query) error {
	var count uint64
	var damaged int
	var live, missed bool
	subscription := &client.Subscription{
		Filter: query.GetFilter(), From: query.GetFrom(), Origin: query.GetOrigin(), Payloads: query.GetPayloads(),
	}
	for event, err := range conn.Client.Subscribe(ctx, subscription) {
		e, err := orDamaged(event.Entry, err)
		if e != nil {
			err = printWholeEntry(ctx, out, conn, e)
			count++
		}
		if present.IsDamaged(e) {
			damaged++
		}
		live = live || event.CaughtUp
		missed = missed || e.GetDamaged()
		if err == nil && live {
			err = out.Stdout.Flush()
		}
		switch {
		case ctx.Err() != nil:
			return damageError(damaged)
		case err != nil || count > 0 && count == query.GetLimit():
			return errors.Join(damageError(damaged), err)
		case live && missed:
			return fmt.Errorf("%w; to go on regardless, give --from %d --origin %s", damageError(damaged), event.Next, event.Origin)
		}
	}
	return nil
}

// orDamaged turns the error of a damaged entry into that entry, to be printed in its place.
func orDamaged(e *client.Entry, err error) (*client.Entry, error) {
	if damage, ok := errors.AsType[*client.DamagedEntryError](err); ok {
		return damage.Entry, nil
	}
	return e, err
}

// damageError is nil if no entry was damaged.
func damageError(damaged int) error {
	if damaged == 0 {
		return nil
	}
	return fmt.Errorf("damage that no erasure explains is in %d of these entries; `lacuna verify --deep` shows the extent", damaged)
}

// printWholeEntry is [present.PrintEntry], but in JSON it streams a payload that was too large to come with the entry.
func printWholeEntry(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, e *client.Entry) error {
	if !out.JSON || !present.LeftOut(e.GetPayload()) {
		return present.PrintEntry(out, e)
	}
	return present.WriteWithContent(ctx, conn.Client, out.Stdout, e, present.NewEntryJSON(e))
}
