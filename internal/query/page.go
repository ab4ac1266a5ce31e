package query

import (
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A page is full at this many entries or bytes. With one more entry of the largest kind, it stays under 4 MiB.
const (
	pageCount = 192
	pageSize  = 256 << 10
)

// Page gathers the entries of one response. It belongs to one goroutine.
type Page struct {
	renderer
	entries []*lacunav1.Entry
	// basis is the ledger's size when the first of them was rendered.
	basis chain.Seq
}

// NewPage returns an empty page.
func (q *Queries) NewPage(include Include) *Page {
	return &Page{renderer: renderer{state: q.state, include: include}}
}

// Full reports whether the page should be sent before another entry is added.
func (p *Page) Full() bool { return len(p.entries) >= pageCount || p.size >= pageSize }

// Add takes an entry, or the error of reading it. It fails unless that can be shown as damage.
func (p *Page) Add(e *committed.Stored, failure error) error {
	if len(p.entries) == 0 {
		p.basis = p.state.Size()
	}
	entry, err := p.render(e, failure)
	if err == nil {
		p.entries = append(p.entries, entry)
	}
	return err
}

// Take empties the page, and must come last before its entries are sent. If an
// erasure has come while they were gathered, it renders the facts again.
func (p *Page) Take() (entries []*lacunav1.Entry, err error) {
	entries = p.entries
	if p.state.ShreddedSince(p.basis) {
		for i := 0; i < len(entries) && err == nil; i++ {
			if entries[i].GetRecord() == nil {
				entries[i], err = p.render(p.state.Stored(chain.Seq(entries[i].GetSeq())))
			}
		}
	}
	p.entries = nil
	p.size = 0
	return entries, err
}
