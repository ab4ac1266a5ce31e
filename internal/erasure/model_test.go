package erasure_test

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "20")
	_ = flag.Set("rapid.nofailfile", "true")
}

// A model is the plainest reading of what erasures do. An erased name is "" in the facts that cited it.
type model struct {
	facts    map[uint64]*lacunav1.NewFact // those that are retained
	all      []uint64
	links    map[uint64][]uint64
	cascaded map[uint64]bool
	holds    map[uint64]*lacunav1.PlaceHoldRequest
}

func (m *model) held(seq uint64) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.holds)), func(h *lacunav1.PlaceHoldRequest) bool {
		return h.GetStream() == m.facts[seq].GetStream() || slices.Contains(h.GetFacts(), seq)
	})
}

func cites(f *lacunav1.NewFact, name string) bool {
	return f.GetActor() == name || slices.Contains(f.GetSubjects(), name)
}

// erase reports whether the request is refused.
func (m *model) erase(req *request, target []uint64) (refused bool) {
	var going []uint64
	blocked, nameKept := false, false
	for _, seq := range m.all {
		if req.GetCascade() && slices.ContainsFunc(m.links[seq], func(link uint64) bool { return slices.Contains(target, link) }) {
			target = append(target, seq)
		}
		if f := m.facts[seq]; f != nil && m.held(seq) {
			nameKept = nameKept || req.GetSubject() != "" && cites(f, req.GetSubject())
			blocked = blocked || nameKept || slices.Contains(target, seq)
		} else if f != nil && slices.Contains(target, seq) {
			going = append(going, seq)
		}
	}
	if blocked && !req.GetSkipHeld() {
		return true
	}
	for _, seq := range going {
		delete(m.facts, seq)
		m.cascaded[seq] = req.GetCascade()
	}
	for _, f := range m.facts {
		if !nameKept && f.GetActor() == req.GetSubject() {
			f.Actor = ""
		}
	}
	return false
}

func TestErasuresMatchAModel(t *testing.T) {
	names := []string{"Ada", "Bob", "Cy", "Di"}
	name, stream := rapid.SampledFrom(names), rapid.SampledFrom([]string{"a", "b", "c", "d"})
	rapid.Check(t, func(r *rapid.T) {
		b := newBench(t, erasure.Options{})
		m := model{facts: map[uint64]*lacunav1.NewFact{}, links: map[uint64][]uint64{}, cascaded: map[uint64]bool{}, holds: map[uint64]*lacunav1.PlaceHoldRequest{}}
		some := func(r *rapid.T) []uint64 {
			return rapid.SliceOfNDistinct(rapid.SampledFrom(m.all), 1, min(2, len(m.all)), rapid.ID).Draw(r, "seqs")
		}
		add := func(r *rapid.T) {
			f := acted(name.Draw(r, "actor"), fact(stream.Draw(r, "stream"), "x", rapid.SliceOfNDistinct(name, 0, 2, rapid.ID).Draw(r, "subjects")...))
			if len(m.all) > 0 && rapid.Bool().Draw(r, "derived") {
				f.DerivedFrom = slices.DeleteFunc(some(r), func(seq uint64) bool { return m.cascaded[seq] })
			}
			seq := b.add(f)[0]
			m.facts[seq], m.links[seq], m.all = f, f.GetDerivedFrom(), append(m.all, seq)
		}
		erase := func(r *rapid.T, req *request, target []uint64) {
			req.Cascade, req.SkipHeld = rapid.Bool().Draw(r, "cascade"), rapid.Bool().Draw(r, "skip held")
			if _, err := b.try(req, must(b.Plan(ctx, req)).GetToken()); m.erase(req, target) != (err != nil) {
				r.Fatalf("%v: got %v", req, err)
			}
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
			"release": func(*rapid.T) {
				for hold := range m.holds {
					b.release(hold)
				}
				clear(m.holds)
			},
			"erase facts": func(r *rapid.T) {
				seqs := some(r)
				erase(r, &request{Facts: seqs}, slices.Clone(seqs))
			},
			"erase a subject": func(r *rapid.T) {
				subject := name.Draw(r, "subject")
				var about []uint64 // erased facts too, since a cascade goes through them
				if ref, ok := b.l.Name(subject); ok {
					about = slices.DeleteFunc(slices.Clone(m.all), func(seq uint64) bool {
						return !slices.Contains(must(b.l.Entry(chain.Seq(seq))).Fact.Subjects, ref)
					})
				}
				erase(r, &request{Subject: subject}, about)
			},
			"": func(r *rapid.T) {
				for _, seq := range m.all {
					if e, f := b.get(seq), m.facts[seq]; (e.GetErased() == nil) != (f != nil) || e.GetActor().GetName() != f.GetActor() {
						r.Fatalf("fact %d is %v, want %v", seq, e, f)
					}
				}
				for _, name := range names {
					needed := slices.ContainsFunc(slices.Collect(maps.Values(m.facts)), func(f *lacunav1.NewFact) bool { return cites(f, name) })
					if b.knows(name) != needed {
						r.Fatalf("%s is needed: %v, and known: %v", name, needed, !needed)
					}
				}
			},
		})
	})
}
