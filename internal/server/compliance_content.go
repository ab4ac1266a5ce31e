package server

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/search"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A response to Find is sent once it has this many bytes, or stands for this many entries.
const (
	findPageSize    = 256 << 10
	findPageEntries = 1 << 14
)

func (complianceService) Find(req *lacunav1.FindRequest, stream lacunav1.ComplianceService_FindServer) error {
	text, err := search.NewText("text", req.GetText())
	if err != nil {
		return err
	}
	l := callOf(stream.Context()).tenant.ledger
	if err := l.CheckPosition(req.GetOrigin(), chain.Seq(req.GetFrom())); err != nil {
		return err
	}
	size := l.Size()
	f := finder{l: l, send: stream.Send, size: size, sent: min(chain.Seq(req.GetFrom()), size)}
	for s, err := range search.Facts(stream.Context(), l, text, f.sent, size) {
		if err != nil {
			return err
		}
		f.damaged = append(f.damaged, s.Damaged...)
		for _, seq := range s.Matches {
			if err := f.add(seq); err != nil {
				return err
			} else if f.count > 0 && f.count == req.GetLimit() {
				return f.flush(seq + 1)
			}
		}
		if s.Next-f.sent >= findPageEntries && s.Next < size {
			if err := f.flush(s.Next); err != nil {
				return err
			}
		}
	}
	return f.flush(size)
}

// A finder gathers matches into pages.
type finder struct {
	l          *ledger.Ledger
	send       func(*lacunav1.FindResponse) error
	size, sent chain.Seq
	count      uint64

	// entries are as the ledger stood at size basis or later.
	basis   chain.Seq
	entries []*lacunav1.Entry
	damaged []chain.Seq
	bytes   int
}

func (f *finder) add(seq chain.Seq) error {
	if f.bytes >= findPageSize {
		if err := f.flush(seq); err != nil {
			return err
		}
	}
	if len(f.entries) == 0 {
		f.basis = f.l.Size()
	}
	e, err := f.l.Get(seq, ledger.Include{})
	if err == nil && e.GetErased() == nil { // it may have been erased since it was searched
		f.entries, f.bytes, f.count = append(f.entries, e), f.bytes+proto.Size(e), f.count+1
	}
	return err
}

// flush sends what was found below a seq.
func (f *finder) flush(next chain.Seq) error {
	if err := f.l.Refresh(f.entries, f.basis, ledger.Include{}); err != nil {
		return err
	}
	retained := slices.DeleteFunc(f.entries, func(e *lacunav1.Entry) bool { return e.GetErased() != nil })
	page := &lacunav1.FindResponse{Entries: retained, Next: uint64(next), Size: uint64(f.size), Origin: f.l.Origin()}
	for ; len(f.damaged) > 0 && f.damaged[0] < next; f.damaged = f.damaged[1:] {
		page.Damaged = append(page.Damaged, uint64(f.damaged[0]))
	}
	f.entries, f.bytes, f.sent = nil, 0, next
	return f.send(page)
}
