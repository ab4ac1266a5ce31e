package ledger

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// A Tail is what a stopped member's Raft log has of one tenant. The tenant's own files may have some of it too.
type Tail struct {
	// The member never learned whether the cluster committed what is Unconfirmed. If it did, a client may have been told so.
	Confirmed, Unconfirmed TailPart
}

// A TailPart is a stretch of a Tail.
type TailPart struct {
	Groups []state.Group
	// Positions is the last file of the consumers' positions in it, or nil.
	Positions []byte
}

// Add takes the memory of an encoded group, and reports whether it holds one.
func (p *TailPart) Add(encoded []byte) bool {
	group, ok := state.DecodeGroupAliased(encoded)
	if ok {
		p.Groups = append(p.Groups, group)
	}
	return ok
}

// AddTail gives files from [Inspect] the groups that follow their last entry. It comes before any use of the blobs.
func (f *Files) AddTail(ctx context.Context, part TailPart) error {
	if f.size() == 0 {
		return nil
	}
	var last chain.Hash
	for entries, err := range f.chain.Load().Encoded(ctx, f.size()-1, f.size()) {
		if err != nil {
			return err
		}
		last = chain.HashEntry(entries[0])
	}
	for _, group := range part.Groups {
		var e chain.Entry
		next := slices.IndexFunc(group.Entries, func(encoded []byte) bool { return e.DecodeAliased(encoded) == nil && e.Seq >= f.openedSize })
		if next < 0 || e.Seq != f.openedSize || e.Previous != last {
			continue
		}
		group.Entries = group.Entries[next:]
		f.groups = append(f.groups, group)
		f.openedSize += chain.Seq(len(group.Entries))
		last = chain.HashEntry(group.Entries[len(group.Entries)-1])
	}
	var tail [][]byte
	for _, group := range f.groups {
		tail = append(tail, group.Entries...)
	}
	f.chain.Store(committed.Inspect(f.db, f.stored, tail))
	return nil
}
