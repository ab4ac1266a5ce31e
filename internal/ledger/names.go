package ledger

import (
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keytable"
)

// maxCachedNames keeps each cache of names near 10 MiB.
const maxCachedNames = 110_000

// names spares most facts the hashing and unsealing of their names. An
// erasure of a name empties it, when it is ordered and again when it is shredded.
type names struct {
	refs  cache[nameRef]
	texts cache[string]
	// unread are the names that the chain cites, and that did not open at start.
	unread []chain.BlobRef
}

// A nameRef fills a cache line together with its key.
type nameRef struct {
	id    chain.BlobID
	claim chain.Claim
}

func nameKey(ref *chain.BlobRef) keytable.Key {
	return keytable.Numbers(uint64(ref.Number), ref.KeyCheck)
}

func (n *names) forget() {
	n.refs.forget()
	n.texts.forget()
}

// Name returns a blob for a new fact to cite for a name, unless none opens. Lookups use FindName.
func (l *Ledger) Name(name string) (chain.BlobRef, bool) {
	key := keytable.Text(name)
	ref, ok, generation := l.names.refs.get(key)
	if ok {
		return chain.BlobRef{BlobID: ref.id, Claim: ref.claim, Sharing: chain.SharedName}, true
	}
	blob, ok := l.blobs.Lookup(chain.SharedName, chain.DigestOf([]byte(name)))
	if ok {
		l.names.refs.put(key, nameRef{blob.Ref.BlobID, blob.Ref.Claim}, generation)
	}
	return blob.Ref, ok
}

// nameText is Content for a name.
func (l *Ledger) nameText(e *chain.Entry, ref chain.BlobRef) (string, error) {
	name, ok, generation := l.names.texts.get(nameKey(&ref))
	if ok {
		return name, l.explain(e, ref, nil)
	}
	blob, err := l.Content(e, ref)
	if name = string(blob.Data); err == nil {
		l.names.texts.put(nameKey(&ref), name, generation)
	}
	return name, err
}
