package admission

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func addElement(list protoreflect.List) {
	element := list.NewElement()
	if _, isText := element.Interface().(string); isText {
		element = protoreflect.ValueOfString("x")
	}
	list.Append(element)
}

// listsOf returns the path to every list in a message, but for those within another list.
func listsOf(message protoreflect.MessageDescriptor) (paths [][]protoreflect.FieldDescriptor) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.IsList() {
			paths = append(paths, []protoreflect.FieldDescriptor{field})
		} else if field.Message() != nil && !field.IsMap() {
			for _, rest := range listsOf(field.Message()) {
				paths = append(paths, slices.Insert(rest, 0, field))
			}
		}
	}
	return paths
}

func TestEveryListOfEveryRequestWeighsWhatItDecodesTo(t *testing.T) {
	const elements = 1000
	tried := 0
	protoregistry.GlobalTypes.RangeMessages(func(kind protoreflect.MessageType) bool {
		name := string(kind.Descriptor().FullName())
		if !strings.HasPrefix(name, "lacuna.v1.") || !strings.HasSuffix(name, "Request") {
			return true
		}
		for _, path := range listsOf(kind.Descriptor()) {
			request := kind.New()
			inner := request
			for _, field := range path[:len(path)-1] {
				inner = inner.Mutable(field).Message()
			}
			last := path[len(path)-1]
			for range elements {
				addElement(inner.Mutable(last).List())
			}
			encoded, err := proto.Marshal(request.Interface())
			if err != nil {
				t.Fatal(err)
			}
			in, err := decodeRequest(encoded, kind.New().Interface())
			if err != nil || in.weight < 8*elements {
				t.Errorf("%s with %d of %s weighs %d: %v", name, elements, last.Name(), in.weight, err)
			}
			tried++
		}
		return true
	})
	if tried < 10 {
		t.Errorf("only %d lists were tried", tried)
	}
}

func TestARequestWaitsEncodedAndItsTenantIsKnown(t *testing.T) {
	want := &lacunav1.PlaceHoldRequest{Tenant: "lending", Facts: []uint64{1, 2, 3}}
	encoded, err := proto.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	got := new(lacunav1.PlaceHoldRequest)
	in := inbound{message: got}
	err = codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(encoded)}, &in)
	if err != nil || in.tenant != "lending" || len(got.GetFacts()) > 0 {
		t.Fatalf("before it is let in, it is %v, for tenant %q: %v", got, in.tenant, err)
	}
	if err := in.decode(); err != nil || !proto.Equal(got, want) {
		t.Errorf("it decodes to %v: %v", got, err)
	}
}
