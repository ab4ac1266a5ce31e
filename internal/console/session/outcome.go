package session

import (
	"crypto/rand"
	"net/url"
	"slices"
)

// maxOutcomes is how many forms a session remembers.
const maxOutcomes = 8

// Tone is the colour of a notice.
type Tone string

// The tones, as the style sheet names them.
const (
	Good Tone = "good"
	Warn Tone = "warn"
	Bad  Tone = "bad"
)

// A Notice tells what a form did, or why it did nothing.
type Notice struct {
	Tone        Tone
	Title, Text string
	Points      []string
	Links       []Link
}

// A Link leads to a page of the console.
type Link struct{ Text, Address string }

// A Result is how a form ended.
type Result struct {
	// Next is the address to go to, where Notice is shown with the HTTP status Code.
	Next   string
	Notice *Notice
	Code   int
	// Form is what was typed, if the next page is to show it again.
	Form url.Values
}

// An Outcome is the result of one form, for however many times the browser sent that.
type Outcome struct {
	id   string
	form digest
	// done is closed once result and err are set. The session's lock guards them.
	done   chan struct{}
	result Result
	err    error
}

// Once calls act, unless it has for this very form, as after a double click. Then it waits for that call, and returns the same.
// An empty form is never the same as another, and one whose act fails can be sent again. The id leads to the result.
func (s *Session) Once(form string, act func() (Result, error)) (id string, _ Result, _ error) {
	o, first := s.outcomeOf(form)
	if first {
		s.settle(o, act)
	}
	<-o.done
	s.mu.Lock()
	defer s.mu.Unlock()
	return o.id, o.result, o.err
}

func (s *Session) outcomeOf(form string) (_ *Outcome, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := digestOf(form)
	if i := slices.IndexFunc(s.outcomes, func(o *Outcome) bool { return o.form == key && o.err == nil }); i >= 0 && form != "" {
		return s.outcomes[i], false
	}
	o := &Outcome{id: rand.Text(), form: key, done: make(chan struct{})}
	s.outcomes = append(s.outcomes, o)
	if len(s.outcomes) > maxOutcomes {
		s.outcomes = slices.Delete(s.outcomes, 0, 1)
	}
	return o, true
}

func (s *Session) settle(o *Outcome, act func() (Result, error)) {
	defer close(o.done)
	result, err := act()
	s.mu.Lock()
	defer s.mu.Unlock()
	if result.Notice != nil {
		// Going back must not show "the hold is in place" above a hold that has since been released.
		for _, earlier := range s.outcomes {
			earlier.result.Notice = nil
			earlier.result.Code = 0
		}
	}
	o.result = result
	o.err = err
}

// ResultOf returns the zero Result for an id that is no longer kept.
func (s *Session) ResultOf(id string) Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.outcomes {
		if o.id == id {
			return o.result
		}
	}
	return Result{}
}
