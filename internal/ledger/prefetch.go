package ledger

import (
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/keytable"
)

// A fact's id, subject and stream are each looked up in tables far larger than
// the processor's cache. A batch starts this many lookups together, so as to
// wait for memory once. Nothing here changes a result.
const prefetchCount = 64

func prefetched[T any](items []T, from int) []T {
	return items[from:min(from+prefetchCount, len(items))]
}

func (b *batch) prefetchIDs(from int) {
	ids := make([]index.Term, 0, prefetchCount)
	for _, fact := range prefetched(b.call.Facts, from) {
		ids = append(ids, b.l.terms.text(tagID, fact.GetId()))
	}
	b.l.index.Prefetch(ids, index.Span{To: b.basis})
}

func (b *batch) prefetchNames(from int) {
	names, drafts := make([]keytable.Key, 0, prefetchCount), prefetched(b.drafts, from)
	for i := range drafts {
		if subjects := b.call.Facts[drafts[i].index].GetSubjects(); len(subjects) > 0 {
			names = append(names, keytable.Text(subjects[0]))
		}
	}
	b.l.names.refs.prefetch(names)
}

func (b *batch) prefetchLinks(k *linker, from int) {
	ids, streams := make([]index.Term, 0, prefetchCount), make([]keytable.Key, 0, prefetchCount)
	drafts := prefetched(b.drafts, from)
	for i := range drafts {
		ids, streams = append(ids, drafts[i].idTerm), append(streams, keytable.Text(drafts[i].entry.Fact.Stream))
	}
	b.l.index.Prefetch(ids, index.Span{From: b.basis, To: k.span.To})
	k.revisions.Prefetch(streams)
}
