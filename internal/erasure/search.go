package erasure

import (
	"cmp"
	"context"

	"github.com/lacuna-ledger/lacuna/internal/mentions"
	"github.com/lacuna-ledger/lacuna/internal/search"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// maxSearches is how often a search goes on over what was appended while it ran.
const maxSearches = 4

// search opens the facts that a plan cannot find by the index. It comes before the plan
// fixes its basis, since the order must review all that was appended after that.
func (x *Eraser) search(ctx context.Context, r *request) error {
	switch r.target {
	case entryv1.Target_TARGET_CONTAINING:
		return x.searchText(ctx, r)
	case entryv1.Target_TARGET_SUBJECT, entryv1.Target_TARGET_REST:
		return x.surveyPerson(ctx, r)
	default:
		return nil
	}
}

// searchText brings what a request by text has found up to the ledger's end.
func (x *Eraser) searchText(ctx context.Context, r *request) error {
	done, err := x.admitSearch(ctx, r, x.state.Size()-r.found.Next)
	if err != nil {
		return err
	}
	defer done()
	for searches := 0; searches < maxSearches && r.found.Next < x.state.Size(); searches++ {
		for s, err := range search.Facts(ctx, x.state, r.sought.Text, r.found.Next, x.state.Size()) {
			if err != nil {
				return err
			}
			r.found.Add(s)
		}
	}
	return nil
}

// surveyPerson looks, once for a request, for what tells of the person outside her own facts and parts.
func (x *Eraser) surveyPerson(ctx context.Context, r *request) error {
	if r.survey != nil {
		return nil
	}
	p := x.newPlan(r, x.state.Past(), true)
	if err := cmp.Or(p.identify(ctx), p.past.Err()); err != nil {
		return err
	}
	if len(r.subjects)+len(p.person) == 0 {
		return nil
	}
	done, err := x.admitSearch(ctx, r, x.state.Size())
	if err != nil {
		return err
	}
	defer done()
	r.survey, err = mentions.SurveyOf(ctx, x.state, mentions.Person{Given: r.subjects, Names: p.person, Spellings: numbersOf(p.spellings)})
	if err != nil {
		return err
	}
	return r.checkText(func(text []byte) bool { return r.survey.Values.In(string(text)) }, "a value of the subject's personal fields")
}
