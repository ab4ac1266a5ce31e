package chain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Consumer is what the records so far say of one consumer. It must not be changed.
type Consumer struct {
	Seq       Seq
	Name      string
	Owner     Principal
	CreatedAt time.Time
	// Filter has the names of the amendments too.
	Filter *entryv1.ConsumerFilter
	// Dismissal is the entry that removed it, or 0.
	Dismissal Seq
}

// InForceAt reports whether c had been created, and not removed, before the entry at seq.
func (c Consumer) InForceAt(seq Seq) bool {
	return c.Seq < seq && (c.Dismissal == 0 || c.Dismissal > seq)
}

// Cites reports whether c's filter has a name.
func (c Consumer) Cites(name BlobNumber) bool {
	return slices.ContainsFunc(c.Filter.GetNames(), func(ref *entryv1.BlobRef) bool { return BlobNumber(ref.GetNumber()) == name })
}

// CitedNames returns the names of subjects or of streams that a record cites: those of a hold, or of a consumer's filter.
func CitedNames(r *entryv1.Record) []BlobRef {
	names := HeldNames(r)
	for _, name := range r.GetConsumer().GetFilter().GetNames() {
		names = append(names, RefFromProto(name))
	}
	return names
}

// consumerSet is the part of a [Standing] that knows consumers.
type consumerSet struct {
	// all has the removed ones too, which a later completion may list. It is in the order of their seqs.
	all []*Consumer
	// citing has those in force, by the number of a name.
	citing map[BlobNumber][]Seq
}

func (set *consumerSet) find(seq Seq) *Consumer {
	i, ok := slices.BinarySearchFunc(set.all, seq, func(c *Consumer, seq Seq) int { return cmp.Compare(c.Seq, seq) })
	if !ok {
		return nil
	}
	return set.all[i]
}

func (set *consumerSet) apply(e *Entry) {
	if gone := set.find(Seq(e.Record.GetDismissal().GetConsumer())); gone != nil {
		gone.Dismissal = e.Seq
		for _, name := range gone.Filter.GetNames() {
			number := BlobNumber(name.GetNumber())
			set.citing[number] = slices.DeleteFunc(set.citing[number], func(seq Seq) bool { return seq == gone.Seq })
			if len(set.citing[number]) == 0 {
				delete(set.citing, number)
			}
		}
	}
	record := e.Record.GetConsumer()
	if record == nil {
		return
	}
	c := set.find(Seq(record.GetAmends()))
	if record.GetAmends() == 0 {
		c = &Consumer{Seq: e.Seq, Name: record.GetName(), Owner: e.Principal, CreatedAt: e.FirstTime(), Filter: new(entryv1.ConsumerFilter)}
		set.all = append(set.all, c)
	}
	if c == nil {
		return
	}
	// Callers may still hold the old filter.
	c.Filter = proto.CloneOf(c.Filter)
	proto.Merge(c.Filter, record.GetFilter())
	for _, name := range CitedNames(e.Record) {
		if set.citing == nil {
			set.citing = map[BlobNumber][]Seq{}
		}
		set.citing[name.Number] = append(set.citing[name.Number], c.Seq)
	}
}

// ConsumersAt returns the consumers that were in force at an entry, oldest first.
func (s *Standing) ConsumersAt(seq Seq) (consumers []Consumer) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, c := range s.consumers.all {
		if c.InForceAt(seq) {
			consumers = append(consumers, *c)
		}
	}
	return consumers
}

// Consumers returns the consumers that have not been removed, oldest first.
func (s *Standing) Consumers() []Consumer { return s.ConsumersAt(^Seq(0)) }

// Consumer returns the consumer that an entry created, even if it has been removed.
func (s *Standing) Consumer(seq Seq) (Consumer, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if c := s.consumers.find(seq); c != nil {
		return *c, true
	}
	return Consumer{}, false
}

// ConsumersCiteAnyName reports whether the filter of any consumer in force has a name.
func (s *Standing) ConsumersCiteAnyName() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.consumers.citing) > 0
}

// ConsumersCiting returns the consumers in force whose filters have a name.
func (s *Standing) ConsumersCiting(name BlobNumber) []Seq {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.consumers.citing[name])
}

// checkConsumers applies the rules for the records that name a consumer.
func (s *Standing) checkConsumers(e *Entry) error {
	broken := func(format string, args ...any) error { return &RuleError{RuleConsumer, fmt.Sprintf(format, args...)} }
	var about uint64
	switch kind := e.Record.GetKind().(type) {
	case *entryv1.Record_Completion:
		for _, listed := range kind.Completion.GetConsumers() {
			c, ok := s.Consumer(Seq(listed.GetConsumer()))
			if !ok || c.Name != listed.GetName() || !c.InForceAt(Seq(kind.Completion.GetErasure())) {
				return broken("entry %d is not a consumer of that name which was in force at the erasure", listed.GetConsumer())
			}
		}
		return nil
	case *entryv1.Record_Consumer:
		about = kind.Consumer.GetAmends()
		if about != 0 {
			break
		}
		for _, other := range s.Consumers() {
			if other.Name == kind.Consumer.GetName() {
				return broken("the consumer of entry %d has that name already", other.Seq)
			}
		}
		return nil
	case *entryv1.Record_Confirmation:
		about = kind.Confirmation.GetConsumer()
	case *entryv1.Record_Dismissal:
		about = kind.Dismissal.GetConsumer()
	default:
		return nil
	}
	c, ok := s.Consumer(Seq(about))
	if !ok || c.Dismissal != 0 {
		return broken("entry %d is not a consumer in force", about)
	}
	confirmation := e.Record.GetConfirmation()
	if confirmation != nil && e.Principal != c.Owner {
		return broken("only the principal that created consumer %d can confirm for it", about)
	}
	for _, erasure := range confirmation.GetErasures() {
		if Seq(erasure) <= c.Seq || Seq(erasure) >= e.Seq {
			return broken("seq %d does not lie between consumer %d and its confirmation", erasure, about)
		}
	}
	return nil
}

var consumerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckConsumerName returns why a text cannot be the name of a consumer.
func CheckConsumerName(name string) error {
	if !consumerName.MatchString(name) {
		return &FieldError{Field: "name", Problem: "must be 1 to 64 ASCII letters, digits, '.', '_' and '-', and begin with a letter or a digit"}
	}
	return nil
}

func (v *validator) consumer(c *entryv1.Consumer) {
	filter := c.GetFilter()
	v.names(filter.GetNames())
	v.one("consumer", c.GetName() != "", c.GetAmends() != 0)
	if c.GetAmends() != 0 {
		v.check(filter == nil || proto.Equal(filter, &entryv1.ConsumerFilter{Names: filter.GetNames()}), "filter", "amends more than the names")
		v.check(!c.GetRestored() || c.GetRewind() != 0, "rewind", "is required")
		return
	}
	v.check(CheckConsumerName(c.GetName()) == nil, "name", "is not the name of a consumer")
	v.check(c.GetRewind() == 0 && !c.GetRestored(), "rewind", "belongs in an amendment")
	v.text("stream", filter.GetStream())
	for _, factType := range filter.GetTypes() {
		v.required("types", factType)
	}
	for _, at := range []*timestamppb.Timestamp{filter.GetValidFrom(), filter.GetValidTo(), filter.GetRecordedFrom(), filter.GetRecordedTo()} {
		v.check(at == nil || at.IsValid(), "filter", "has a time that is not valid")
	}
}

func (v *validator) recipients(recipients []*entryv1.Recipient) {
	var seqs []uint64
	for _, recipient := range recipients {
		v.required("consumers", recipient.GetName())
		seqs = append(seqs, recipient.GetConsumer())
	}
	v.ascending("consumers", seqs)
}

func (v *validator) ascending(field string, seqs []uint64) {
	for i := 1; i < len(seqs); i++ {
		v.check(seqs[i-1] < seqs[i], field, "is not ascending")
	}
}
