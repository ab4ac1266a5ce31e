package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/client"
)

type logFlags struct {
	query            client.Query
	from             uint64
	validAt, knownAt timeFlag
	follow           bool
}

func (a *app) logCommand() *cobra.Command {
	f := &logFlags{query: client.Query{Filter: new(client.Filter)}}
	cmd := &cobra.Command{
		Use:   "log",
		Short: "List facts, or follow them as they come",
		Long: `Lists every fact that matches all the filters given, oldest first. An erased fact keeps
its place. With --valid-at or --known-at, a fact that had been superseded gives way to its
correction. A plain date is its first instant in UTC.

With --json --payloads, "payload" is the exact text. Bytes that are not UTF-8, or more
than 1 MiB, come as "payload_base64" instead.`,
		Example: `  lacuna log --stream loan-17 --payloads
  lacuna log --reverse --limit 10
  lacuna log --stream rate-eur --valid-at 2026-03-01 --known-at 2026-03-05T12:00:00Z
  lacuna log --payloads --json | jq '.payload // empty | fromjson'
  lacuna log --subject "Ada Byron" --follow     # also reports erasures`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseBlank(cmd, "stream", "subject", "type", "derived-from"); err != nil {
				return err
			}
			if f.query.ValidAt, f.query.KnownAt = f.validAt.stamp, f.knownAt.stamp; cmd.Flags().Changed("from") {
				f.query.From = &f.from
			}
			if _, err := a.connect(cmd.Context()); err != nil {
				return err
			} else if f.follow {
				return a.follow(cmd.Context(), &f.query)
			}
			return a.log(cmd.Context(), &f.query)
		},
	}
	f.register(cmd)
	return cmd
}

func (f *logFlags) register(cmd *cobra.Command) {
	flags, filter := cmd.Flags(), f.query.GetFilter()
	flags.SortFlags = false
	flags.StringVar(&filter.Stream, "stream", "", "only the stream `S`")
	flags.StringVar(&filter.Subject, "subject", "", "only facts about `NAME`")
	flags.StringVar(&filter.Type, "type", "", "only the type `T`")
	flags.Uint64Var(&filter.DerivedFrom, "derived-from", 0, "only facts that derive from, or supersede, the one at `SEQ`")
	flags.Uint64Var(&f.from, "from", 0, "start at `SEQ`")
	flags.BoolVar(&f.query.Reverse, "reverse", false, "newest first")
	flags.Uint64Var(&f.query.Limit, "limit", 0, "stop after `N` entries; 0 is no limit")
	flags.Var(&f.validAt, "valid-at", "only facts that hold at this time")
	flags.Var(&f.knownAt, "known-at", "answer as the ledger stood at this time")
	flags.BoolVar(&f.query.Payloads, "payloads", false, "include the payloads")
	flags.BoolVarP(&f.follow, "follow", "f", false, "go on with new facts, and with erasures of those that match")
	flags.BoolVar(&filter.All, "all", false, "include the entries that are not facts")
	for _, past := range []string{"reverse", "valid-at", "known-at"} {
		cmd.MarkFlagsMutuallyExclusive("follow", past)
	}
}

func (a *app) log(ctx context.Context, query *client.Query) error {
	damaged := 0
	for e, err := range a.client.Read(ctx, query) {
		if err != nil {
			return err
		}
		if err := a.printWholeEntry(ctx, e); err != nil {
			return err
		}
		if isDamaged(e) {
			damaged++
		}
	}
	if damaged > 0 {
		return fmt.Errorf("%d of these facts are damaged, and no erasure explains it; `lacuna verify --deep` shows the extent", damaged)
	}
	return nil
}

// follow ends without an error when it is interrupted, which is its usual end.
func (a *app) follow(ctx context.Context, query *client.Query) error {
	count, live := uint64(0), false
	for event, err := range a.client.Subscribe(ctx, &client.Subscription{Filter: query.GetFilter(), From: query.GetFrom(), Payloads: query.GetPayloads()}) {
		if err == nil && event.Entry != nil {
			err, count = a.printWholeEntry(ctx, event.Entry), count+1
		}
		if live = live || event.CaughtUp; err == nil && live {
			err = a.stdout.Flush()
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil || count > 0 && count == query.GetLimit() {
			return err
		}
	}
	return nil
}

// printWholeEntry is printEntry, but in JSON it streams a payload that was too large to come with the entry.
func (a *app) printWholeEntry(ctx context.Context, e *client.Entry) error {
	if !a.json || !leftOut(e.GetPayload()) {
		return a.printEntry(e)
	}
	line, err := marshalJSON(newEntryJSON(e))
	if err != nil {
		return err
	}
	return a.writeWithContent(ctx, a.stdout, e.GetSeq(), line, keyedContent{"payload_base64", e.GetPayload()})
}
