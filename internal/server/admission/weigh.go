package admission

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Two bytes on the wire can be an empty fact, which takes hundreds in memory.
// So what a request holds is counted before it is decoded.
const (
	// MaxPipeItems is the most calls and facts in one PipeRequest.
	MaxPipeItems = 1 << 16
	// MaxFields is more than a full batch has with all its subjects and labels.
	MaxFields = 128 * lacunav1.MaxBatchFacts

	// A byte of content weighs 1, and is in memory up to four times on its way
	// to the disk. The other weights are to the same scale.
	itemWeight  = 512
	fieldWeight = 32
	// nameWeight is that of a new name, since nothing says yet which are new.
	nameWeight = 256
	linkWeight = 32
	// numberWeight is that of a number in any other list, such as the seqs of an erasure.
	numberWeight = 8
)

// weigh adds what a request will take once it is decoded, and finds its tenant.
func (in *inbound) weigh() error {
	switch request := in.message.(type) {
	case *lacunav1.AppendRequest:
		return in.weighFacts(appendShape)
	case *lacunav1.PipeRequest:
		return in.weighFacts(pipeShape)
	case proto.Message:
		return malformed(in.weighLists(in.encoded, request.ProtoReflect().Descriptor()))
	}
	return fmt.Errorf("%T is not a protobuf message", in.message)
}

// weighLists weighs the elements of every list in a message, at any depth.
func (in *inbound) weighLists(encoded []byte, message protoreflect.MessageDescriptor) error {
	return eachField(encoded, func(number protowire.Number, kind protowire.Type, value []byte) error {
		field := message.Fields().ByNumber(number)
		if field == nil {
			return nil
		}
		isNumber := field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind && field.Message() == nil
		switch {
		case field.IsList() && isNumber && kind == protowire.BytesType:
			in.weight += countPacked(value) * numberWeight
		case field.Cardinality() == protoreflect.Repeated:
			in.weight += fieldWeight
		case field.Name() == "tenant" && len(encoded) == len(in.encoded): // of the request itself
			in.tenant = string(value)
		}
		if field.Message() == nil {
			return nil
		}
		return in.weighLists(value, field.Message())
	})
}

// A shape says where a request has its facts, and how many it may have.
type shape struct {
	// path is the field numbers that lead down to the facts, and on to their labels.
	path        []protowire.Number
	maxItems    int
	field, unit string
}

var (
	appendShape = shape{[]protowire.Number{2, 16}, lacunav1.MaxBatchFacts, "facts", "facts"}
	pipeShape   = shape{[]protowire.Number{1, 2, 2, 16}, MaxPipeItems, "calls", "calls and facts"}
)

// weighFacts weighs a batch, and refuses one that holds too much.
func (in *inbound) weighFacts(s shape) error {
	var count counts
	if err := count.add(in.encoded, s.path); err != nil {
		return malformed(err)
	}
	if count.items > s.maxItems {
		return chain.OverLimit(s.field, count.items, s.maxItems, s.unit)
	}
	if count.fields > MaxFields {
		return chain.OverLimit("request", count.fields, MaxFields, "fields")
	}
	in.weight += count.items*itemWeight + count.fields*fieldWeight + count.names*nameWeight + count.links*linkWeight
	in.tenant = string(count.tenant)
	if _, alone := in.message.(*lacunav1.AppendRequest); alone { // a pipe refuses it
		in.afterID = string(count.afterID)
	}
	return nil
}

// counts is what a batch holds. Its items are calls, requests and facts.
type counts struct {
	items, fields, names, links int
	tenant, afterID             []byte
}

// How far a message is from the end of a shape's path, and the fields of it that are counted.
const (
	inRequest    = 2
	tenantField  = 1
	afterIDField = 4

	inFact           = 1
	subjectsField    = 13
	actorField       = 14
	derivedFromField = 19
)

// add counts one message on a shape's path, and all within it.
func (c *counts) add(encoded []byte, path []protowire.Number) error {
	level := len(path)
	return eachField(encoded, func(number protowire.Number, kind protowire.Type, value []byte) error {
		c.fields++
		switch {
		case kind != protowire.BytesType:
		case number == path[0] && level == inFact:
			return eachField(value, checkLabel)
		case number == path[0]:
			c.items++
			return c.add(value, path[1:])
		case level == inRequest && number == tenantField:
			c.tenant = value
		case level == inRequest && number == afterIDField:
			c.afterID = value
		case level == inFact && (number == subjectsField || number == actorField):
			c.names++
		case level == inFact && number == derivedFromField:
			c.links += countPacked(value)
		}
		return nil
	})
}

func checkLabel(number protowire.Number, kind protowire.Type, _ []byte) error {
	if number <= 2 && kind != protowire.BytesType {
		return errors.New("a label is not text")
	}
	return nil
}

// countPacked counts the numbers in a packed list by their last bytes.
func countPacked(list []byte) (count int) {
	for _, b := range list {
		if b < 0x80 {
			count++
		}
	}
	return count
}

// eachField calls do for each field, with its value if that has a length. It is stricter than the generated decoder,
// which would let a field number overflow, or a label reach past its end, and so decode more than was counted.
func eachField(encoded []byte, do func(protowire.Number, protowire.Type, []byte) error) error {
	for len(encoded) > 0 {
		number, kind, tag := protowire.ConsumeTag(encoded)
		if tag < 0 {
			return protowire.ParseError(tag)
		}
		var value []byte
		var size int
		if kind == protowire.BytesType {
			value, size = protowire.ConsumeBytes(encoded[tag:])
		} else {
			size = protowire.ConsumeFieldValue(number, kind, encoded[tag:])
		}
		if size < 0 {
			return protowire.ParseError(size)
		}
		if err := do(number, kind, value); err != nil {
			return err
		}
		encoded = encoded[tag+size:]
	}
	return nil
}
