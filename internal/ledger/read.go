package ledger

import (
	"context"
	"sort"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// SizeAt returns the number of entries that were recorded by a time, inclusive.
func (l *Ledger) SizeAt(t time.Time) (chain.Seq, error) {
	past := l.Past()
	size := sort.Search(int(past.Size()), func(seq int) bool {
		e := past.entry(chain.Seq(seq))
		return e == nil || e.Time().After(t)
	})
	return chain.Seq(size), past.Err()
}

// A moment is the two time axes of a read.
type moment struct {
	asked   bool
	validAt *time.Time
	known   Past
}

func (l *Ledger) moment(req *lacunav1.ReadRequest, size chain.Seq) (m moment, err error) {
	if m.validAt, err = lacunav1.OptionalTime("valid_at", req.GetValidAt()); err != nil {
		return m, err
	}
	knownAt, err := lacunav1.OptionalTime("known_at", req.GetKnownAt())
	if knownAt != nil {
		var then chain.Seq
		then, err = l.SizeAt(*knownAt)
		size = min(size, then)
	}
	m.asked, m.known = m.validAt != nil || knownAt != nil, Past{l: l, span: index.Span{To: size}}
	return m, err
}

func (m *moment) shows(e *chain.Entry) bool {
	if !m.asked || !e.IsFact() {
		return true
	}
	if at, f := m.validAt, &e.Fact; at != nil {
		from := e.Time()
		if f.ValidFrom != nil {
			from = *f.ValidFrom
		}
		if at.Before(from) || f.ValidTo != nil && !at.Before(*f.ValidTo) {
			return false
		}
	}
	_, superseded := m.known.last(number(tagSupersedes, e.Seq))
	return !superseded
}

// checkRead refuses to go on with a read that a restore has overtaken.
func (l *Ledger) checkRead(req *lacunav1.ReadRequest) error {
	if err := l.checkLink(req.GetOrigin(), req.GetFilter().GetDerivedFrom()); err != nil {
		return err
	}
	if req.GetReverse() && req.From != nil {
		return l.CheckSeqs(req.GetOrigin(), req.GetFrom())
	}
	return l.CheckPosition(req.GetOrigin(), chain.Seq(req.GetFrom()))
}

// Read sends the entries that match, as the ledger stood when it was called, a page at a time.
// If a name that may be the filter's subject cannot be read, it fails after the last page.
func (l *Ledger) Read(ctx context.Context, req *lacunav1.ReadRequest, send func(*lacunav1.ReadResponse) error) error {
	if err := l.checkRead(req); err != nil {
		return err
	}
	s, doubt := l.Select(req.GetFilter())
	if err := l.ReadSelection(ctx, s, req, send); err != nil {
		return err
	}
	return doubt
}

// ReadSelection is Read with a selection in place of the request's filter.
func (l *Ledger) ReadSelection(ctx context.Context, s Selection, req *lacunav1.ReadRequest, send func(*lacunav1.ReadResponse) error) error {
	moment, err := l.moment(req, s.To)
	if err != nil {
		return err
	}
	s.To, s.Reverse = moment.known.Size(), req.GetReverse()
	if from := chain.Seq(req.GetFrom()); !s.Reverse {
		s.From = from
	} else if req.From != nil && from < s.To {
		s.To = from + 1
	}

	p := pages{l: l, include: Include{Payload: req.GetPayloads(), Context: req.GetContext()}, send: send, filling: new(page)}
	defer p.wait()
	var count uint64
	for e, err := range l.Scan(ctx, s) {
		seq, damaged := DamagedSeq(err)
		if !damaged {
			if err != nil {
				return err
			}
			if !moment.shows(&e.Entry) {
				continue
			}
			seq = e.Seq
		}
		if count > 0 && count == req.GetLimit() {
			return p.end(new(uint64(seq)))
		}
		if err := p.add(seq, e); err != nil {
			return err
		}
		count++
	}
	return p.end(nil)
}
