package mapping

import (
	"slices"
	"strings"
	"testing"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func personalOf(f *lacunav1.NewFact) string {
	var fields []string
	for _, field := range f.GetPersonal() {
		fields = append(fields, field.GetSubject()+"="+field.GetPointer())
	}
	return strings.Join(fields, " ")
}

func TestPersonalFields(t *testing.T) {
	const object = `{"who":"Ann","id":7,"a":{"b":"x"},"p.q":1,"s/t~":false,"none":null,"blank":" ","list":[ ],"tags":["u",null,"v"],` +
		`"people":[{"name":"Bo","phone":"1","cards":[{"n":1},{"n":2}]},{"name":"Cy"},{},{"name":"Di","phone":"3"}]}`
	const table = "Who,Home Phone,a.b,x|y,empty\nAnn,1,dot,bar,\n"
	for _, c := range [][3]string{
		{object, "who=who", "Ann=/who"}, {object, "who=a", "Ann=/a"}, {object, "who=a.b", "Ann=/a/b"},
		{object, "who=p.q", "Ann=/p.q"}, {object, "who=s/t~", "Ann=/s~1t~0"}, {object, "gone|P?id={id}=a", "P?id=7=/a"},
		{object, "who=gone|none|blank|list|a.b.c|who.x", ""}, {object, "gone=none", ""},
		{object, "who=id|a.b|a|id", "Ann=/a Ann=/id"},
		{object, "who=tags", "Ann=/tags"}, {object, "who=tags.2", "Ann=/tags/2"}, {object, "who=tags.#", "Ann=/tags/0 Ann=/tags/2"},
		{object, "who=people.#.phone", "Ann=/people/0/phone Ann=/people/3/phone"},
		{object, "people.#.name=people.#.phone", "Bo=/people/0/phone Di=/people/3/phone"},
		{object, "c/{people.#.name}=people.#", "c/Bo=/people/0 c/Cy=/people/1 c/Di=/people/3"},
		{object, "people.#.name=people.#.cards.#.n", "Bo=/people/0/cards/0/n Bo=/people/0/cards/1/n"},
		{object, "people.#.phone|who=people.#.name", "1=/people/0/name Ann=/people/1/name 3=/people/3/name"},
		{table, "who=home phone", "Ann=/Home Phone"}, {table, "who=a.b|who", "Ann=/Who Ann=/a.b"},
		{table, "who=x|y", "Ann=/x|y"}, {table, "empty=empty", ""},
	} {
		f := factsOf(t, Options{Personal: []string{c[1]}}, c[0]+c[0])[0]
		if got := personalOf(f); got != c[2] {
			t.Errorf("%s: got %q, want %q", c[1], got, c[2])
		}
		if !slices.Equal(f.GetSubjects(), f.AllSubjects()) || c[2] == "" && len(f.GetSubjects()) > 0 {
			t.Errorf("%s: the subjects are %q", c[1], f.GetSubjects())
		}
	}
}

func TestPersonalFieldsThatCannotBeCut(t *testing.T) {
	for _, c := range [][3]string{
		{"who=phone", `{"phone":"MARK"}`, `"who" is missing or empty`},
		{"who=phone", `{"who":" ","phone":"MARK"}`, `"who" is missing or empty`},
		{"who=phone", `{"who":["MARK","Bo"],"phone":1}`, "2 subjects"},
		{"who=phone", `{"who":{"MARK":1},"phone":1}`, "an object or a list"},
		{"l.#.who=l.#.phone", `{"l":[{"who":"MARK","phone":1},{"phone":2}]}`, "/l/1/phone"},
		{"who=a other=a.b", `{"who":"MARK","other":"Bo","a":{"b":1}}`, `--personal "other=a.b": the pointer "/a/b" overlaps "/a"`},
		{"who=a.0 who=a.#", `{"who":"MARK","a":[1]}`, "overlaps"},
		{"who=phone", `{"who":"MARK","phone":null,"phone":1}`, "the row has a duplicate key"},
		{"who=phone", `{"who":"Bo","phone":"` + strings.Repeat("MARK", 1<<18) + `"}`, "over 1 MiB"},
		{"who=l.#", `{"who":"MARK","l":[` + strings.Repeat("1,", 1024) + `1]}`, "--personal has 1025 fields"},
	} {
		refused(t, Options{Personal: strings.Fields(c[0])}, "{}\n"+c[1], "line 2", c[2])
	}
	refused(t, Options{Personal: []string{"who=fone"}}, "who,phone\nMARK,1\n", `--personal "fone"`, "no such column")
	refused(t, Options{Personal: []string{"who=phone"}}, "who,phone\nMARK,1\n,2\n", "line 3", `"who" is missing`)
	factsOf(t, Options{Personal: []string{"who=fone"}, Optional: []string{"fone"}}, "who,phone\nAnn,1\n")

	for _, specs := range []string{"who", "=a", "who=", "who=P/{a}", "{who=a", "who=a other=a"} {
		if _, err := New(withDefaults(Options{Personal: strings.Fields(specs)})); err == nil {
			t.Errorf("%s passes", specs)
		}
	}
}

func TestNoticesAboutPersonalFields(t *testing.T) {
	for spec, want := range map[string]string{"who=who|phone": "", "who=phone": "takes that row whole", "who=fone": "no row has a value"} {
		m, _, err := check(t, Options{Personal: []string{spec}}, `{"who":"Ann Berg","phone":"1"}`)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(m.Notices(), "\n"); !strings.Contains(got, want) || len(m.Notices()) != min(len(want), 1) {
			t.Errorf("%s: got %q", spec, got)
		}
	}
}

func TestNamesAreStoredAsWritten(t *testing.T) {
	o := Options{StreamFrom: "a", SubjectFrom: []string{"a", "tab", "c/{a}"}, ActorFrom: "a", Personal: []string{"b=phone"}}
	f := factsOf(t, o, `{"a":" Zoe\u0308 ","b":"Zo\u00eb","tab":"Ann\t","phone":1}`)[0]
	const written = " Zoe\u0308 "
	if !slices.Equal(f.GetSubjects(), []string{"Ann", written, "c/Zoe\u0308"}) || f.GetActor() != written || personalOf(f) != written+"=/phone" {
		t.Errorf("got %v", f)
	}
	if f.GetStream() != "Zo\u00eb" {
		t.Errorf("the stream is %q", f.GetStream())
	}
	f = factsOf(t, Options{StreamFrom: "who", ActorFrom: "who"}, "n,who\n1, Ann \n")[0]
	if f.GetStream() != "Ann" || f.GetActor() != " Ann " {
		t.Errorf("got %v", f)
	}
}
