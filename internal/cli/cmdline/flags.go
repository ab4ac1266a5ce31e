// Package cmdline has what commands share in reading their command line, and the errors that set the exit status.
package cmdline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const neverBlank = "never-blank"

// RefuseBlank makes a command refuse flags that are given their empty value, as by a
// shell variable that is not set. Ignoring one would widen a filter or drop a field.
func RefuseBlank(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.Flags().SetAnnotation(name, neverBlank, nil))
	}
}

// CheckBlanks enforces [RefuseBlank], once the flags are parsed.
func CheckBlanks(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if _, marked := f.Annotations[neverBlank]; !marked {
			return
		}
		list, isList := f.Value.(pflag.SliceValue)
		if isList && slices.Contains(list.GetSlice(), "") {
			err = Usagef("--%s cannot be empty", f.Name)
		} else if !isList && f.Value.String() == f.DefValue {
			err = Usagef("--%s cannot be %s", f.Name, cmp.Or(f.DefValue, "empty"))
		}
	})
	return err
}

// Parent makes a command such as `blob`, which only has subcommands. It
// refuses an unknown one, where cobra would print help and succeed.
func Parent(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	cmd.AddCommand(subcommands...)
	cmd.RunE = func(*cobra.Command, []string) error {
		var names []string
		for _, sub := range subcommands {
			names = append(names, sub.Name())
		}
		return Usagef("%s needs one of: %s", name, strings.Join(names, ", "))
	}
	return cmd
}

// Distinct returns each of a flag's values once, in the order given.
func Distinct(values []string) []string {
	var kept []string
	for _, value := range values {
		if !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}

// OneOrMany fills a request's pair of fields, such as subject and subjects. Several
// values all go in the second, so a daemon that does not know it refuses the call.
func OneOrMany(values []string) (one string, many []string) {
	values = Distinct(values)
	if len(values) == 1 {
		return values[0], nil
	}
	return "", values
}

// RegisterSeqOrigin adds --origin to a command that acts on a remembered seq.
func RegisterSeqOrigin(cmd *cobra.Command, origin *string) {
	cmd.Flags().StringVar(origin, "origin", "", "the origin `O` that SEQ came with; refuse if a restore has lost that entry")
	RefuseBlank(cmd, "origin")
}

// A singleFlag refuses a second value, where pflag would keep only the last.
type singleFlag struct {
	pflag.Value
	given bool
	text  string
}

func (f *singleFlag) Set(text string) error {
	if f.given && text != f.text {
		return fmt.Errorf("it takes one value, and was already given %q", f.text)
	}
	f.given = true
	f.text = text
	return f.Value.Set(text)
}

// RefuseSecondValues makes a singleFlag of every flag that does not collect its
// values, in a command and in those below it.
func RefuseSecondValues(cmd *cobra.Command) {
	guard := func(f *pflag.Flag) {
		switch f.Value.(type) {
		case pflag.SliceValue, *SeqsFlag, *RolesFlag, *WitnessesFlag, *singleFlag:
		default:
			f.Value = &singleFlag{Value: f.Value}
		}
	}
	cmd.Flags().VisitAll(guard)
	cmd.PersistentFlags().VisitAll(guard)
	for _, sub := range cmd.Commands() {
		RefuseSecondValues(sub)
	}
}

// WithNoArgs completes a command that takes no arguments.
func WithNoArgs(cmd *cobra.Command, run func(context.Context) error) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) }
	return cmd
}

// WithOneArg completes a command that takes exactly one argument.
func WithOneArg(cmd *cobra.Command, run func(ctx context.Context, arg string) error) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args[0]) }
	return cmd
}

// Bare makes a command that takes no flags or arguments, from its path, such as "hold list".
func Bare(path, short string, run func(context.Context) error) *cobra.Command {
	words := strings.Fields(path)
	return WithNoArgs(&cobra.Command{Use: words[len(words)-1], Short: short, Example: "  lacuna " + path}, run)
}

// WithSeq completes a command whose one argument is a seq, and gives it --origin.
func WithSeq(cmd *cobra.Command, run func(ctx context.Context, seq uint64, origin string) error) *cobra.Command {
	var origin string
	RegisterSeqOrigin(cmd, &origin)
	return WithOneArg(cmd, func(ctx context.Context, arg string) error {
		seq, err := parseSeq(arg)
		if err != nil {
			return err
		}
		return run(ctx, seq, origin)
	})
}
