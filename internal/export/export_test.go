package export_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/export"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type (
	request  = lacunav1.ExportFactsRequest
	response = lacunav1.ExportFactsResponse
)

const zoe, bob = "Zoë Müller", "Bob Ross"

// fact takes pairs of a subject and a pointer. With an empty pointer she has no part.
func fact(stream, payload string, pairs ...string) *lacunav1.NewFact {
	f := ledgertest.Fact(stream, payload)
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] == "" {
			f.Subjects = append(f.Subjects, pair[0])
		} else {
			f.Personal = append(f.Personal, &lacunav1.PersonalField{Subject: pair[0], Pointer: pair[1]})
		}
	}
	return f
}

// run returns all the responses as one.
func run(t *testing.T, l *ledger.Ledger, req *request) *response {
	t.Helper()
	all := new(response)
	err := export.Facts(t.Context(), l, ledgertest.Tester, req, func(page *response) error {
		proto.Merge(all, page)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func lacks(t *testing.T, r *response, texts ...string) {
	t.Helper()
	wire, _ := proto.Marshal(r)
	for _, text := range texts {
		if strings.Contains(string(wire), text) {
			t.Errorf("the export has %q: %v", text, r)
		}
	}
}

func TestAnExportHasHerValuesAndNobodyElses(t *testing.T) {
	const loan = `{"amount":900,"borrower":{"name":"Bob Ross","income":73519,"currency":"EUR"},"currency":"EUR","guarantors":[{"name":"Zoë"}]}`
	for name, c := range map[string]struct {
		fact      *lacunav1.NewFact
		remainder string
		setApart  bool
	}{
		"both have parts": {
			fact:      fact("s", loan, bob, "/borrower", zoe, "/guarantors/0/name"),
			remainder: `{"amount":900,"borrower":null,"currency":"EUR","guarantors":[{"name":"Zoë"}]}`,
		},
		"only he has a part": {fact: fact("s", `{"a":1,"b":73519}`, bob, "/b", zoe, ""), remainder: `{"a":1,"b":null}`},
		"only she has a part": {
			fact: fact("s", loan, bob, "", zoe, "/guarantors/0/name"), remainder: `{"guarantors":[{"name":"Zoë"}]}`, setApart: true,
		},
		"nobody has a part": {fact: fact("s", loan, bob, "", zoe, ""), setApart: true},
		"a third has no part": {
			fact: fact("s", `{"b":73519,"c":"secret","z":[1, null]}`, bob, "/b", "Cy Young", "", zoe, "/z"), remainder: `{"z":[1, null]}`, setApart: true,
		},
		"his name recurs": {
			fact: fact("s", `{"b":73519,"note":"BOB\nROSS is secret","z":1}`, bob, "/b", zoe, "/z"), remainder: `{"z":1}`, setApart: true,
		},
		"his value recurs": {
			fact: fact("s", `{"b":["secret@example.org"],"cc":"secret@example.org"}`, bob, "/b", zoe, ""), setApart: true,
		},
		"his name is a key": {
			fact: fact("s", `{"Bob Ross":{"income":73519,"z":1}}`, bob, "", zoe, "/Bob Ross/z"), remainder: `{"(name 1 left out)":{"z":1}}`, setApart: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := ledgertest.New(t)
			c.fact.View = []byte("a secret view")
			c.fact.Projection = []byte("a secret projection")
			receipts, err := l.Append(t.Context(), ledgertest.Tester, []*lacunav1.NewFact{c.fact})
			if err != nil {
				t.Fatal(err)
			}
			got := run(t, l, &request{Subject: zoe})
			lacks(t, got, "Bob", "Young", "73519", "secret", string(receipts[0].GetSalt()))
			e := got.GetEntries()[0]
			if string(e.GetRemainder().GetData()) != c.remainder || len(got.GetShared()) != 1 || (len(got.GetSetApart()) == 1) != c.setApart {
				t.Errorf("got %v", got)
			}
			if e.GetType() != "noted" || e.GetRecordedAt() == nil || e.GetErased() != nil {
				t.Errorf("it is not listed as a retained fact, by type and time: %v", e)
			}
			if whole := run(t, l, &request{Stream: "s"}).GetEntries()[0]; string(whole.GetPayload().GetData()) != string(c.fact.GetPayload()) {
				t.Errorf("an export by stream has %v", whole)
			}
		})
	}
}

func TestAFactThatIsOnlyHersComesWhole(t *testing.T) {
	l := ledgertest.New(t)
	f := fact("user-zoe", `{"a": 1, "b": 2}`, zoe, "/a", "customer:17", "/b")
	f.View = []byte("her view")
	f.Actor = zoe
	ledgertest.Append(t, l, f)
	got := run(t, l, &request{Subjects: []string{zoe, "customer:17"}})
	e := got.GetEntries()[0]
	if string(e.GetPayload().GetData()) != `{"a": 1, "b": 2}` || string(e.GetView().GetData()) != "her view" ||
		e.GetActor().GetName() != zoe || e.GetStream() != "user-zoe" || got.Shared != nil || got.GetExportedAt() == nil {
		t.Errorf("got %v", got)
	}
}

func TestNoOtherNameComesAsActorLabelOrStream(t *testing.T) {
	l := ledgertest.New(t)
	acted := fact("desk-carl", "{}", zoe, "")
	acted.Id = "by-carl-1"
	acted.Actor = "Carl Clerk"
	acted.Labels = map[string]string{"by": "CarlClerk", "channel": "web"}
	ledgertest.Append(t, l, acted, fact("user-bob", "{}", zoe, ""), fact("user-bob", "{}", bob, ""),
		fact("müller-family", "{}", zoe, ""), fact("müller-family", "{}", "Max Müller", ""))
	got := run(t, l, &request{Subject: zoe})
	lacks(t, got, "Carl", "carl", "bob")
	if e := got.GetEntries(); len(e) != 3 || e[0].GetLabels()["channel"] != "web" || e[2].GetStream() != "müller-family" {
		t.Errorf("got %v", got)
	}
}

func TestEverySpellingIsTakenAndOtherCasesAreOffered(t *testing.T) {
	l := ledgertest.New(t)
	for _, name := range []string{zoe, "Zoe\u0308 Mu\u0308ller", "Zoë\u00a0Müller", "Zoë Müller ", "ZOË MÜLLER"} {
		ledgertest.Append(t, l, fact("s", "{}", name, ""))
	}
	for _, c := range []struct {
		req    *request
		facts  int
		others []string
	}{
		{&request{Subject: zoe}, 4, []string{"ZOË MÜLLER"}},
		{&request{Subject: zoe, Spellings: lacunav1.Answer_ANSWER_LEAVE}, 4, []string{"ZOË MÜLLER"}},
		{&request{Subject: zoe, Spellings: lacunav1.Answer_ANSWER_TAKE}, 5, nil},
		{&request{Subject: "zoë müller", Spellings: lacunav1.Answer_ANSWER_TAKE}, 5, nil},
		{&request{Subjects: []string{zoe, "ZOË MÜLLER"}}, 5, nil},
	} {
		before := l.Size()
		got := run(t, l, c.req)
		if len(got.GetEntries()) != c.facts || !slices.Equal(got.GetOtherSpellings(), c.others) || l.Size()-before != chain.Seq(c.facts) {
			t.Errorf("%v: %d facts, %d records and the other spellings %q", c.req, len(got.GetEntries()), l.Size()-before, got.GetOtherSpellings())
		}
	}
	err := export.Facts(t.Context(), l, ledgertest.Tester, &request{Subject: "zoë müller"}, nil)
	if !errors.Is(err, fault.ErrNotFound) || !strings.Contains(err.Error(), "another letter case") || strings.Contains(err.Error(), "ller") {
		t.Errorf("got %v", err)
	}
}
