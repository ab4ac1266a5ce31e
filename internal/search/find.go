package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A response to Find is sent once it is full, or stands for this many entries.
const findPageEntries = 1 << 14

// Find sends, page by page, the facts whose content has the text of a request.
func Find(ctx context.Context, l *state.State, req *lacunav1.FindRequest, send func(*lacunav1.FindResponse) error) error {
	text, err := NewText("text", req.GetText())
	if err != nil {
		return err
	}
	from := chain.Seq(req.GetFrom())
	if err := cmp.Or(l.CheckPosition(req.GetOrigin(), from), l.CheckWithin(from)); err != nil {
		return err
	}
	size := l.Size()
	f := finder{l: l, page: query.New(l).NewPage(query.Include{}), send: send, size: size, sent: from}
	for s, err := range Facts(ctx, l, text, f.sent, size) {
		if err != nil {
			return err
		}
		f.damaged = append(f.damaged, s.Damaged...)
		for _, seq := range s.Matches {
			if err := f.add(seq); err != nil {
				return err
			}
			if f.count > 0 && f.count == req.GetLimit() {
				return f.sendPage(seq + 1)
			}
		}
		if s.Next-f.sent >= findPageEntries && s.Next < size {
			if err := f.sendPage(s.Next); err != nil {
				return err
			}
		}
	}
	return f.sendPage(size)
}

// A finder gathers matches into pages.
type finder struct {
	l          *state.State
	send       func(*lacunav1.FindResponse) error
	size, sent chain.Seq
	count      uint64

	page    *query.Page
	damaged []chain.Seq
}

func (f *finder) add(seq chain.Seq) error {
	if f.page.Full() {
		if err := f.sendPage(seq); err != nil {
			return err
		}
	}
	if f.l.Past().IsErased(seq) {
		return nil // since it was searched
	}
	f.count++
	return f.page.Add(f.l.Stored(seq))
}

// sendPage sends what was found below a seq.
func (f *finder) sendPage(next chain.Seq) error {
	entries, err := f.page.Take()
	if err != nil {
		return err
	}
	retained := slices.DeleteFunc(entries, func(e *lacunav1.Entry) bool { return e.GetErased() != nil })
	page := &lacunav1.FindResponse{Entries: retained, Next: uint64(next), Size: uint64(f.size), Origin: f.l.Origin()}
	for len(f.damaged) > 0 && f.damaged[0] < next {
		page.Damaged = append(page.Damaged, uint64(f.damaged[0]))
		f.damaged = f.damaged[1:]
	}
	f.sent = next
	return f.send(page)
}
