// Package cli is the lacuna command. Each group of commands that help shows has a package
// below this one, and each command a line in commands.go. They share four packages: terminal
// for input and output, present for wording, cmdline for flags and connect for the daemon.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
)

// Main runs the process's command line, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	return run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	out := terminal.New(stdin, stdout, stderr)
	conn := connect.New(stderr)
	defer conn.Close()
	root := newRoot(out, conn)
	began := false // whatever is refused before a command's own code begins is wrong usage
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Cobra would check the required flags only after this.
		err := cmp.Or(fromEnvironment(root.PersistentFlags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), cmdline.CheckBlanks(cmd))
		began = err == nil
		return err
	}
	root.SetArgs(args)
	root.SetOut(out.Stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !began {
		err = cmdline.Usagef("%w", err)
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	err = cmp.Or(err, out.Stdout.Flush())
	if err == nil {
		return 0
	}
	out.Noticef("lacuna: %s", terminal.SafeLines(conn.Explain(err)))
	if errors.As(err, new(cmdline.UsageError)) {
		out.Noticef("See `%s --help`.", cmd.CommandPath())
		return cmdline.ExitUsage
	}
	if errors.As(err, new(cmdline.FindingsError)) {
		return cmdline.ExitFindings
	}
	return cmdline.ExitFailure
}

func newRoot(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	root := &cobra.Command{
		Use:   "lacuna",
		Short: "A ledger that can forget",
		Long: "Lacuna records facts in a chain that proves what happened, and can destroy the\n" +
			"content of any fact while every proof stays valid.",
		Example: `  lacuna demo                  # a short tour
  lacuna serve &               # keeps its data in ./lacuna-data
  echo '{"amount": 120}' | lacuna append --stream loan-17 --type loan.requested
  lacuna log --payloads`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.BoolVar(&out.JSON, "json", false, "print one JSON object a line")
	conn.RegisterFlags(flags)
	flags.VisitAll(func(f *pflag.Flag) { f.Usage += " [$" + variable(f) + "]" })

	addCommands(root, out, conn)
	cmdline.RefuseSecondValues(root)
	return root
}

func init() { cobra.EnableCommandSorting = false }

func variable(f *pflag.Flag) string {
	return "LACUNA_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		value := os.Getenv(variable(f))
		if value == "" || f.Changed {
			return
		}
		if f.Value.Set(value) != nil {
			err = fmt.Errorf("%s is not a %s", variable(f), f.Value.Type())
		}
	})
	return err
}
