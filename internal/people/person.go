package people

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxPage keeps a page of the largest entries in one message.
const maxPage = 25

// A place is where a fact stands among the others: by its date, and then by its seq.
type place struct {
	date time.Time
	seq  chain.Seq
}

func placeOf(fact *chain.Entry) place {
	if from := fact.Fact.ValidFrom; from != nil {
		return place{*from, fact.Seq}
	}
	return place{fact.Time(), fact.Seq}
}

func oldestFirst(a, b place) int { return cmp.Or(a.date.Compare(b.date), cmp.Compare(a.seq, b.seq)) }
func newestFirst(a, b place) int { return oldestFirst(b, a) }

// A tally adds up one person's facts.
type tally struct {
	ledger  *state.State
	past    *state.Past
	req     *lacunav1.GetPersonRequest
	resp    *lacunav1.GetPersonResponse
	numbers []chain.BlobNumber

	types    map[string]*lacunav1.Total
	years    map[int]uint64
	blockers map[chain.Seq]*lacunav1.Blocker
	// page has the facts that come next after beyond, which is nil at either end.
	page   *first[place]
	beyond *place
}

// Describe adds up the facts about a person, and returns a page of them.
func Describe(ctx context.Context, ledger *state.State, req *lacunav1.GetPersonRequest) (*lacunav1.GetPersonResponse, error) {
	t, err := newTally(ledger, req)
	if err != nil {
		return nil, err
	}
	t.lookUp()
	for stored, err := range ledger.Scan(ctx, state.Selection{To: t.past.Size(), Subjects: t.numbers}) {
		seq, damaged := fault.DamagedSeq(err)
		switch {
		case damaged:
			t.addDamaged(seq)
		case err != nil:
			return nil, err
		default:
			t.add(&stored.Entry)
		}
	}
	t.total()
	if req.GetTotalsOnly() {
		return t.resp, nil
	}
	return t.resp, t.render()
}

func newTally(ledger *state.State, req *lacunav1.GetPersonRequest) (*tally, error) {
	err := cmp.Or(checkNames("subject", req.GetSubjects()), req.GetDated().Check("dated"), ledger.CheckLink(req.GetOrigin(), req.GetBeyond()))
	if err != nil {
		return nil, err
	}
	t := &tally{
		ledger: ledger, past: ledger.Past(), req: req, resp: &lacunav1.GetPersonResponse{Origin: ledger.Origin()},
		numbers: []chain.BlobNumber{}, types: map[string]*lacunav1.Total{}, years: map[int]uint64{}, blockers: map[chain.Seq]*lacunav1.Blocker{},
		page: newFirst(int(min(cmp.Or(req.GetLimit(), maxPage), maxPage)), newestFirst),
	}
	if req.GetNewer() {
		t.page.order = oldestFirst
	}
	if req.GetBeyond() != 0 {
		e, err := ledger.Entry(chain.Seq(req.GetBeyond()))
		if err != nil {
			return nil, err
		}
		t.beyond = new(placeOf(e))
	}
	return t, nil
}

// lookUp finds her names, their other cases, and the holds on them.
func (t *tally) lookUp() {
	others := map[string]bool{}
	for _, subject := range t.req.GetSubjects() {
		found := t.ledger.FindName(subject)
		t.numbers = append(t.numbers, found.Numbers()...)
		t.resp.Spellings = append(t.resp.Spellings, totalOf(t.ledger, subject, found))
		t.resp.Unsure = t.resp.GetUnsure() || found.Doubt() != nil
		for _, other := range found.OtherSpellings() {
			others[other] = true
		}
		for _, hold := range t.ledger.HoldsOnNamesakes(subject) {
			t.blockers[hold] = &lacunav1.Blocker{Seq: uint64(hold), Kind: string(chain.KindHold)}
		}
	}
	for _, subject := range t.req.GetSubjects() {
		delete(others, names.Spelling(subject))
	}
	for _, other := range head(slices.Sorted(maps.Keys(others))) {
		t.resp.OtherSpellings = append(t.resp.OtherSpellings, totalOf(t.ledger, other, t.ledger.FindName(other)))
	}
}

func head[T any](items []T) []T { return items[:min(len(items), lacunav1.MaxListed)] }

func (t *tally) addDamaged(seq chain.Seq) {
	t.resp.Damaged++
	t.resp.DamagedSeqs = head(append(t.resp.DamagedSeqs, uint64(seq)))
}

func (t *tally) add(e *chain.Entry) {
	at := placeOf(e)
	retained := !t.past.IsErased(e.Seq)
	shared := retained && slices.ContainsFunc(e.Fact.Subjects, func(name chain.BlobRef) bool { return !slices.Contains(t.numbers, name.Number) })
	t.resp.Facts++
	t.years[at.date.UTC().Year()]++
	t.addType(e.Fact.Type)
	if retained {
		t.addBlockers(e)
	} else {
		t.resp.Erased++
	}
	if shared {
		t.resp.Shared++
	}
	if t.req.GetShared() && !shared || t.req.GetRetained() && !retained || !t.chooses(e.Fact.Type, at.date) {
		return
	}
	t.resp.Matching++
	if t.beyond == nil || t.page.order(*t.beyond, at) < 0 {
		t.page.add(at)
	}
}

func (t *tally) chooses(factType string, date time.Time) bool {
	from, to := t.req.GetDated().GetFrom(), t.req.GetDated().GetTo()
	inPeriod := (from == nil || !date.Before(from.AsTime())) && (to == nil || date.Before(to.AsTime()))
	return inPeriod && (t.req.GetType() == "" || t.req.GetType() == factType)
}

func (t *tally) addType(name string) {
	if t.types[name] == nil && len(t.types) < lacunav1.MaxListed {
		// A copy, since one string would keep all the entries that were read with it.
		name = strings.Clone(name)
		t.types[name] = &lacunav1.Total{Name: name}
	}
	if total := t.types[name]; total != nil {
		total.Facts++
	}
}

// addBlockers counts a rule whose start cannot be read as keeping the fact, as an erasure does.
func (t *tally) addBlockers(e *chain.Entry) {
	for _, by := range t.ledger.Standing().Blockers(e.Footprint(), t.ledger.Clock().UnixNano(), t.past.LastOfType) {
		if t.blockers[by.Seq] == nil {
			t.blockers[by.Seq] = &lacunav1.Blocker{Seq: uint64(by.Seq), Kind: string(by.Kind()), Policy: by.Record.GetRetention().GetPolicy()}
		}
		t.blockers[by.Seq].Facts++
	}
}

func (t *tally) total() {
	t.resp.Types = slices.SortedFunc(maps.Values(t.types), func(a, b *lacunav1.Total) int {
		return cmp.Or(cmp.Compare(b.GetFacts(), a.GetFacts()), strings.Compare(a.GetName(), b.GetName()))
	})
	for _, year := range slices.Sorted(maps.Keys(t.years)) {
		t.resp.Years = append(t.resp.Years, &lacunav1.Total{Name: strconv.Itoa(year), Facts: t.years[year]})
	}
	for _, seq := range head(slices.Sorted(maps.Keys(t.blockers))) {
		t.resp.Blockers = append(t.resp.Blockers, t.blockers[seq])
	}
}

func (t *tally) render() (err error) {
	places := t.page.sorted()
	if t.req.GetNewer() {
		slices.Reverse(places)
		t.resp.Skipped = uint64(t.page.seen - len(places))
	} else {
		t.resp.Skipped = t.resp.GetMatching() - uint64(t.page.seen)
	}
	page := query.New(t.ledger).NewPage(query.Include{})
	for _, at := range places {
		if err := page.Add(t.ledger.Stored(at.seq)); err != nil {
			return err
		}
	}
	t.resp.Entries, err = page.Take()
	return err
}
