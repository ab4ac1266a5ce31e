package session

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/names"
)

// maxTargets is how many searches and plans a session can go back to.
const maxTargets = 32

// Kind says what the texts of a target are.
type Kind string

// The kinds, as forms send them.
const (
	BySubject Kind = "subject"
	ByStream  Kind = "stream"
	ByFacts   Kind = "facts"
	ByText    Kind = "text"
	ByPolicy  Kind = "policy"
	// ByRest is what an erasure owes. Its one seq is that erasure.
	ByRest Kind = "rest"
)

// A Target is what somebody searches for, holds, copies or means to erase. A URL has only its id.
type Target struct {
	ID   string
	Kind Kind
	// Texts has one text, or all the names of a person.
	Texts []string
	// Seqs are the numbers in the text of ByFacts or ByRest, and Origin is the one that they came with.
	Seqs   []uint64
	Origin string
	// Choices has what was chosen or typed for it so far, by the names of the fields.
	Choices map[string]string
	// Gone takes the place of all the rest, once that has been erased.
	Gone *Notice
}

// Text returns the first text.
func (t Target) Text() string {
	if len(t.Texts) == 0 {
		return ""
	}
	return t.Texts[0]
}

// Of returns the texts if the target is of a kind, to fill a request's field of that name.
func (t Target) Of(kind Kind) []string {
	if t.Kind != kind {
		return nil
	}
	return t.Texts
}

// With returns a target with one choice changed. An empty value takes it back.
func (t Target) With(name, value string) Target {
	choices := map[string]string{}
	maps.Copy(choices, t.Choices)
	choices[strings.Clone(name)] = strings.Clone(value)
	t.Choices = choices
	return t
}

// Keep returns the id that stands for a target in URLs.
func (s *Session) Keep(t Target) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.ID = rand.Text()
	s.targets = append(s.targets, t)
	if len(s.targets) > maxTargets {
		s.targets = slices.Delete(s.targets, 0, 1)
	}
	return t.ID
}

// Recall returns a target that is still kept.
func (s *Session) Recall(id string) (Target, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.targets, func(t Target) bool { return t.ID == id })
	if i < 0 {
		return Target{}, false
	}
	return s.targets[i], true
}

// Forget keeps the Back button from showing a name that has just been erased. The target's own page shows the notice from then on.
func (s *Session) Forget(erased Target, notice Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := &Notice{Title: "No longer kept", Text: "This page held all or part of what you have erased since.", Links: notice.Links}
	for i, t := range s.targets {
		if t.ID == erased.ID {
			s.targets[i] = Target{ID: t.ID, Gone: &notice}
		} else if slices.ContainsFunc(t.Texts, func(text string) bool { return erased.has(t.Kind, text) }) {
			s.targets[i] = Target{ID: t.ID, Gone: dropped}
		}
	}
	for _, o := range s.outcomes {
		o.result.Form = nil
	}
}

// has reports whether a text of some kind is one of the target's. Part of a name counts, since a search may be for that.
func (t Target) has(kind Kind, text string) bool {
	isName := func(kind Kind) bool { return kind == BySubject || kind == ByStream || kind == ByText }
	if !isName(kind) || !isName(t.Kind) {
		return kind == t.Kind && text == t.Text()
	}
	return slices.ContainsFunc(t.Texts, func(own string) bool {
		return names.Folded(own) == names.Folded(text) || names.AppendWords(nil, text).In(own)
	})
}
