package terminal

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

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

// PrintJSON prints a struct or a protobuf message as one line.
func (t *Terminal) PrintJSON(v any) error { return WriteJSON(t.Stdout, v) }

// WriteJSON writes v as one line. Bytes are hex, and protobuf messages, at any
// depth, have their fields' own names, plain numbers and times in RFC 3339.
func WriteJSON(w io.Writer, v any) error {
	line, err := MarshalJSON(v)
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

func MarshalJSON(v any) ([]byte, error) {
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
		return e.WriteToken(jsontext.String(FormatTime(m)))
	case *durationpb.Duration:
		return e.WriteToken(jsontext.Float(m.AsDuration().Seconds()))
	}
	if err := e.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	m := message.ProtoReflect()
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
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
		return EnumName(field.Enum(), v.Enum())
	case protoreflect.Fixed64Kind: // key checks, which a reader's floats would round
		return fmt.Sprintf("%016x", v.Uint())
	default:
		return v.Interface()
	}
}

// EnumName turns SOURCE_TOKEN into "token", and the zero value into "".
func EnumName(enum protoreflect.EnumDescriptor, n protoreflect.EnumNumber) string {
	value := enum.Values().ByNumber(n)
	if value == nil {
		return fmt.Sprint(n)
	} else if n == 0 {
		return ""
	}
	prefix := strings.TrimSuffix(string(enum.Values().Get(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.TrimPrefix(string(value.Name()), prefix))
}

// FormatTime gives RFC 3339 in UTC, and "" for nil.
func FormatTime(stamp *timestamppb.Timestamp) string {
	if stamp == nil {
		return ""
	}
	return stamp.AsTime().Format(time.RFC3339Nano)
}

// HexBytes are hex in JSON.
type HexBytes []byte

func (h HexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

func (h *HexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}
