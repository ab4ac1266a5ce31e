package forgetcmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func isOpen(q *lacunav1.Question) bool { return q.GetAnswer() == lacunav1.Answer_ANSWER_UNSPECIFIED }

// firstOpen returns nil if a plan has all its answers.
func firstOpen(p *lacunav1.Plan) *lacunav1.Question {
	if i := slices.IndexFunc(p.GetQuestions(), isOpen); i >= 0 {
		return p.GetQuestions()[i]
	}
	return nil
}

// answer asks a question at the terminal, and puts the answer into the request.
func answer(ctx context.Context, out *terminal.Terminal, q *lacunav1.Question, request *lacunav1.ErasureRequest) error {
	out.Noticef("%s", trimEnd(describeQuestion(q)))
	prompt := "Take these facts whole, or leave them as owed?"
	field := &request.Others
	if q.GetName() == lacunav1.QuestionSpellings {
		prompt = "Take these names as hers, or leave them as owed?"
		field = &request.Spellings
	}
	chosen, err := out.Choose(ctx, prompt, "take", "leave")
	if err != nil {
		return err
	}
	return cmdline.AnswerFlag{Answer: field}.Set(chosen)
}

func describeQuestions(p *lacunav1.Plan) (text string) {
	for _, q := range p.GetQuestions() {
		text += describeQuestion(q)
	}
	return text
}

func describeQuestion(q *lacunav1.Question) string {
	what := "also, or only, about someone else, and would go whole"
	if q.GetName() == lacunav1.QuestionSpellings {
		what = "under a name that differs only in letter case"
	}
	lead := map[lacunav1.Answer]string{
		lacunav1.Answer_ANSWER_UNSPECIFIED: fmt.Sprintf("QUESTION (--%s take|leave)", q.GetName()),
		lacunav1.Answer_ANSWER_TAKE:        "Taken, as answered",
		lacunav1.Answer_ANSWER_LEAVE:       "Left, as answered",
	}[q.GetAnswer()]
	heading := fmt.Sprintf("%s: %s %s", lead, present.Counted(q.GetFacts(), "fact"), what)
	if len(q.GetSeqs()) > 0 {
		heading += " (" + present.FirstSeqs(q.GetSeqs())
		if q.GetFacts() > planRows {
			heading += ", …"
		}
		heading += ")"
	}
	return section(heading, uint64(len(q.GetPeople())), q.GetPeople(), describePerson)
}
