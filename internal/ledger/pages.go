package ledger

import (
	"runtime"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keytable"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// A page ends at this many entries or bytes. With one more entry of the largest kind, it stays under 4 MiB.
	pageCount = 192
	pageSize  = 256 << 10
	// maxPagesAhead bounds what one read renders before it is sent.
	maxPagesAhead = 4
	smallEntry    = 4 << 10
)

// pages renders a read's entries on several cores, and sends them in order.
type pages struct {
	l       *Ledger
	include Include
	send    func(*lacunav1.ReadResponse) error

	filling *page
	ahead   []*page
}

// A page holds entries to send, which take several messages if they are large.
type page struct {
	seqs    []chain.Seq
	encoded [][]byte // nil for an entry that is damaged
	hashes  []chain.Hash
	arena   []byte         // copies, so that a few entries do not keep in memory all that were read with them
	names   []keytable.Key // of the first subjects
	next    *uint64        // the seq that follows the page, if any does

	// The first message, as the ledger stood at size basis or later.
	done     chan struct{}
	basis    chain.Seq
	rendered []*lacunav1.Entry
	err      error
}

// successor returns an empty page with room for as much.
func (p *page) successor() *page {
	n := len(p.seqs)
	return &page{
		seqs: make([]chain.Seq, 0, n), encoded: make([][]byte, 0, n), hashes: make([]chain.Hash, 0, n), names: make([]keytable.Key, 0, len(p.names)),
		arena: make([]byte, 0, len(p.arena)+len(p.arena)/8),
	}
}

// add ends a page when the entry after it is known, so `next` is absent only at the end.
// e is nil if the entry is damaged.
func (p *pages) add(seq chain.Seq, e *Stored) error {
	if full := p.filling; len(full.seqs) == pageCount || len(full.arena) >= pageSize {
		full.next, full.done = new(uint64(seq)), make(chan struct{})
		go func() {
			defer close(full.done)
			p.render(full)
		}()
		p.ahead, p.filling = append(p.ahead, full), full.successor()
		if err := p.drain(min(runtime.GOMAXPROCS(0), maxPagesAhead)); err != nil {
			return err
		}
	}
	p.filling.add(seq, e)
	return nil
}

func (p *page) add(seq chain.Seq, e *Stored) {
	p.seqs = append(p.seqs, seq)
	if e == nil {
		p.encoded = append(p.encoded, nil)
		p.hashes = append(p.hashes, chain.Hash{})
		return
	}
	if len(e.Fact.Subjects) > 0 {
		p.names = append(p.names, nameKey(&e.Fact.Subjects[0]))
	}
	p.arena = append(p.arena, e.Encoded...)
	p.encoded = append(p.encoded, p.arena[len(p.arena)-len(e.Encoded):])
	p.hashes = append(p.hashes, e.Hash)
}

// end sends all that is left. next is the seq of an entry that was left out.
func (p *pages) end(next *uint64) error {
	p.filling.next = next
	p.render(p.filling)
	if err := p.drain(0); err != nil {
		return err
	}
	return p.deliver(p.filling)
}

// wait must come before the read returns, since the ledger may then be closed.
func (p *pages) wait() {
	for _, page := range p.ahead {
		<-page.done
	}
}

func (p *pages) drain(keep int) error {
	for len(p.ahead) > keep {
		first := p.ahead[0]
		<-first.done
		p.ahead[0], p.ahead = nil, p.ahead[1:]
		if err := p.deliver(first); err != nil {
			return err
		}
	}
	return nil
}

func (p *pages) render(page *page) {
	page.basis, page.rendered = p.l.Size(), make([]*lacunav1.Entry, 0, len(page.seqs))
	r := renderer{l: p.l, include: p.include}
	p.l.names.texts.prefetch(page.names)
	var both [2]Stored
	for i := 0; i < len(page.seqs) && r.size < pageSize && page.err == nil; {
		if page.encoded[i] == nil {
			page.rendered = append(page.rendered, r.damaged(page.seqs[i]))
			i++
			continue
		}
		// Two at a time are faster while they are small. Of large ones, the second may not fit.
		entries := both[:1]
		if i > 0 && i+1 < len(page.seqs) && page.encoded[i+1] != nil && r.size/i < smallEntry {
			entries = both[:]
		}
		for j := range entries {
			entries[j].Hash = page.hashes[i+j]
			page.err = firstError(page.err, entries[j].decode(page.seqs[i+j], page.encoded[i+j]))
		}
		if len(entries) == 2 && page.err == nil {
			r.openPayloads(&both[0].Fact, &both[1].Fact)
		}
		for j := 0; j < len(entries) && r.size < pageSize && page.err == nil; i, j = i+1, j+1 {
			var entry *lacunav1.Entry
			entry, page.err = r.render(&entries[j])
			page.rendered = append(page.rendered, entry)
		}
	}
}

func (p *pages) deliver(page *page) error {
	// A page may have waited long for a slow reader, and must not undo an erasure that came meanwhile.
	if chain.Seq(p.l.lastShredding.Load()) >= page.basis {
		p.render(page)
	}
	for ; page.err == nil; p.render(page) {
		n := len(page.rendered)
		if n == len(page.seqs) {
			return p.send(&lacunav1.ReadResponse{Entries: page.rendered, Next: page.next, Origin: p.l.Origin()})
		}
		if err := p.send(&lacunav1.ReadResponse{Entries: page.rendered, Next: new(uint64(page.seqs[n])), Origin: p.l.Origin()}); err != nil {
			return err
		}
		page.seqs, page.encoded, page.hashes = page.seqs[n:], page.encoded[n:], page.hashes[n:]
	}
	return page.err
}
