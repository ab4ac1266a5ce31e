package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// printf writes a result for people. Users' text goes through [safe] first.
func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.stdout, format, args...) }

// noticef writes a line to stderr, after all that was printed before it.
func (a *app) noticef(format string, args ...any) {
	a.flush()
	_, _ = fmt.Fprintf(a.stderr, format+"\n", args...)
}

// flush shows what was printed so far. A command calls it before it waits.
func (a *app) flush() { _ = a.stdout.Flush() }

// printTable aligns rows in columns, and makes each cell safe.
func (a *app) printTable(rows [][]string) {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = safe(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
}

// steers reports whether a terminal would act on r, or let it reorder the text around it.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// safe escapes whatever in users' text could steer a terminal or forge a line.
func safe(text string) string { return escape(text, steers) }

// safeLines is safe for text of several lines: it keeps line feeds and tabs.
func safeLines(text string) string {
	return escape(text, func(r rune) bool { return r != '\n' && r != '\t' && steers(r) })
}

func escape(text string, unsafe func(rune) bool) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; unsafe(r) || !utf8.ValidString(char) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(char), `"`))
		} else {
			b.WriteString(char)
		}
		text = text[size:]
	}
	return b.String()
}

func isTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// confirm asks before what cannot be undone, unless --yes was given.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !isTerminal(a.stdin) {
		return errors.New("nothing was done: this cannot be undone, and there is no terminal to ask on; add --yes to go ahead")
	}
	a.flush()
	_, _ = fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
	case line := <-answer:
		if line == "y" || line == "yes" {
			return nil
		}
	}
	return errors.New("nothing was done")
}

// progress returns a bar that draws on stderr if that is a terminal, and clears
// itself when closed. A total of -1 is unknown. Its methods' errors can be ignored.
func (a *app) progress(title string, total int64, inBytes bool) *progressbar.ProgressBar {
	w, visible := io.Discard, isTerminal(a.stderr) && total != 0
	if visible {
		w = a.stderr
	}
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w), progressbar.OptionSetVisibility(visible),
		progressbar.OptionSetDescription(safe(title)), progressbar.OptionShowBytes(inBytes),
		progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}
