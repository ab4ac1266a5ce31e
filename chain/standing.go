package chain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Standing is what the records so far have left in force: holds, retention
// rules, credentials, requests and erasures under way. It is safe for concurrent use,
// and the entries that it returns must not be changed.
type Standing struct {
	format atomic.Uint32

	mu          sync.RWMutex
	holds       map[Seq]*Entry
	heldNames   map[Seq][]BlobRef // by hold, with those of its extensions
	held        map[scope][]*Entry
	retentions  map[string][]*Entry // by type
	credentials map[Seq]*Entry
	requests    map[Seq]*Entry
	incomplete  map[Seq]struct{}
	consumers   consumerSet
}

// A scope is one thing that a hold covers.
type scope struct {
	fact   Seq
	stream string
	name   BlobNumber // of a subject or of a stream
}

// NewStanding returns the standing of an empty chain.
func NewStanding() *Standing {
	return &Standing{
		holds: map[Seq]*Entry{}, heldNames: map[Seq][]BlobRef{}, held: map[scope][]*Entry{}, retentions: map[string][]*Entry{},
		credentials: map[Seq]*Entry{}, requests: map[Seq]*Entry{}, incomplete: map[Seq]struct{}{},
	}
}

// Apply takes in a record. Those of one kind must come in order, and after the
// records that they end.
func (s *Standing) Apply(record *Entry) {
	who := Principal{strings.Clone(record.Principal.Name), record.Principal.Source, strings.Clone(record.Principal.Issuer)}
	e := &Entry{Seq: record.Seq, RecordedAt: record.RecordedAt, Principal: who, Record: record.Record}

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.requests, Seq(ApprovalOf(e.Record).GetRequest()))
	switch kind := e.Record.GetKind().(type) {
	case *entryv1.Record_Opening, *entryv1.Record_Upgrade:
		s.format.Store(record.format())
	case *entryv1.Record_Hold:
		s.holds[e.Seq] = e
		for _, scope := range scopes(e.Record, nil) {
			s.held[scope] = append(s.held[scope], e)
		}
		s.extend(e.Seq, HeldNames(e.Record))
	case *entryv1.Record_Extension:
		s.extend(Seq(kind.Extension.GetHold()), HeldNames(e.Record))
	case *entryv1.Record_Consumer, *entryv1.Record_Dismissal:
		s.consumers.apply(e)
	case *entryv1.Record_Request:
		s.requests[e.Seq] = e
	case *entryv1.Record_Rejection:
		delete(s.requests, Seq(kind.Rejection.GetRequest()))
	case *entryv1.Record_Repeal:
		for factType, rules := range s.retentions {
			s.retentions[factType] = slices.DeleteFunc(rules, func(rule *Entry) bool { return uint64(rule.Seq) == kind.Repeal.GetRule() })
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

func (s *Standing) extend(seq Seq, names []BlobRef) {
	hold, ok := s.holds[seq]
	if !ok {
		return
	}
	for _, name := range names {
		if scope := (scope{name: name.Number}); !slices.Contains(s.held[scope], hold) {
			s.held[scope] = append(s.held[scope], hold)
			s.heldNames[seq] = append(s.heldNames[seq], name)
		}
	}
}

func (s *Standing) release(seq Seq) {
	hold, ok := s.holds[seq]
	if !ok {
		return
	}
	delete(s.holds, seq)
	for _, scope := range scopes(hold.Record, s.heldNames[seq]) {
		s.held[scope] = slices.DeleteFunc(s.held[scope], func(e *Entry) bool { return e == hold })
		if len(s.held[scope]) == 0 {
			delete(s.held, scope)
		}
	}
	delete(s.heldNames, seq)
}

// scopes returns the facts and the streams of format 1 that a hold lists, and some names.
func scopes(hold *entryv1.Record, names []BlobRef) (all []scope) {
	for _, seq := range hold.GetHold().GetFacts() {
		all = append(all, scope{fact: Seq(seq)})
	}
	for _, stream := range HeldStreams(hold) {
		all = append(all, scope{stream: stream})
	}
	for _, name := range names {
		all = append(all, scope{name: name.Number})
	}
	return all
}

// Format returns the format of the last entry.
func (s *Standing) Format() uint32 { return s.format.Load() }

// holdsAndRules returns the holds that cover a fact, and the retention rules for its type.
func (s *Standing) holdsAndRules(f *Footprint) (holds, rules []*Entry) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	holds = slices.Concat(s.held[scope{fact: f.Seq}], s.held[scope{stream: f.Stream.Text, name: f.Stream.Name}])
	for _, subject := range f.Subjects {
		holds = append(holds, s.held[scope{name: subject}]...)
	}
	return holds, slices.Clone(s.retentions[f.Type])
}

// HoldsAnyName reports whether any hold in force lists a name.
func (s *Standing) HoldsAnyName() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.heldNames) > 0
}

// NamesOf returns the names that a hold in force lists, with those of its extensions.
func (s *Standing) NamesOf(hold Seq) []BlobRef {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.heldNames[hold])
}

// Requests returns the requests that have been neither approved nor rejected, oldest first. Some may have expired.
func (s *Standing) Requests() []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bySeq(slices.Collect(maps.Values(s.requests)))
}

// HoldsName reports whether a hold in force lists this name, of a subject or of a stream.
func (s *Standing) HoldsName(name BlobNumber) bool { return len(s.HoldsOn(name)) > 0 }

// HoldsOn returns the holds in force that list this name, oldest first.
func (s *Standing) HoldsOn(name BlobNumber) []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bySeq(slices.Clone(s.held[scope{name: name}]))
}

// Holds returns the holds that have not been released, oldest first.
func (s *Standing) Holds() []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bySeq(slices.Collect(maps.Values(s.holds)))
}

// Retentions returns the retention rules that have not been replaced or removed, oldest first.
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
