package erasure_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/owed"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "20")
	_ = flag.Set("rapid.shrinktime", "5s")
	_ = flag.Set("rapid.nofailfile", "true")
}

// A model is the plainest reading of what erasures do.
type model struct {
	facts    map[uint64]*modelFact // those that are retained
	all      []uint64
	links    map[uint64][]uint64
	cascaded map[uint64]bool
	holds    map[uint64]*lacunav1.PlaceHoldRequest
	debts    map[debt]bool
}

// A modelFact loses a subject with her part, and its actor with that name.
type modelFact struct {
	stream, actor   string
	subjects, parts []string
	trimmed         bool
	// sent are the subjects that it had at first.
	sent []string
}

// A debt is a fact, a name's part of a fact, or a name.
type debt struct {
	seq  uint64
	name string
}

func (m *model) held(seq uint64) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.holds)), func(h *lacunav1.PlaceHoldRequest) bool {
		return h.GetStream() == m.facts[seq].stream || slices.Contains(h.GetFacts(), seq)
	})
}

func (f *modelFact) cites(name string) bool {
	return f.actor == name || slices.Contains(f.subjects, name)
}

func (m *model) knows(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.facts)), func(f *modelFact) bool { return f.cites(name) })
}

func among(names, set []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(set, name) })
}

func (m *model) owe(seq uint64, parts []string) {
	for _, name := range parts {
		m.debts[debt{seq, name}] = true
	}
	if len(parts) == 0 {
		m.debts[debt{seq: seq}] = true
	}
}

func (m *model) clone() *model {
	c := *m
	c.cascaded = maps.Clone(m.cascaded)
	c.debts = maps.Clone(m.debts)
	c.facts = map[uint64]*modelFact{}
	for seq, f := range m.facts {
		c.facts[seq] = new(*f)
	}
	return &c
}

// erase reports whether the request is refused, and must then be undone. spent are the facts that have lost her parts before.
func (m *model) erase(req *request, person, leftSpellings []string, target, spent []uint64) (refused bool) {
	blocked, asked := false, false
	done := map[uint64]bool{} // she has lost her parts
	owedWhole := map[uint64]bool{}
	for _, seq := range m.all {
		if req.GetCascade() && slices.ContainsFunc(m.links[seq], func(link uint64) bool { return slices.Contains(target, link) }) {
			target = append(target, seq)
		}
		f := m.facts[seq]
		if f == nil || !slices.Contains(target, seq) {
			continue
		}
		hers := among(f.parts, person)
		if len(hers) == 0 && slices.Contains(spent, seq) {
			done[seq] = true
			continue
		}
		others := len(person) > 0 && len(hers) == 0 && len(among(f.subjects, person)) < len(f.subjects)
		switch {
		case others && req.GetOthers() == leave:
			m.owe(seq, nil)
			owedWhole[seq] = true
		case m.held(seq):
			blocked = true
			m.owe(seq, hers)
			owedWhole[seq] = len(hers) == 0
		case len(hers) > 0:
			gone := func(name string) bool { return slices.Contains(hers, name) }
			f.parts = slices.DeleteFunc(slices.Clone(f.parts), gone)
			f.subjects = slices.DeleteFunc(slices.Clone(f.subjects), gone)
			f.trimmed = true
			done[seq] = true
		default:
			asked = asked || others
			delete(m.facts, seq)
			m.cascaded[seq] = req.GetCascade()
		}
	}
	for _, name := range person {
		kept := false
		for seq, f := range m.facts {
			blocked = blocked || f.cites(name) && m.held(seq)
			kept = kept || f.cites(name) && m.held(seq) || slices.Contains(f.subjects, name) && !done[seq]
		}
		m.debts[debt{name: name}] = true
		for _, f := range m.facts {
			if !kept && f.actor == name {
				f.actor = ""
			}
			if !kept {
				f.subjects = slices.DeleteFunc(slices.Clone(f.subjects), func(subject string) bool { return subject == name })
			}
		}
	}
	for _, name := range leftSpellings {
		m.debts[debt{name: name}] = true
		for seq, f := range m.facts {
			if slices.Contains(f.subjects, name) && !owedWhole[seq] && (slices.Contains(f.parts, name) || !slices.Contains(spent, seq)) {
				m.owe(seq, among(f.parts, leftSpellings))
			}
		}
	}
	maps.DeleteFunc(m.debts, func(d debt, _ bool) bool {
		f := m.facts[d.seq]
		if d.seq == 0 {
			return !m.knows(d.name)
		}
		return f == nil || d.name != "" && !slices.Contains(f.parts, d.name)
	})
	return blocked && !req.GetSkipHeld() || asked && req.GetOthers() == unanswered || len(leftSpellings) > 0 && req.GetSpellings() == unanswered
}

func TestErasuresMatchAModel(t *testing.T) {
	names := []string{"Ada", "ADA", "Bob", "Cy"}
	name, stream := rapid.SampledFrom(names), rapid.SampledFrom([]string{"a", "b", "c", "d"})
	answer := rapid.SampledFrom([]lacunav1.Answer{take, take, leave, leave, unanswered})
	rapid.Check(t, func(r *rapid.T) {
		b := newBench(t, erasure.Options{})
		m := &model{
			facts: map[uint64]*modelFact{}, links: map[uint64][]uint64{}, cascaded: map[uint64]bool{},
			holds: map[uint64]*lacunav1.PlaceHoldRequest{}, debts: map[debt]bool{},
		}
		some := func(r *rapid.T) []uint64 {
			return rapid.SliceOfNDistinct(rapid.SampledFrom(m.all), 1, min(2, len(m.all)), rapid.ID).Draw(r, "seqs")
		}
		add := func(r *rapid.T) {
			f := &modelFact{stream: stream.Draw(r, "stream"), actor: name.Draw(r, "actor"), subjects: rapid.SliceOfNDistinct(name, 0, 2, rapid.ID).Draw(r, "subjects")}
			f.sent = f.subjects
			sent := acted(f.actor, fact(f.stream, `[0,1]`, f.subjects...))
			for i, subject := range f.subjects {
				if rapid.Bool().Draw(r, "part") {
					f.parts = append(f.parts, subject)
					sent.Personal = append(sent.Personal, &lacunav1.PersonalField{Subject: subject, Pointer: fmt.Sprint("/", i)})
				}
			}
			if len(m.all) > 0 && rapid.Bool().Draw(r, "derived") {
				sent.DerivedFrom = slices.DeleteFunc(some(r), func(seq uint64) bool { return m.cascaded[seq] })
			}
			seq := b.add(sent)[0]
			m.facts[seq] = f
			m.links[seq] = sent.GetDerivedFrom()
			m.all = append(m.all, seq)
		}
		erase := func(r *rapid.T, req *request, person, leftSpellings []string, target, spent []uint64) {
			req.Cascade = rapid.Bool().Draw(r, "cascade")
			req.SkipHeld = rapid.Bool().Draw(r, "skip held")
			after := m.clone()
			_, err := b.try(req, must(b.Plan(ctx, req)).GetToken())
			if after.erase(req, person, leftSpellings, target, spent) != (err != nil) {
				r.Fatalf("%v: got %v", req, err)
			}
			if err == nil {
				m = after
			}
		}
		eraseSubject := func(r *rapid.T) {
			req := &request{Subject: name.Draw(r, "subject"), Spellings: answer.Draw(r, "spellings"), Others: answer.Draw(r, "others")}
			var person, left []string
			var refs []chain.BlobRef
			for _, name := range names {
				ref, known := b.l.Name(name)
				switch {
				case !known || !strings.EqualFold(name, req.GetSubject()):
				case name == req.GetSubject() || req.GetSpellings() == take:
					person = append(person, name)
					refs = append(refs, ref)
				default:
					left = append(left, name)
				}
			}
			var about, spent []uint64 // erased facts too, since a cascade goes through them
			for _, seq := range m.all {
				f := must(b.l.Entry(chain.Seq(seq))).Fact
				if slices.ContainsFunc(f.Subjects, func(ref chain.BlobRef) bool { return slices.Contains(refs, ref) }) {
					about = append(about, seq)
				}
				if slices.ContainsFunc(f.Parts, func(part chain.PersonalPart) bool { return slices.Contains(refs, f.Subjects[part.Subject]) }) {
					spent = append(spent, seq)
				}
			}
			erase(r, req, person, left, about, spent)
		}
		releaseAll := func(*rapid.T) {
			for _, hold := range slices.Sorted(maps.Keys(m.holds)) {
				b.release(hold)
			}
			clear(m.holds)
		}
		add(r)
		r.Repeat(map[string]func(*rapid.T){
			"append": add, "append more": add, "append yet more": add,
			"hold facts": func(r *rapid.T) {
				h := &lacunav1.PlaceHoldRequest{Facts: some(r)}
				m.holds[b.hold(h)] = h
			},
			"hold a stream": func(r *rapid.T) {
				h := &lacunav1.PlaceHoldRequest{Stream: stream.Draw(r, "stream")}
				m.holds[b.hold(h)] = h
			},
			"release": releaseAll,
			"erase facts": func(r *rapid.T) {
				seqs := some(r)
				erase(r, &request{Facts: seqs}, nil, nil, slices.Clone(seqs), nil)
			},
			"erase a subject": eraseSubject, "erase another": eraseSubject,
			"": func(r *rapid.T) { m.compare(r, b, names) },
		})

		// Every fact and part that is owed is one step away.
		releaseAll(r)
		for _, seq := range must(b.Owed().Erasures(ctx)) {
			b.erase(&request{Rest: uint64(seq), Spellings: take, Others: take})
		}
		for d := range m.debts {
			if d.seq == 0 || b.l.Past().IsErased(chain.Seq(d.seq)) {
				continue
			}
			// Each subject's value is her place among the subjects.
			if d.name == "" || strings.Contains(b.reads(d.seq), fmt.Sprint(slices.Index(m.facts[d.seq].sent, d.name))) {
				r.Fatalf("%v is still there: %v", d, b.get(d.seq))
			}
		}
		if total := must(b.Owed().Total(ctx)); total != must(owed.NewBook(b.l.State).Total(ctx)) {
			r.Fatalf("a book that followed the ledger counts %v, and a new one otherwise", total)
		}
	})
}

func liveSubjects(e *lacunav1.Entry) (names []string) {
	for _, name := range e.GetSubjects() {
		if name.GetName() != "" {
			names = append(names, name.GetName())
		}
	}
	return names
}

func (m *model) compare(r *rapid.T, b *bench, names []string) {
	for _, seq := range m.all {
		e, f := b.get(seq), m.facts[seq]
		if f == nil && e.GetErased() != nil && e.GetRemainder() == nil {
			continue
		}
		if f == nil || (e.GetErased() != nil) != f.trimmed || (e.GetRemainder() != nil) != f.trimmed ||
			e.GetActor().GetName() != f.actor || !slices.Equal(among(f.subjects, liveSubjects(e)), f.subjects) {
			r.Fatalf("fact %d is %v, want %+v", seq, e, f)
		}
	}
	for _, name := range names {
		if b.knows(name) != m.knows(name) {
			r.Fatalf("%s is needed: %v, and known: %v", name, m.knows(name), b.knows(name))
		}
	}
	if total := must(b.Owed().Total(ctx)); total.Owed != uint64(len(m.debts)) {
		r.Fatalf("%d are owed, want %v", total.Owed, m.debts)
	}
}
