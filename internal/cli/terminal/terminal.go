// Package terminal is the input and output of a command: text, tables, JSON, questions
// and progress bars. It keeps users' text from steering a terminal.
package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// Terminal is the standard streams of one run of a command, which need not be a real terminal.
type Terminal struct {
	Stdin io.Reader
	// Stdout is buffered, and flushed when the command ends or writes a notice.
	// It keeps its first error, which fails the command then.
	Stdout *bufio.Writer
	Stderr io.Writer
	// JSON says that results are for programs.
	JSON bool
	// onScreen says that stdout is a real terminal.
	onScreen bool
}

// New takes the streams of a run.
func New(stdin io.Reader, stdout, stderr io.Writer) *Terminal {
	return &Terminal{Stdin: stdin, Stdout: bufio.NewWriterSize(stdout, 64<<10), Stderr: stderr, onScreen: isTerminal(stdout)}
}

// PrintResult prints a command's outcome: value as JSON, or for people the formatted text.
func (t *Terminal) PrintResult(value any, format string, args ...any) error {
	if t.JSON {
		return t.PrintJSON(value)
	}
	t.Printf(format, args...)
	return nil
}

// Printf writes a result for people. Users' text goes through [Safe] first.
func (t *Terminal) Printf(format string, args ...any) { _, _ = fmt.Fprintf(t.Stdout, format, args...) }

// Noticef writes a line to stderr, after all that was printed before it.
func (t *Terminal) Noticef(format string, args ...any) {
	t.Flush()
	_, _ = fmt.Fprintf(t.Stderr, format+"\n", args...)
}

// Flush shows what was printed so far. A command calls it before it waits.
func (t *Terminal) Flush() { _ = t.Stdout.Flush() }

func isTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Confirm asks before what cannot be undone, unless --yes was given.
func (t *Terminal) Confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !isTerminal(t.Stdin) {
		return errors.New("nothing was done: this cannot be undone, and there is no terminal to ask on; add --yes to go ahead")
	}
	line := t.ask(ctx, question+" [y/N] ")
	if line == "y" || line == "yes" {
		return nil
	}
	return errors.New("nothing was done")
}
