package cmdline

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// FilterFlags are the flags that select entries.
type FilterFlags struct {
	filter          lacunav1.Filter
	valid, recorded periodFlags
}

type periodFlags struct {
	from, to TimeFlag
}

// Register adds the flags to a command.
func (f *FilterFlags) Register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.filter.Stream, "stream", "", "only the stream `S`")
	flags.StringVar(&f.filter.Subject, "subject", "", "only facts about `NAME`")
	flags.StringArrayVar(&f.filter.Types, "type", nil, "only the type `T`; repeat it for any of several")
	flags.Uint64Var(&f.filter.DerivedFrom, "derived-from", 0, "only facts that derive from, or supersede, the one at `SEQ`")
	flags.Var(&f.valid.from, "valid-from", "only facts that hold at or after this time")
	flags.Var(&f.valid.to, "valid-to", "only facts that hold before this time")
	flags.Var(&f.recorded.from, "recorded-from", "only entries recorded at or after this time")
	flags.Var(&f.recorded.to, "recorded-to", "only entries recorded before this time")
	flags.BoolVar(&f.filter.All, "all", false, "include the entries that are not facts")
	RefuseBlank(cmd, "stream", "subject", "type", "derived-from")
}

// Filter returns what the flags say, once they are parsed.
func (f *FilterFlags) Filter() (*lacunav1.Filter, error) {
	f.filter.Valid = f.valid.period()
	f.filter.Recorded = f.recorded.period()
	err := f.filter.Check()
	if bad, ok := errors.AsType[*chain.FieldError](err); ok {
		return nil, Usagef("%s %s", flagsOfField(bad.Field), bad.Problem)
	}
	return &f.filter, err
}

func flagsOfField(field string) string {
	switch {
	case strings.HasPrefix(field, "filter.valid"):
		return "the period of --valid-from and --valid-to"
	case strings.HasPrefix(field, "filter.recorded"):
		return "the period of --recorded-from and --recorded-to"
	}
	return "--type"
}

func (p *periodFlags) period() *lacunav1.Period {
	if p.from.Stamp == nil && p.to.Stamp == nil {
		return nil
	}
	return &lacunav1.Period{From: p.from.Stamp, To: p.to.Stamp}
}
