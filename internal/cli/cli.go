// Package cli is the lacuna command. Each command has a file, and a line in commands.go.
package cli

import (
	"bufio"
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

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

const defaultData = "./lacuna-data"

// An app is one run of the command: its streams, its global flags and its connection.
type app struct {
	stdin io.Reader
	// stdout is buffered, and flushed when the command ends or writes a notice.
	// It keeps its first error, which fails the command then.
	stdout *bufio.Writer
	stderr io.Writer
	// terminal says that stdout is one.
	terminal bool

	data, tenant string
	json         bool
	remote

	client *client.Client
}

// Main runs the process's command line, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	return run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr, terminal: isTerminal(stdout)}
	root, began := a.root(), false
	prepare(root, &began)
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !began {
		err = usageError{err}
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if a.client != nil {
		_ = a.client.Close() // every call has had its answer
	}
	return a.exit(cmd, cmp.Or(err, a.stdout.Flush()))
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "lacuna",
		Short: "A ledger that can forget",
		Long: "Lacuna records facts in a chain that proves what happened, and can destroy the\n" +
			"content of any fact while every proof stays valid.",
		Example: `  lacuna demo                  # a short tour
  lacuna serve &               # keeps its data in ./lacuna-data
  echo '{"amount": 120}' | lacuna append --stream loan-17 --type loan.requested
  lacuna log --payloads`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return fromEnvironment(cmd.Root().PersistentFlags()) },
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.data, "data", defaultData, "the daemon's data folder `DIR`")
	flags.StringVar(&a.tenant, "tenant", datadir.DefaultTenant, "the tenant's `NAME`")
	flags.BoolVar(&a.json, "json", false, "print one JSON object a line")
	a.registerRemote(flags)
	flags.VisitAll(func(f *pflag.Flag) { f.Usage += " [$" + variable(f) + "]" })

	for _, group := range a.commands() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	refuseSecondValues(root)
	return root
}

func init() { cobra.EnableCommandSorting = false }

func variable(f *pflag.Flag) string {
	return "LACUNA_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if value := os.Getenv(variable(f)); value != "" && !f.Changed && f.Value.Set(value) != nil {
			err = fmt.Errorf("%s is not a %s", variable(f), f.Value.Type())
		}
	})
	return err
}

// prepare notes when a command's own code begins, since whatever cobra refuses
// before that is wrong usage. It also makes a group such as `blob` refuse an
// unknown subcommand, where cobra would print help and succeed.
func prepare(cmd *cobra.Command, began *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*began = true
			return run(cmd, args)
		}
	} else if cmd.HasParent() && cmd.HasSubCommands() {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			return usagef("%s needs one of: %s", cmd.Name(), strings.Join(names, ", "))
		}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, began)
	}
}
