package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
)

// Choose asks for one of some answers, which may be cut short. Anything else ends the command.
func (t *Terminal) Choose(ctx context.Context, question string, answers ...string) (string, error) {
	line := t.ask(ctx, fmt.Sprintf("%s [%s] ", question, strings.Join(answers, "/")))
	for _, answer := range answers {
		if line != "" && strings.HasPrefix(answer, line) {
			return answer, nil
		}
	}
	return "", errors.New("nothing was done")
}

// Pause waits for a line, for the end of the input, or for the end of ctx.
func (t *Terminal) Pause(ctx context.Context, prompt string) { t.ask(ctx, prompt) }

// ask returns the line that is typed in small letters, or nothing if the context ends first.
func (t *Terminal) ask(ctx context.Context, prompt string) string {
	t.Flush()
	_, _ = fmt.Fprint(t.Stderr, prompt)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(t.Stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ""
	case line := <-answer:
		return line
	}
}
