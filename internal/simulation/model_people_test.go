package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A part is one subject's personal value in a fact.
type part struct {
	subject, value string
	number         chain.BlobNumber
	secrecy
}

// spelling and person know as much of names as the simulation's own need.
func spelling(name string) string { return strings.Join(strings.Fields(name), " ") }
func person(name string) string   { return strings.ToLower(spelling(name)) }

// streamOf is a stream that is named after a person.
func streamOf(name string) string {
	return "of-" + mark + strings.ReplaceAll(person(name)[len(mark):], " ", "-")
}

// render returns a payload with personal fields as it is now.
func (f *fact) render() []byte {
	payload := fmt.Appendf(nil, `{"amount": 100, "note": "%s %s"`, mark, f.GetId())
	for i, p := range f.parts {
		if p.erased {
			payload = fmt.Appendf(payload, `, "p%d": null`, i)
		} else {
			payload = fmt.Appendf(payload, `, "p%d": %q`, i, p.value)
		}
	}
	return append(payload, '}')
}

func (f *fact) partOf(subject string) *part {
	for _, p := range f.parts {
		if p.subject == subject {
			return p
		}
	}
	return nil
}

// about returns the subjects that the fact has not let go of with their parts.
func (f *fact) about() []string {
	return slices.DeleteFunc(slices.Clone(f.GetSubjects()), func(name string) bool {
		p := f.partOf(name)
		return p != nil && p.erased
	})
}

func (f *fact) isIn(stream string) bool { return f.GetStream() == stream && !f.nameless }

// isCoveredBy says what a hold must cover at least.
func (f *fact) isCoveredBy(hold *lacunav1.PlaceHoldRequest) bool {
	isHer := func(name string) bool { return person(name) == person(hold.GetSubject()) }
	return slices.Contains(hold.GetFacts(), uint64(f.seq)) || f.isIn(hold.GetStream()) || slices.ContainsFunc(f.about(), isHer)
}

// A piece is a part of a fact, or the whole of it if part is nil.
type piece struct {
	*fact
	part *part
}

func (p piece) state() *secrecy {
	if p.part != nil {
		return &p.part.secrecy
	}
	return &p.secrecy
}

func (p piece) String() string {
	if p.part != nil {
		return fmt.Sprint("part of ", p.seq)
	}
	return fmt.Sprint(p.seq)
}

// pieces returns the whole of each fact, and each of its parts.
func (m *model) pieces() (all []piece) {
	for _, f := range m.facts {
		all = append(all, piece{fact: f})
		for _, p := range f.parts {
			all = append(all, piece{f, p})
		}
	}
	return all
}

// pieceOf returns the part of a fact that is among some blobs, or else the whole.
func pieceOf(f *fact, blobs []uint64) piece {
	for _, p := range f.parts {
		if slices.Contains(blobs, uint64(p.number)) {
			return piece{f, p}
		}
	}
	return piece{fact: f}
}

// An order is what an erasure is to take. owed is what it must record as left, if it is by subject.
type order struct {
	bySubject   bool
	taken, owed []piece
}

func (m *model) inOrder() []*fact {
	known := slices.DeleteFunc(slices.Clone(m.facts), func(f *fact) bool { return f.seq == 0 })
	slices.SortFunc(known, func(a, b *fact) int { return cmp.Compare(a.seq, b.seq) })
	return known
}

// target returns what an erasure is to do, by the letter of the manual. owed is the list of the erasure that `rest` names.
func (m *model) target(req *lacunav1.ErasureRequest, owed []*entryv1.Owed, held func(*fact) bool) *order {
	o := &order{bySubject: req.GetSubject() != ""}
	reached := map[uint64]bool{}
	for _, f := range m.inOrder() {
		seq := uint64(f.seq)
		reached[seq] = slices.Contains(req.GetFacts(), seq) || f.isIn(req.GetStream()) ||
			req.GetCascade() && slices.ContainsFunc(f.GetDerivedFrom(), func(from uint64) bool { return reached[from] })
		aim, aimed, left := piece{fact: f}, reached[seq], false
		if o.bySubject {
			aim, aimed, left = aimAtSubject(req, f)
		}
		if i := slices.IndexFunc(owed, func(o *entryv1.Owed) bool { return o.GetSeq() == seq }); i >= 0 {
			aim = pieceOf(f, owed[i].GetParts())
			aimed = !aim.state().erased
		}
		switch {
		case !aimed || f.erased:
		case left || held(f):
			o.owed = append(o.owed, aim)
		default:
			o.taken = append(o.taken, aim)
		}
	}
	return o
}

// aimAtSubject returns what a fact has of the subject, and whether an answer says to leave that.
func aimAtSubject(req *lacunav1.ErasureRequest, f *fact) (aim piece, aimed, left bool) {
	about := f.about()
	i := slices.IndexFunc(about, func(name string) bool { return person(name) == person(req.GetSubject()) })
	if i < 0 {
		return aim, false, false
	}
	aim = piece{f, f.partOf(about[i])}
	otherCase := spelling(about[i]) != spelling(req.GetSubject())
	shared := aim.part == nil && len(about) > 1
	left = otherCase && req.GetSpellings() == lacunav1.Answer_ANSWER_LEAVE || shared && req.GetOthers() == lacunav1.Answer_ANSWER_LEAVE
	return aim, true, left
}
