package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A response to Find is sent once it is full, or stands for this many entries.
const findPageEntries = 1 << 14

// Find sends, page by page, the facts whose content has the text of a request, and the streams whose names have it.
func Find(ctx context.Context, l *state.State, req *lacunav1.FindRequest, send func(*lacunav1.FindResponse) error) error {
	text, err := NewText("text", req.GetText())
	if err != nil {
		return err
	}
	from := chain.Seq(req.GetFrom())
	if err := cmp.Or(l.CheckPosition(req.GetOrigin(), from), l.CheckWithin(from)); err != nil {
		return err
	}
	r := results{state: l, text: text, send: send, from: from, size: l.Size(), page: query.New(l).NewPage(query.Include{})}
	words := names.AppendWords(nil, req.GetText())
	var count uint64
	for found, err := range stretches(ctx, l, []*Text{text}, &words, from, r.size) {
		if err != nil {
			return err
		}
		s := found[0]
		r.damaged = append(r.damaged, s.Damaged...)
		r.streams = append(r.streams, s.streams...)
		for _, seq := range s.Facts() {
			if r.page.Full() {
				if err := r.sendBelow(ctx, seq); err != nil {
					return err
				}
			}
			if l.Past().IsErased(seq) {
				continue // since it was searched
			}
			if err := r.page.Add(l.Stored(seq)); err != nil {
				return err
			}
			count++
			if count == req.GetLimit() {
				return r.sendBelow(ctx, seq+1)
			}
		}
		due := s.Next-r.from >= findPageEntries || len(r.streams) >= lacunav1.MaxListed
		if due && s.Next < r.size {
			if err := r.sendBelow(ctx, s.Next); err != nil {
				return err
			}
		}
	}
	return r.sendBelow(ctx, r.size)
}

// results are what Find has found and not yet sent.
type results struct {
	state *state.State
	text  *Text
	send  func(*lacunav1.FindResponse) error
	// from is where the next response begins, and size is the ledger's when the search began.
	from, size chain.Seq

	page             *query.Page
	damaged, streams []chain.Seq
}

// sendBelow sends what was found below a seq, but for what has been erased since.
func (r *results) sendBelow(ctx context.Context, next chain.Seq) error {
	response := &lacunav1.FindResponse{Next: uint64(next), Size: uint64(r.size), Origin: r.state.Origin()}
	for ; len(r.damaged) > 0 && r.damaged[0] < next; r.damaged = r.damaged[1:] {
		response.Damaged = append(response.Damaged, uint64(r.damaged[0]))
	}
	for ; len(r.streams) > 0 && r.streams[0] < next; r.streams = r.streams[1:] {
		name, err := r.streamOf(r.streams[0])
		if err == nil {
			response.Streams = append(response.Streams, name)
		} else if !fault.IsErased(err) {
			return err
		}
	}
	entries, err := r.page.Take()
	if err != nil {
		return err
	}
	response.Entries = slices.DeleteFunc(entries, func(e *lacunav1.Entry) bool { return !r.stillMatches(ctx, e) })
	r.from = next
	return r.send(response)
}

func (r *results) streamOf(seq chain.Seq) (string, error) {
	e, err := r.state.Entry(seq)
	if err != nil {
		return "", err
	}
	return r.state.StreamText(e)
}

// stillMatches searches a fact again if it has lost a part meanwhile, since the match would tell what that held.
func (r *results) stillMatches(ctx context.Context, found *lacunav1.Entry) bool {
	if found.GetRemainder() == nil {
		return found.GetErased() == nil
	}
	e, err := r.state.Entry(chain.Seq(found.GetSeq()))
	if err != nil || !r.state.ErasedSince(e, r.size) {
		return true
	}
	return MayMatch(ctx, r.state, r.text, InsideWord)(e)
}
