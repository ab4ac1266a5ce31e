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
	page := query.New(l).NewPage(query.Include{})
	var damaged []chain.Seq
	// sendPage sends what was found below a seq, and sets from to that seq.
	sendPage := func(next chain.Seq) error {
		entries, err := page.Take()
		if err != nil {
			return err
		}
		retained := slices.DeleteFunc(entries, func(e *lacunav1.Entry) bool { return e.GetErased() != nil })
		response := &lacunav1.FindResponse{Entries: retained, Next: uint64(next), Size: uint64(size), Origin: l.Origin()}
		for len(damaged) > 0 && damaged[0] < next {
			response.Damaged = append(response.Damaged, uint64(damaged[0]))
			damaged = damaged[1:]
		}
		from = next
		return send(response)
	}
	var count uint64
	for s, err := range Facts(ctx, l, text, from, size) {
		if err != nil {
			return err
		}
		damaged = append(damaged, s.Damaged...)
		for _, seq := range s.Facts() {
			if page.Full() {
				if err := sendPage(seq); err != nil {
					return err
				}
			}
			if l.Past().IsErased(seq) {
				continue // since it was searched
			}
			if err := page.Add(l.Stored(seq)); err != nil {
				return err
			}
			count++
			if count == req.GetLimit() {
				return sendPage(seq + 1)
			}
		}
		if s.Next-from >= findPageEntries && s.Next < size {
			if err := sendPage(s.Next); err != nil {
				return err
			}
		}
	}
	return sendPage(size)
}
