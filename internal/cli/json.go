package cli

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

var jsonOptions = json.JoinOptions(
	json.Deterministic(true),
	jsontext.AllowInvalidUTF8(true),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(func(e *jsontext.Encoder, b []byte) error {
			return e.WriteToken(jsontext.String(hex.EncodeToString(b)))
		}),
		json.MarshalToFunc(encodeMessage),
	)),
)

// printJSON prints a struct or a protobuf message as one line.
func (a *app) printJSON(v any) error { return writeJSON(a.stdout, v) }

// writeJSON writes v as one line. Bytes are hex, and protobuf messages, at any
// depth, have their fields' own names, plain numbers and times in RFC 3339.
func writeJSON(w io.Writer, v any) error {
	line, err := marshalJSON(v)
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

func marshalJSON(v any) ([]byte, error) {
	line, err := json.Marshal(v, jsonOptions)
	if !slices.ContainsFunc(line, func(b byte) bool { return b > '~' }) {
		return line, err
	}
	// JSON leaves some characters bare that a terminal acts on. They occur only inside strings.
	var escaped bytes.Buffer
	for _, r := range string(line) {
		if steers(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes(), err
}

// encodeMessage differs from protojson, which quotes 64-bit numbers and gives bytes in base64.
func encodeMessage(e *jsontext.Encoder, message proto.Message) error {
	switch m := message.(type) {
	case *timestamppb.Timestamp:
		return e.WriteToken(jsontext.String(formatTime(m)))
	case *durationpb.Duration:
		return e.WriteToken(jsontext.Float(m.AsDuration().Seconds()))
	}
	if err := e.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	m := message.ProtoReflect()
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		if field.HasPresence() && !m.Has(field) {
			continue
		}
		if err := e.WriteToken(jsontext.String(string(field.Name()))); err != nil {
			return err
		}
		if err := json.MarshalEncode(e, fieldValue(field, m.Get(field))); err != nil {
			return err
		}
	}
	return e.WriteToken(jsontext.EndObject)
}

func fieldValue(field protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch {
	case field.IsMap():
		pairs := map[string]any{}
		for key, value := range v.Map().Range {
			pairs[key.String()] = singleValue(field.MapValue(), value)
		}
		return pairs
	case field.IsList():
		items := make([]any, v.List().Len())
		for i := range items {
			items[i] = singleValue(field, v.List().Get(i))
		}
		return items
	}
	return singleValue(field, v)
}

func singleValue(field protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return v.Message().Interface()
	case protoreflect.EnumKind:
		return enumName(field.Enum(), v.Enum())
	case protoreflect.Fixed64Kind: // key checks, which a reader's floats would round
		return fmt.Sprintf("%016x", v.Uint())
	default:
		return v.Interface()
	}
}

// enumName turns SOURCE_TOKEN into "token", and the zero value into "".
func enumName(enum protoreflect.EnumDescriptor, n protoreflect.EnumNumber) string {
	value := enum.Values().ByNumber(n)
	if value == nil {
		return fmt.Sprint(n)
	} else if n == 0 {
		return ""
	}
	prefix := strings.TrimSuffix(string(enum.Values().Get(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.TrimPrefix(string(value.Name()), prefix))
}
