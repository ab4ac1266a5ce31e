package personal_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/personal"
)

// A document is written at random, with the place of each value noted.
type document struct {
	random *rand.Rand
	text   []byte
	values []value
}

type value struct {
	pointer  string
	from, to int
}

var (
	scalars = []string{"0", "-1.50e+3", "null", "true", `""`, `"Zo\u00eb \"Z\""`, `"李"`, `"\u0000"`}
	// keys has each key as JSON writes it, and as a pointer does.
	keys = [][2]string{{`"a"`, "a"}, {`""`, ""}, {`"a/b"`, "a~1b"}, {`"~"`, "~0"}, {`"\u00e9"`, "é"}, {`"0"`, "0"}, {`"-"`, "-"}}
)

func (d *document) space() {
	d.text = append(d.text, []string{"", "", " ", "\n\t"}[d.random.IntN(4)]...)
}

func (d *document) write(pointer string, depth int) {
	d.space()
	from := len(d.text)
	switch kind := d.random.IntN(3); {
	case depth == 0 || kind == 0:
		d.text = append(d.text, scalars[d.random.IntN(len(scalars))]...)
	case kind == 1:
		d.members("[]", func(i int) { d.write(fmt.Sprint(pointer, "/", i), depth-1) })
	default:
		order := d.random.Perm(len(keys))
		d.members("{}", func(i int) {
			d.space()
			d.text = append(d.text, keys[order[i]][0]+":"...)
			d.write(pointer+"/"+keys[order[i]][1], depth-1)
		})
	}
	d.values = append(d.values, value{pointer, from, len(d.text)})
	d.space()
}

func (d *document) members(brackets string, member func(int)) {
	d.text = append(d.text, brackets[0])
	for i := range d.random.IntN(5) {
		if i > 0 {
			d.text = append(d.text, ',')
		}
		member(i)
	}
	d.text = append(d.text, brackets[1])
}

// choose returns some values that do not overlap, in no order.
func (d *document) choose() (chosen []value) {
	for _, i := range d.random.Perm(len(d.values)) {
		v := d.values[i]
		overlaps := func(other value) bool { return v.from < other.to && other.from < v.to }
		if len(chosen) < 5 && !slices.ContainsFunc(chosen, overlaps) {
			chosen = append(chosen, v)
		}
	}
	return chosen
}

func TestThePiecesGiveThePayloadWithNullForThePartsThatAreGone(t *testing.T) {
	for seed := range uint64(2000) {
		d := &document{random: rand.New(rand.NewPCG(seed, 1))}
		d.write("", 3)
		chosen := d.choose()
		var fields []personal.Field
		for i, v := range chosen {
			fields = append(fields, personal.Field{Pointer: v.pointer, Part: i % 2})
		}
		remainder, parts, err := personal.Cut(d.text, fields)
		if err != nil {
			t.Fatalf("seed %d: %s with %v: %v", seed, d.text, fields, err)
		}
		if whole, _, err := chain.Join(remainder, parts); err != nil || !bytes.Equal(whole, d.text) {
			t.Fatalf("seed %d: %s came back as %s, %v", seed, d.text, whole, err)
		}

		var gone []value
		for i := 0; i < len(chosen); i += 2 {
			gone = append(gone, chosen[i])
		}
		slices.SortFunc(gone, func(a, b value) int { return b.from - a.from })
		want := slices.Clone(d.text)
		for _, v := range gone {
			want = slices.Replace(want, v.from, v.to, []byte("null")...)
		}
		parts[0] = nil
		if left, gaps, err := chain.Join(remainder, parts); err != nil || !bytes.Equal(left, want) || len(gaps) != len(gone) || !json.Valid(left) {
			t.Fatalf("seed %d: without a part it is %s, not %s: %v", seed, left, want, err)
		}
	}
}

func TestTheRemainderShowsNothingOfAValue(t *testing.T) {
	remainderWith := func(value string) []byte {
		remainder, _, err := personal.Cut([]byte(`{"a":`+value+`,"b":1}`), []personal.Field{{Pointer: "/a"}})
		if err != nil {
			t.Fatal(err)
		}
		return remainder
	}
	for _, value := range []string{`"a much longer name"`, `{"x":[1,2]}`, "null"} {
		if !bytes.Equal(remainderWith(value), remainderWith("1")) {
			t.Errorf("%s leaves %q", value, remainderWith(value))
		}
	}
}

func TestARefusalNamesItsCauseAndNoContent(t *testing.T) {
	for _, c := range []struct{ payload, pointers, want string }{
		{``, "/a", "payload: is not JSON"},
		{`secret`, "", "payload: is not JSON"},
		{`{"a":1,"b":secret}`, "/a", "payload: is not JSON"},
		{`{"a":1,}`, "/a", "payload: is not JSON"},
		{`{"a":1]`, "/a", "payload: is not JSON"},
		{`{"a":[1`, "/a/0", "payload: is not JSON"},
		{`{1:2}`, "/1", "payload: is not JSON"},
		{"{\"a\":\"secret\x00\"}", "/a", "payload: is not JSON"},
		{"{\"a\":\"secret\xff\"}", "/a", "payload: is not JSON"},
		{`{"a":1}{"a":"secret"}`, "/a", "payload: is not JSON"},
		{strings.Repeat("[", 1<<20), "/0", "payload: is not JSON"},
		{`{"a":1,"\u0061":2}`, "/a", "payload: has a duplicate key"},
		{`{"a":1,"b":{"secret":1,"secret":2}}`, "/a", "payload: has a duplicate key"},
		{`{"a":1}`, "a", `personal[0].pointer: "a" is not a JSON Pointer`},
		{`{"a":1}`, "/a /~2", `personal[1].pointer: "/~2" is not a JSON Pointer`},
		{`{"a":1}`, "/a /b /c", `personal[1].pointer: "/b" points to nothing`},
		{`{"a":1}`, "/a/b", `"/a/b" points to nothing`},
		{`[1,2]`, "/01", `"/01" points to nothing`},
		{`[1,2]`, "/-", `"/-" points to nothing`},
		{`{"a":1}`, "/a /a", `"/a" overlaps "/a"`},
		{`{"a":{"b":1}}`, "/a/b /a", `"/a" overlaps "/a/b"`},
		{`{"a":{"b":1}}`, "/a /a/b", `"/a/b" overlaps "/a"`},
		{`{"a":1}`, " /a", `"/a" overlaps ""`},
	} {
		var fields []personal.Field
		for pointer := range strings.SplitSeq(c.pointers, " ") {
			fields = append(fields, personal.Field{Pointer: pointer})
		}
		_, _, err := personal.Cut([]byte(c.payload), fields)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40s with %q: %v", c.payload, c.pointers, err)
		}
	}
}
