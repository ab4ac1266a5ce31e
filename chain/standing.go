package chain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Footprint is what the rules need to know about an entry to let it be erased.
type Footprint struct {
	Seq          Seq
	RecordedAt   int64
	Stream, Type string // empty in a record
	Subjects     []BlobNumber
	Links        []Seq
	Own          []BlobID
}

// IsFact reports whether the entry is a fact.
func (f *Footprint) IsFact() bool { return f.Stream != "" }

// Footprint returns e's footprint, which shares no memory with e.
func (e *Entry) Footprint() Footprint {
	f := Footprint{
		Seq: e.Seq, RecordedAt: e.RecordedAt, Own: e.OwnBlobs(), Links: slices.Collect(e.Fact.Links()),
		Stream: strings.Clone(e.Fact.Stream), Type: strings.Clone(e.Fact.Type),
	}
	for _, subject := range e.Fact.Subjects {
		f.Subjects = append(f.Subjects, subject.Number)
	}
	return f
}

// Standing is what the records so far have left in force: holds, retention
// rules, credentials and erasures under way. It is safe for concurrent use,
// and the entries that it returns must not be changed.
type Standing struct {
	mu          sync.RWMutex
	holds       map[Seq]*Entry
	held        map[scope][]*Entry
	retentions  map[string][]*Entry // by type
	credentials map[Seq]*Entry
	incomplete  map[Seq]struct{}
}

// A scope is one thing that a hold covers.
type scope struct {
	fact    Seq
	stream  string
	subject BlobNumber
}

// NewStanding returns the standing of an empty chain.
func NewStanding() *Standing {
	return &Standing{
		holds: map[Seq]*Entry{}, held: map[scope][]*Entry{}, retentions: map[string][]*Entry{},
		credentials: map[Seq]*Entry{}, incomplete: map[Seq]struct{}{},
	}
}

// Apply takes in a record. Those of one kind must come in order, and after the
// records that they end.
func (s *Standing) Apply(record *Entry) {
	who := Principal{strings.Clone(record.Principal.Name), record.Principal.Source, strings.Clone(record.Principal.Issuer)}
	e := &Entry{Seq: record.Seq, RecordedAt: record.RecordedAt, Principal: who, Record: record.Record}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch kind := e.Record.GetKind().(type) {
	case *entryv1.Record_Hold:
		s.holds[e.Seq] = e
		for _, scope := range scopes(kind.Hold) {
			s.held[scope] = append(s.held[scope], e)
		}
	case *entryv1.Record_Release:
		s.release(Seq(kind.Release.GetHold()))
	case *entryv1.Record_Retention:
		rule := kind.Retention
		others := slices.DeleteFunc(s.retentions[rule.GetType()], func(old *Entry) bool {
			return old.Record.GetRetention().GetPolicy() == rule.GetPolicy()
		})
		s.retentions[rule.GetType()] = append(others, e)
	case *entryv1.Record_Credential:
		s.credentials[e.Seq] = e
	case *entryv1.Record_Revocation:
		delete(s.credentials, Seq(kind.Revocation.GetCredential()))
	case *entryv1.Record_Erasure:
		s.incomplete[e.ErasureSeq()] = struct{}{}
	case *entryv1.Record_Completion:
		delete(s.incomplete, Seq(kind.Completion.GetErasure()))
	}
}

func (s *Standing) release(seq Seq) {
	hold, ok := s.holds[seq]
	if !ok {
		return
	}
	delete(s.holds, seq)
	for _, scope := range scopes(hold.Record.GetHold()) {
		s.held[scope] = slices.DeleteFunc(s.held[scope], func(e *Entry) bool { return e == hold })
		if len(s.held[scope]) == 0 {
			delete(s.held, scope)
		}
	}
}

func scopes(h *entryv1.Hold) []scope {
	if len(h.GetFacts()) == 0 {
		return []scope{{stream: h.GetStream(), subject: BlobNumber(h.GetSubject().GetNumber())}}
	}
	all := make([]scope, len(h.GetFacts()))
	for i, seq := range h.GetFacts() {
		all[i].fact = Seq(seq)
	}
	return all
}

// check applies the rules that need no history beyond what is in force.
func (s *Standing) check(r *entryv1.Record) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch kind := r.GetKind().(type) {
	case *entryv1.Record_Release:
		if seq := kind.Release.GetHold(); s.holds[Seq(seq)] == nil {
			return &RuleError{RuleHold, fmt.Sprintf("entry %d is not a hold in force", seq)}
		}
	case *entryv1.Record_Completion:
		seq := kind.Completion.GetErasure()
		if _, ok := s.incomplete[Seq(seq)]; !ok {
			return &RuleError{RuleErasure, fmt.Sprintf("entry %d is not an erasure under way", seq)}
		}
	case *entryv1.Record_Credential:
		for _, other := range s.credentials {
			if other.Record.GetCredential().GetName() == kind.Credential.GetName() {
				return &RuleError{RuleCredential, fmt.Sprintf("the credential of entry %d has that name already", other.Seq)}
			}
		}
	case *entryv1.Record_Revocation:
		if seq := kind.Revocation.GetCredential(); s.credentials[Seq(seq)] == nil {
			return &RuleError{RuleCredential, fmt.Sprintf("entry %d is not a credential in force", seq)}
		}
	}
	return nil
}

// Blockers returns the holds and retention rules that forbid erasing an entry
// at a time, in nanoseconds since 1970, oldest first.
func (s *Standing) Blockers(f Footprint, at int64) []*Entry {
	if !f.IsFact() {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	blockers := slices.Concat(s.held[scope{fact: f.Seq}], s.held[scope{stream: f.Stream}])
	for _, subject := range f.Subjects {
		blockers = append(blockers, s.held[scope{subject: subject}]...)
	}
	for _, rule := range s.retentions[f.Type] {
		if keep := rule.Record.GetRetention().GetKeepForSeconds(); keep > 0 && at-f.RecordedAt < int64(keep)*int64(time.Second) {
			blockers = append(blockers, rule)
		}
	}
	return slices.Compact(bySeq(blockers))
}

// HoldsName reports whether a hold in force has this name as its subject.
func (s *Standing) HoldsName(name BlobNumber) bool { return len(s.HoldsOn(name)) > 0 }

// HoldsOn returns the holds in force that have this name as their subject, oldest first.
func (s *Standing) HoldsOn(name BlobNumber) []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.held[scope{subject: name}])
}

// Holds returns the holds that have not been released, oldest first.
func (s *Standing) Holds() []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bySeq(slices.Collect(maps.Values(s.holds)))
}

// Retentions returns the retention rules that have not been replaced, oldest first.
func (s *Standing) Retentions() []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bySeq(slices.Concat(slices.Collect(maps.Values(s.retentions))...))
}

// Credentials returns the credentials that have not been revoked, oldest first. Some may have expired.
func (s *Standing) Credentials() []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bySeq(slices.Collect(maps.Values(s.credentials)))
}

// Incomplete returns the erasures that have no completion, oldest first.
func (s *Standing) Incomplete() []Seq {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.incomplete))
}

func bySeq(entries []*Entry) []*Entry {
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	return entries
}
