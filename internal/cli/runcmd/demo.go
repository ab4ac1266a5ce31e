package runcmd

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
)

//go:embed demo_screen.html
var demoScreen string

var demoFiles = map[string]string{
	"request.json":   `{"applicant": "Ada Byron", "amount": 12000, "income": 41000}` + "\n",
	"guarantee.json": `{"amount": 12000, "guarantor": {"name": "Cy Dunn", "phone": "555-0142"}}` + "\n",
	"case.json":      `{"amount": 12000, "score": 712}` + "\n",
	"screen.html":    demoScreen,
	"decision.json":  `{"approved": true, "rate": 4.50}` + "\n",
}

// A Runner runs a command line, and returns its exit status.
type Runner func(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int

func DemoCommand(out *terminal.Terminal, run Runner) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Take a short tour",
		Long: "Starts a daemon in a temporary folder, and runs real commands against it: append,\n" +
			"verify, prove, erase a field, erase whole facts, and verify again.\n" +
			"It touches no other ledger, and leaves nothing behind.",
		Example: `  lacuna demo
  lacuna demo --console    # also stops, to let you look at the ledger in a browser`,
	}
	var console bool
	cmd.Flags().BoolVar(&console, "console", false, "print a link to the web console halfway, and wait for Enter")
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) (err error) {
		dir, err := os.MkdirTemp("", "lacuna-demo-")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		if err := os.Chdir(dir); err != nil {
			return err
		}
		for name, content := range demoFiles {
			if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
				return err
			}
		}
		settings := config.Default()
		settings.Listen = "127.0.0.1:0"
		settings.HTTP = "127.0.0.1:0"
		daemon, err := server.Start(server.Options{Data: connect.DefaultData, Config: settings, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, daemon.Close()) }()

		t := &tour{out: out, runner: run, globals: cmd.Root().PersistentFlags(), console: console}
		t.take(ctx)
		return t.err
	})
}

// A tour narrates commands and runs them. After one goes wrong it does nothing more.
type tour struct {
	out     *terminal.Terminal
	runner  Runner
	globals *pflag.FlagSet
	console bool
	err     error
}

func (t *tour) take(ctx context.Context) {
	t.say("Ada asks for a loan. The chain gets a salted claim; her name and the content are sealed beside it.")
	t.show(ctx, 0, "append", "--stream", "loan-17", "--type", "loan.requested", "--subject", "Ada Byron", "request.json")

	t.say("An officer approves. The fact also binds the screen that they saw, the data behind it and the code that drew it.")
	t.save(ctx, "receipt.json", "append", "--stream", "loan-17", "--type", "loan.approved", "--expect", "1", "--subject", "Ada Byron",
		"--actor", "officer-4", "--view", "screen.html", "--projection", "case.json", "--engine-commit", "9f2c1ab", "--json", "decision.json")
	t.show(ctx, 0, "cat", "2", "--projection")

	t.say("Cy guarantees the loan. The fact says which of its values are his.")
	t.save(ctx, "guarantee.receipt", "append", "--stream", "loan-17", "--type", "loan.guaranteed", "--subject", "Ada Byron",
		"--personal", "Cy Dunn=/guarantor", "guarantee.json")
	t.show(ctx, 0, "log", "--payloads")

	t.say("An auditor recomputes the chain, and takes away a proof of the approval.")
	t.show(ctx, 0, "verify", "--deep")
	t.save(ctx, "approval.proof", "prove", "2")

	t.say("Cy asks to be forgotten. His field and his name go, and the amount of Ada's loan stays.")
	t.show(ctx, 0, "erase", "--subject", "Cy Dunn", "--reason", "He asked for it", "--policy", "gdpr-17", "--yes")
	t.show(ctx, 0, "cat", "3", "--remainder")

	if t.console && t.err == nil {
		t.say("Open this link to see the ledger as a privacy officer does. Fact 2 has the screen, and fact 3 the gap that Cy left.")
		t.show(ctx, 0, "console")
		t.out.Pause(ctx, "Press Enter to go on. ")
	}

	t.say("Later, Ada asks too. The secrets of her facts and of her name are destroyed.")
	t.show(ctx, 0, "erase", "--subject", "Ada Byron", "--reason", "She asked for it", "--policy", "gdpr-17", "--yes")

	t.say("Her facts keep their places, with a marker for the content.")
	t.show(ctx, 0, "log", "--payloads")
	t.show(ctx, cmdline.ExitFailure, "cat", "2", "--view")

	t.say("The chain still verifies.")
	t.show(ctx, 0, "verify", "--deep")

	t.say("So does the old proof, offline. Whoever kept the screen and the receipt can still show that this is what was erased.")
	t.show(ctx, 0, "check", "approval.proof", "--key", t.key(ctx), "--receipt", "receipt.json", "--view", "screen.html")

	t.say("That is Lacuna. `lacuna serve` starts a ledger of your own.")
}

func (t *tour) say(text string) {
	if t.err == nil {
		t.out.Printf("\n# %s\n", text)
	}
}

// show runs a command that must end with a status.
func (t *tour) show(ctx context.Context, status int, args ...string) {
	t.echo(args, "")
	t.run(ctx, t.out.Stdout, status, args...)
	t.out.Flush()
}

func (t *tour) save(ctx context.Context, file string, args ...string) {
	var output bytes.Buffer
	t.echo(args, " > "+file)
	t.run(ctx, &output, 0, args...)
	if t.err == nil {
		t.err = os.WriteFile(file, output.Bytes(), 0o600)
	}
}

func (t *tour) key(ctx context.Context) string {
	var output bytes.Buffer
	t.run(ctx, &output, 0, "status", "--json")
	return gjson.GetBytes(output.Bytes(), "key").String()
}

func (t *tour) echo(args []string, redirect string) {
	if t.err != nil {
		return
	}
	line := "\n$ lacuna"
	width := 0
	for _, arg := range args {
		if strings.Contains(arg, " ") {
			arg = strconv.Quote(arg)
		}
		width += len(arg) + 1
		if width > 80 && strings.HasPrefix(arg, "--") {
			line += " \\\n   "
			width = len(arg)
		}
		line += " " + arg
	}
	t.out.Printf("%s%s\n", line, redirect)
}

func (t *tour) run(ctx context.Context, stdout io.Writer, status int, args ...string) {
	if t.err != nil {
		return
	}
	// The tour erases, so no LACUNA_* variable may point it at a real ledger. A flag wins over its variable.
	t.globals.VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(args, "--"+f.Name) {
			args = append(args, "--"+f.Name+"="+f.DefValue)
		}
	})
	if got := t.runner(ctx, args, strings.NewReader(""), stdout, t.out.Stdout); got != status {
		t.err = fmt.Errorf("`lacuna %s` exited with %d, where the tour expects %d", args[0], got, status)
	}
}
