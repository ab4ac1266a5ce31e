package chain_test

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func (o *operator) consumer(c *entryv1.Consumer) uint64 {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Consumer{Consumer: c}})
	return uint64(o.last().Seq)
}

func (o *operator) billing() uint64 { return o.consumer(&entryv1.Consumer{Name: "billing"}) }

func (o *operator) confirm(consumer uint64, erasures ...uint64) {
	confirmation := &entryv1.Confirmation{Consumer: consumer, Erasures: erasures, Through: uint64(o.last().Seq)}
	o.record(&entryv1.Record{Kind: &entryv1.Record_Confirmation{Confirmation: confirmation}})
}

func (o *operator) dismiss(consumer uint64) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Dismissal{Dismissal: &entryv1.Dismissal{Consumer: consumer}}})
}

// completeFor completes an erasure, and lists consumers that are all named billing.
func (o *operator) completeFor(erasure uint64, consumers ...uint64) {
	o.complete(erasure)
	completion := o.last().Record.GetCompletion()
	for _, consumer := range consumers {
		completion.Consumers = append(completion.Consumers, &entryv1.Recipient{Consumer: consumer, Name: "billing"})
	}
}

// consume adds a consumer's life, in which its name is erased: citing that does not keep it.
func (o *operator) consume() {
	name := o.blob("a consumer's subject", chain.SharedName)
	billing := o.consumer(&entryv1.Consumer{Name: "billing", Filter: &entryv1.ConsumerFilter{
		BySubject: true, Names: refs(name), Types: []string{"a", "b"}, RecordedFrom: timestamppb.New(epoch),
	}})
	o.consumer(&entryv1.Consumer{Amends: billing, Rewind: 1, Filter: &entryv1.ConsumerFilter{Names: refs(o.blob("another form", chain.SharedName))}})
	o.erase().Named = refs(name)
	erasure := uint64(o.last().Seq)
	o.confirm(billing, erasure)
	o.dismiss(billing)
	o.completeFor(erasure, billing)
	o.billing()
}

var consumerTricks = []trick{
	{"two consumers have one name", 5, "has that name already", func(o *operator, _ *chain.Fact) {
		o.billing()
		o.billing()
	}},
	{"a fact is amended as a consumer", 4, "not a consumer in force", func(o *operator, _ *chain.Fact) { o.consumer(&entryv1.Consumer{Amends: 1}) }},
	{"a fact is dismissed", 4, "not a consumer in force", func(o *operator, _ *chain.Fact) { o.dismiss(1) }},
	{"a removed consumer confirms", 6, "not a consumer in force", func(o *operator, _ *chain.Fact) {
		o.dismiss(o.billing())
		o.confirm(4)
	}},
	{"another principal confirms", 5, "only the principal", func(o *operator, _ *chain.Fact) {
		o.confirm(o.billing())
		o.last().Principal = approver
	}},
	{"a consumer confirms what is yet to come", 5, "does not lie between", func(o *operator, _ *chain.Fact) { o.confirm(o.billing(), 5) }},
	{"a consumer confirms what came before it", 5, "does not lie between", func(o *operator, _ *chain.Fact) { o.confirm(o.billing(), 3) }},
	{"a completion lists a later consumer", 6, "in force at the erasure", func(o *operator, _ *chain.Fact) {
		o.erase(1)
		o.completeFor(4, o.billing())
	}},
	{"a completion lists a consumer that was removed before", 7, "in force at the erasure", func(o *operator, _ *chain.Fact) {
		o.dismiss(o.billing())
		o.erase(1)
		o.completeFor(6, 4)
	}},
	{"a completion renames a consumer", 6, "of that name", func(o *operator, _ *chain.Fact) {
		o.consumer(&entryv1.Consumer{Name: "marketing"})
		o.erase(1)
		o.completeFor(5, 4)
	}},
}

var malformedConsumers = []malformation{
	{"a consumer with no name", func(o *operator, _ *chain.Fact) { o.consumer(new(entryv1.Consumer)) }},
	{"a consumer's name with a space", func(o *operator, _ *chain.Fact) { o.consumer(&entryv1.Consumer{Name: "a b"}) }},
	{"a new consumer that is rewound", func(o *operator, _ *chain.Fact) { o.consumer(&entryv1.Consumer{Name: "a", Rewind: 1}) }},
	{"an amendment with a name", func(o *operator, _ *chain.Fact) { o.consumer(&entryv1.Consumer{Name: "a", Amends: 1}) }},
	{"an amendment of types", func(o *operator, _ *chain.Fact) {
		o.consumer(&entryv1.Consumer{Amends: 1, Filter: &entryv1.ConsumerFilter{Types: []string{"a"}}})
	}},
	{"a restored consumer that is not rewound", func(o *operator, _ *chain.Fact) { o.consumer(&entryv1.Consumer{Amends: 1, Restored: true}) }},
	{"a filter that cites a payload", func(o *operator, f *chain.Fact) {
		o.consumer(&entryv1.Consumer{Name: "a", Filter: &entryv1.ConsumerFilter{Names: refs(f.Projection)}})
	}},
	{"a confirmation out of order", func(o *operator, _ *chain.Fact) { o.confirm(1, 3, 2) }},
	{"a completion that lists a consumer twice", func(o *operator, _ *chain.Fact) { o.completeFor(1, 2, 2) }},
}

var consumersIn1 = []malformation{
	{"a consumer", func(o *operator, _ *chain.Fact) { o.billing() }},
	{"a confirmation", func(o *operator, _ *chain.Fact) { o.confirm(1) }},
	{"a dismissal", func(o *operator, _ *chain.Fact) { o.dismiss(1) }},
	{"a completion that lists a consumer", func(o *operator, _ *chain.Fact) { o.completeFor(1, 2) }},
}

func init() {
	tricks = append(tricks, consumerTricks...)
	malformedIn2 = append(malformedIn2, malformedConsumers...)
	malformedIn1 = append(malformedIn1, consumersIn1...)
}
