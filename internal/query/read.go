package query

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Read sends the entries that match, as the ledger stood when it was called, a page at a time.
// If a name that may be the filter's subject or stream cannot be read, it fails after the last page.
func (q *Queries) Read(ctx context.Context, req *lacunav1.ReadRequest, send func(*lacunav1.ReadResponse) error) error {
	if err := cmp.Or(req.GetFilter().Check(), q.checkOrigin(req)); err != nil {
		return err
	}
	found := q.lookUp(req.GetFilter())
	others := found.otherSpellings[:min(len(found.otherSpellings), lacunav1.MaxListed)]
	err := q.ReadSelection(ctx, found.Selection, req, func(response *lacunav1.ReadResponse) error {
		response.OtherSpellings = others
		others = nil
		return send(response)
	})
	return cmp.Or(err, found.doubt)
}

// checkOrigin refuses to go on with a read that a restore has overtaken.
func (q *Queries) checkOrigin(req *lacunav1.ReadRequest) error {
	if err := q.state.CheckLink(req.GetOrigin(), req.GetFilter().GetDerivedFrom()); err != nil {
		return err
	}
	if req.GetReverse() && req.From != nil {
		return q.state.CheckSeqs(req.GetOrigin(), req.GetFrom())
	}
	from := chain.Seq(req.GetFrom())
	return cmp.Or(q.state.CheckPosition(req.GetOrigin(), from), q.state.CheckWithin(from))
}

// ReadSelection is Read with a selection in place of the request's filter.
func (q *Queries) ReadSelection(ctx context.Context, s state.Selection, req *lacunav1.ReadRequest, send func(*lacunav1.ReadResponse) error) error {
	moment, err := q.moment(req, s.To)
	if err != nil {
		return err
	}
	s.To = moment.known.Size()
	if at := moment.validAt; at != nil && s.Valid == (state.Interval{}) && !s.TakesRecords() {
		s.Valid = state.Interval{From: at, To: new(at.Add(time.Nanosecond))} // so that the scan can skip what holds at other times
	}
	s.Reverse = req.GetReverse()
	if from := chain.Seq(req.GetFrom()); !s.Reverse {
		s.From = from
	} else if req.From != nil && from < s.To {
		s.To = from + 1
	}

	sendPage := func(page *Page, next *uint64) error {
		entries, err := page.Take()
		if err != nil {
			return err
		}
		return send(&lacunav1.ReadResponse{Entries: entries, Next: next, Origin: q.state.Origin()})
	}
	include := Include{Payload: req.GetPayloads(), Context: req.GetContext()}
	var count uint64
	if s.EveryFact() && !s.Reverse && !moment.asked && s.From < s.To {
		// The stripes stop one seq short of the limit and of the end, so the last page is always the loop's.
		bulk := s
		bulk.To = s.From + chain.Seq(min(uint64(s.To-s.From), cmp.Or(req.GetLimit(), math.MaxUint64))) - 1
		if bulk.To > s.From+pageCount {
			count, err = q.readInStripes(ctx, bulk, include, sendPage)
			if err != nil {
				return err
			}
			s.From = bulk.To
		}
	}
	page := q.NewPage(include)
	for e, failure := range q.state.Scan(ctx, s) {
		seq, err := committed.SeqOf(e, failure)
		if err != nil {
			return err
		}
		if e != nil && !moment.shows(&e.Entry) {
			continue
		}
		// A page is sent once the entry after it is known, so `next` is absent only at the end.
		if count > 0 && count == req.GetLimit() {
			return sendPage(page, new(uint64(seq)))
		}
		if page.Full() {
			if err := sendPage(page, new(uint64(seq))); err != nil {
				return err
			}
		}
		if err := page.Add(e, failure); err != nil {
			return err
		}
		count++
	}
	return sendPage(page, nil)
}

// A moment is the two time axes of a read.
type moment struct {
	asked   bool
	validAt *time.Time
	known   *state.Past
}

func (q *Queries) moment(req *lacunav1.ReadRequest, size chain.Seq) (moment, error) {
	validAt, err := lacunav1.OptionalTime("valid_at", req.GetValidAt())
	if err != nil {
		return moment{}, err
	}
	knownAt, err := lacunav1.OptionalTime("known_at", req.GetKnownAt())
	if knownAt != nil {
		var then chain.Seq
		then, err = q.state.SizeAt(*knownAt)
		size = min(size, then)
	}
	return moment{asked: validAt != nil || knownAt != nil, validAt: validAt, known: q.state.PastAt(size)}, err
}

func (m moment) shows(e *chain.Entry) bool {
	if !m.asked || !e.IsFact() {
		return true
	}
	if m.validAt != nil && !state.HoldsAt(e, *m.validAt) {
		return false
	}
	return !m.known.Superseded(e.Seq)
}
