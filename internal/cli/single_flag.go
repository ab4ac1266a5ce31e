package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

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

// refuseSecondValues makes a singleFlag of every flag that does not collect its
// values, in a command and in those below it.
func refuseSecondValues(cmd *cobra.Command) {
	guard := func(f *pflag.Flag) {
		switch f.Value.(type) {
		case pflag.SliceValue, *seqsFlag, *rolesFlag, *witnessesFlag, *singleFlag:
		default:
			f.Value = &singleFlag{Value: f.Value}
		}
	}
	cmd.Flags().VisitAll(guard)
	cmd.PersistentFlags().VisitAll(guard)
	for _, sub := range cmd.Commands() {
		refuseSecondValues(sub)
	}
}
