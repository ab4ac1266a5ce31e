package cmdline

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// AnswerFlag is take or leave: the answer to a question such as --spellings.
type AnswerFlag struct{ *lacunav1.Answer }

func (f AnswerFlag) Type() string   { return "take|leave" }
func (f AnswerFlag) String() string { return terminal.EnumName(f.Descriptor(), f.Number()) }

func (f AnswerFlag) Set(text string) error {
	switch text {
	case "take":
		*f.Answer = lacunav1.Answer_ANSWER_TAKE
	case "leave":
		*f.Answer = lacunav1.Answer_ANSWER_LEAVE
	default:
		return errors.New("it is take or leave")
	}
	return nil
}
