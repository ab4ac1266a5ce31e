package ledger

import (
	"github.com/lacuna-ledger/lacuna/chain"
)

// maxCachedNames keeps each cache of names near 10 MiB.
const maxCachedNames = 110_000

// names spares most facts the hashing and unsealing of their names. An
// erasure of a name empties it, when it is ordered and again when it is shredded.
type names struct {
	refs  cache[textKey, chain.BlobRef]
	texts cache[chain.BlobID, string]
}

func (n *names) forget() {
	n.refs.forget()
	n.texts.forget()
}

// Name returns the blob of a subject's or actor's name, unless there is none or it is erased.
func (l *Ledger) Name(name string) (chain.BlobRef, bool) {
	key := keyOf(name)
	ref, ok, generation := l.names.refs.get(key)
	if ok {
		return ref, true
	}
	blob, ok := l.blobs.Lookup(chain.SharedName, chain.DigestOf([]byte(name)))
	if ok {
		l.names.refs.put(key, blob.Ref, generation)
	}
	return blob.Ref, ok
}

// nameText is Content for a name.
func (l *Ledger) nameText(e *chain.Entry, ref chain.BlobRef) (string, error) {
	name, ok, generation := l.names.texts.get(ref.BlobID)
	if ok {
		return name, l.explain(e, ref, nil)
	}
	blob, err := l.Content(e, ref)
	if name = string(blob.Data); err == nil {
		l.names.texts.put(ref.BlobID, name, generation)
	}
	return name, err
}
