package mapping

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/importer/timetext"
)

func TestFields(t *testing.T) {
	const object = `{"id":7,"price":1.50,"ok":true,"none":null,"empty":" ","who":" Zoe\u0308 ","a":{"b":"x"},"p.q":"flat",` +
		`"we*rd@":"w","tags":["u","v","u"],"people":[{"name":"m"},{"name":"n"}]}`
	const table = "ID,First Name,a.b,x|y,empty\n7,Ann,dot,bar,\n"
	for _, c := range [][3]string{
		{object, "a.b", "x"}, {object, "p.q", "flat"}, {object, "we*rd@", "w"},
		{object, "price", "1.50"}, {object, "ok", "true"},
		{object, "gone|none|empty|a.c|id|a.b", "7"},
		{object, "Patient/{id}", "Patient/7"}, {object, "{a.b}-{gone|id}!", "x-7!"},
		{object, "G/{gone}|P/{id}|a.b", "P/7"},
		{object, "tags", "u v"}, {object, "people.1.name", "n"}, {object, "people.#.name", "m n"},
		{table, "id", "7"}, {table, "first name", "Ann"}, {table, "a.b", "dot"}, {table, "x|y", "bar"},
		{table, "gone|empty|P/{Id}", "P/7"},
	} {
		if got := factsOf(t, Options{SubjectFrom: []string{c[1]}}, c[0])[0].Subjects; !slices.Equal(got, strings.Fields(c[2])) {
			t.Errorf("%s: got %q, want %q", c[1], got, c[2])
		}
	}
}

func TestEveryFlagReachesTheFact(t *testing.T) {
	facts := factsOf(t, Options{
		StreamFrom: "s", TypeFrom: "t", IDFrom: "i", SubjectFrom: []string{"u", "v"}, ActorFrom: "a",
		LabelFrom: []string{"z=l", "k=t"}, TimeFrom: "w", Optional: []string{"v", "a", "l", "w"},
	}, "s,t,i,u,v,a,l,w\nS,T,1,U,v@example.org,A,L,1970-01-02\nS,T,2,U,,,,\n")
	for i, want := range []string{
		"S T 1 [U v@example.org] A map[k:T z:L] 86400 application/json", "S T 2 [U]  map[k:T] 0 application/json",
	} {
		f := facts[i]
		got := fmt.Sprintf("%v %v %v %v %v %v %v %v", f.Stream, f.Type, f.Id, f.Subjects, f.Actor, f.Labels, f.ValidFrom.GetSeconds(), f.MediaType)
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRowsThatTheDaemonWouldRefuse(t *testing.T) {
	many := make([]string, 65)
	for i := range many {
		many[i] = fmt.Sprint(i)
	}
	for _, c := range []struct {
		o           Options
		value, want string
	}{
		{Options{StreamFrom: "f"}, `null`, `--stream-from "f" is missing`},
		{Options{TypeFrom: "f"}, `""`, "a constant for such rows: --type other"},
		{Options{SubjectFrom: []string{"f"}}, `[]`, `--optional "f"`},
		{Options{TypeFrom: "f"}, `{"MARK":1}`, "an object or a list"},
		{Options{TypeFrom: "f"}, `["MARK",2]`, "an object or a list"},
		{Options{TypeFrom: "x{f}"}, `["MARK",2]`, "an object or a list"},
		{Options{TypeFrom: "f"}, `"MARK@example.org"`, `--type-from "f" holds an e-mail`},
		{Options{IDFrom: "f"}, `"MARK@example.org"`, `--id-from "f" holds an e-mail`},
		{Options{LabelFrom: []string{"k=f"}}, `"MARK@example.org"`, "--label-from holds an e-mail"},
		{Options{ActorFrom: "f"}, `"MARK\u001b"`, `--actor-from "f" holds a control`},
		{Options{SubjectFrom: []string{"f"}}, `"` + strings.Repeat("MARK", 65) + `"`, "--subject-from has 260 bytes"},
		{Options{SubjectFrom: []string{"f"}}, "[" + strings.Join(many, ",") + "]", "limit is 64"},
		{Options{TimeFrom: "f", Times: timetext.Options{Format: "unix"}}, `1700000000000`, "years 1 to 9999"},
	} {
		refused(t, c.o, "{\"f\":1}\n{\"f\":"+c.value+"}\n{MARK", "line 2", c.want)
	}
}

func TestAConstantServesTheRowsThatLackTheField(t *testing.T) {
	o := Options{StreamFrom: "s|c/{c}", Stream: "loose", TypeFrom: "t", Type: "unknown"}
	for _, text := range []string{`{"c":7,"t":"paid"} {"t":null}`, "c,t,n\n7,paid,x\n, ,x\n"} {
		facts := factsOf(t, o, text)
		if got := fmt.Sprint(facts[0].Stream, " ", facts[0].Type, " ", facts[1].Stream, " ", facts[1].Type); got != "c/7 paid loose unknown" {
			t.Errorf("got %s", got)
		}
	}
	refused(t, o, "s,kind\n1,2\n", `--type-from "t"`, "no such column")
	refused(t, o, `{"t":{"MARK":1}}`, "an object or a list")
}

func TestAColumnThatCannotBeFound(t *testing.T) {
	refused(t, Options{StreamFrom: "c"}, "a,b\n1,2\n", "line 1", `--stream-from "c"`, "no such column; spell it", "--columns")
	refused(t, Options{StreamFrom: "ab"}, "Ab,AB\n1,2\n", `--stream-from "ab"`, "letter case")
}

func TestHalfASurrogatePairIsRefusedWhereverItWouldBeReplaced(t *testing.T) {
	for _, o := range []Options{
		{SubjectFrom: []string{"f"}}, {SubjectFrom: []string{"l"}}, {SubjectFrom: []string{"p/{f}"}}, {Personal: []string{"f=n"}}, {ActorFrom: "f"},
		{StreamFrom: "f", Stream: "s"}, {TypeFrom: "f"}, {IDFrom: "f"}, {LabelFrom: []string{"k=f"}},
	} {
		row := func(text string) string {
			return fmt.Sprintf(`{"f":"%s","l":["x","%[1]s"],"n":1}`, text)
		}
		for _, text := range []string{`MARK\ud83d`, `\ude00MARK`, `MARK\ud83d\u0041`, `MARK\ude00\ud83d`} {
			refused(t, o, row(text), "line 1", "surrogate")
		}
		factsOf(t, o, row(`\ud83d\ude00 \ufffd \\ud83d`))
	}
	factsOf(t, Options{SubjectFrom: []string{"f"}}, `{"f":"Ann","other":"\ud800"}`)
}

func TestWrongOptions(t *testing.T) {
	timed := func(times timetext.Options) Options { return Options{TimeFrom: "f", Times: times} }
	for _, o := range []Options{
		{IDFrom: "a{b"}, {IDFrom: "a}"}, {IDFrom: "{}"}, {IDFrom: "a|"}, {SubjectFrom: []string{""}},
		{LabelFrom: []string{"k"}}, {LabelFrom: []string{"k=a", "k=b"}}, {IDFrom: "f", Optional: []string{"f"}},
		{Times: timetext.Options{Zone: "UTC"}}, timed(timetext.Options{Zone: "Mars/Olympus"}), timed(timetext.Options{DST: "never"}),
		timed(timetext.Options{Format: "%d/%m"}), timed(timetext.Options{Format: "dd/mm/yyyy"}), timed(timetext.Options{Format: "%F %T %Z"}),
	} {
		if _, err := New(withDefaults(o)); err == nil {
			t.Errorf("%+v passes", o)
		}
	}
	for _, o := range []Options{{Stream: "s"}, {Type: "t"}} {
		if _, err := New(o); err == nil {
			t.Errorf("%+v passes", o)
		}
	}
}
