package ledger

import (
	"encoding/binary"
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/keytable"
)

// maxRevisions bounds the cache of streams' revisions, at about 25 MiB.
const maxRevisions = 450_000

// A linker turns submissions into the next entries. It is ahead of the head by
// the group that it is linking, and is the history that their rules see.
type linker struct {
	Past // ends before the submission being tried

	// basis is the size that the submission was prepared at, when all its blobs were alive.
	basis chain.Seq

	now       int64
	tree      chain.Tree
	revisions keytable.Table[uint64]

	// The group so far.
	first   chain.Seq
	entries []byte
	blobs   [][]byte
	nodes   []tlog.Hash
	orders  []*chain.Entry

	// The submission so far, which a refusal undoes.
	next     chain.Seq
	previous chain.Hash
	leaves   []tlog.Hash
	postings []index.Posting
	records  []*chain.Entry
	shared   []blobstore.Sealed
	moved    []keytable.Key
}

// init takes up the chain where the files end, and completes the head.
func (k *linker) init(l *Ledger) (err error) {
	*k = linker{Past: Past{l: l}}
	h := l.head.Load()
	if k.tree, err = chain.LoadTree(h.applied(), l); err != nil {
		return err
	}
	// loadKey has held this entry against the signed checkpoint.
	entries, err := l.fetch([]chain.Seq{h.applied() - 1})
	if err != nil {
		return err
	}
	var last Stored
	if err := last.decode(h.applied()-1, entries[0]); err != nil {
		return err
	}
	for _, encoded := range h.tail {
		previous := chain.HashEntry(last.Encoded)
		if err := last.decode(last.Seq+1, encoded); err != nil {
			return err
		}
		if last.Previous != previous {
			return &DamagedEntryError{last.Seq, errors.New("in the journal, it does not follow the entry before it")}
		}
		k.tree.Add(tlog.RecordHash(encoded), k.keepNode)
	}
	k.next, k.span.To, k.previous, k.now = h.size, h.size, chain.HashEntry(last.Encoded), last.RecordedAt
	h.last = k.previous
	h.recordedAt, h.nodes, h.signed = k.now, k.nodes, &signedTree{tree: k.tree.Clone()}
	return nil
}

func (k *linker) keepNode(level int, root tlog.Hash) {
	if level >= storedLevel {
		k.nodes = append(k.nodes, root)
	}
}

func (k *linker) begin() {
	k.first, k.entries, k.blobs, k.nodes = k.next, k.entries[:0], nil, nil
	k.now = max(k.now, k.l.options.Now().UnixNano())
	if k.revisions.Len() > maxRevisions {
		k.revisions.Clear() // only between groups: the index cannot answer for entries being linked
	}
}

// end returns the group, or nil if it is empty.
func (k *linker) end() *group {
	if k.next == k.first {
		return nil
	}
	record := journal.Record{First: k.first, Next: k.next, Frame: joinGroup(k.blobs, k.entries)}
	g := &group{record, k.now, k.previous, k.tree.Clone(), k.nodes, k.orders}
	k.blobs, k.orders = nil, nil
	return g
}

// rest gives back the memory that a busy spell needed.
func (k *linker) rest() {
	if k.next == k.first {
		k.revisions, k.entries, k.leaves, k.postings, k.moved = keytable.Table[uint64]{}, nil, nil, nil, nil
	}
}

// try links a submission whole, or leaves no trace of it.
func (k *linker) try(link func(*linker) error) error {
	k.basis, k.err = 0, nil
	k.leaves, k.postings, k.moved, k.records, k.shared = k.leaves[:0], k.postings[:0], k.moved[:0], nil, nil
	previous, entries, blobs := k.previous, len(k.entries), len(k.blobs)

	err := link(k)
	if k.err != nil {
		err = k.err
	}
	if err != nil {
		k.next, k.previous, k.entries, k.blobs = k.span.To, previous, k.entries[:entries], k.blobs[:blobs]
		for _, stream := range k.moved {
			revision, _ := k.revisions.Get(stream)
			k.revisions.Set(stream, revision-1)
		}
		return err
	}

	for _, leaf := range k.leaves {
		k.tree.Add(leaf, k.keepNode)
	}
	k.l.index.Add(k.postings, k.next)
	k.span.To = k.next
	for _, b := range k.shared {
		k.l.blobs.Share(b)
	}
	for _, e := range k.records {
		k.l.standing.Apply(e)
		if kind := e.Kind(); kind == chain.KindErasure || kind == chain.KindExpiry {
			k.l.lastShredding.Store(uint64(e.Seq))
			k.orders = append(k.orders, e)
		}
	}
	return nil
}

// add gives e the next place, if the rules let it have it, and returns its hash.
func (k *linker) add(e *chain.Entry) (chain.Hash, error) {
	e.Seq, e.RecordedAt = k.next, k.now
	if err := (chain.Rules{History: k, Standing: k.l.standing}).Check(e); err != nil {
		return chain.Hash{}, err
	}
	return k.addChecked(e)
}

func (k *linker) addChecked(e *chain.Entry) (chain.Hash, error) {
	e.Seq, e.RecordedAt, e.Previous = k.next, k.now, k.previous
	start := len(k.entries) + 2
	entries, err := e.Append(append(k.entries, 0, 0))
	if err != nil {
		return chain.Hash{}, err
	}
	encoded := entries[start:]
	binary.LittleEndian.PutUint16(entries[start-2:], uint16(len(encoded)))
	k.entries, k.next, k.previous = entries, k.next+1, chain.HashEntry(encoded)
	k.leaves = append(k.leaves, tlog.RecordHash(encoded))
	k.postings = k.l.terms.appendPostings(k.postings, e)
	if e.IsFact() {
		stream := keytable.Text(e.Fact.Stream)
		k.revisions.Set(stream, e.Fact.Revision)
		k.moved = append(k.moved, stream)
	} else {
		k.records = append(k.records, e)
	}
	return k.previous, nil
}

// carry puts sealed records into the group.
func (k *linker) carry(records []byte) { k.blobs = append(k.blobs, records) }

// share returns the live shared blob with the content of a freshly sealed one:
// that one, unless another caller was first.
func (k *linker) share(fresh blobstore.Sealed, record []byte) blobstore.Sealed {
	if first, ok := k.l.blobs.Lookup(fresh.Ref.Sharing, fresh.Digest); ok {
		// Lookup learns of an erasure only once that is durable.
		if _, shredded := k.shreddedSince(k.first, first.Ref.Number); !shredded {
			return first
		}
	}
	k.shared = append(k.shared, fresh)
	k.carry(record)
	return fresh
}

// since reports whether an entry linked after the submission's basis has the term.
func (k *linker) since(term index.Term) bool {
	if k.basis == k.span.To {
		return false
	}
	_, ok := k.l.index.Last(term, index.Span{From: k.basis, To: k.span.To})
	return ok
}

// Revision is [Past.Revision] with a cache, which also knows of the entries being linked.
func (k *linker) Revision(stream string) uint64 {
	key := keytable.Text(stream)
	revision, ok := k.revisions.Get(key)
	if !ok {
		if revision = k.Past.Revision(stream); k.err == nil {
			k.revisions.Set(key, revision)
		}
	}
	return revision
}

// Shredded is [Past.Shredded], and need look back only to the basis.
func (k *linker) Shredded(blob chain.BlobNumber) bool {
	_, ok := k.shreddedSince(k.basis, blob)
	return ok
}
