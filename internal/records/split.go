package records

import (
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// partSize is how much an erasure entry lists, leaving room for its other fields.
const partSize = chain.MaxEntrySize - 4<<10

// linkErasure links the entries of an erasure that has passed the rules as a whole.
func linkErasure(o *sequencer.Overlay, who chain.Principal, whole *entryv1.Record, parts *split) error {
	for i, part := range parts.finish(o.Next()) {
		record := &entryv1.Record{Repeats: whole.GetRepeats(), Kind: &entryv1.Record_Erasure{Erasure: part}}
		if i == 0 {
			record.Reason = whole.GetReason()
		}
		if _, err := o.AddChecked(&chain.Entry{Principal: who, Record: record}); err != nil {
			return err
		}
	}
	return nil
}

// A split spreads an erasure over entries. What is withheld and owed comes first, for a
// summary to read. Shared blobs come after every fact, so each entry is valid alone.
type split struct {
	whole *entryv1.Erasure
	parts []*entryv1.Erasure
	room  int
}

// splitErased does the part of a split that no later entry can change.
func splitErased(whole *entryv1.Erasure) *split {
	s := &split{whole: whole}
	first := s.part(0)
	first.Approval = whole.GetApproval()
	first.Person = whole.GetPerson()
	s.room -= proto.Size(first)
	for _, withheld := range whole.GetWithheld() {
		p := s.part(proto.Size(withheld))
		p.Withheld = append(p.Withheld, withheld)
	}
	for _, owed := range whole.GetOwed() {
		p := s.part(proto.Size(owed))
		p.Owed = append(p.Owed, owed)
	}
	for _, erased := range whole.GetEntries() {
		p := s.part(proto.Size(erased))
		p.Entries = append(p.Entries, erased)
	}
	return s
}

// part returns the entry that takes an item of this size, with its tag and length.
func (s *split) part(size int) *entryv1.Erasure {
	s.room -= size + 4
	if s.room < 0 {
		w := s.whole
		s.parts = append(s.parts, &entryv1.Erasure{
			Target: w.GetTarget(), Cascade: w.GetCascade(), Policy: w.GetPolicy(), DecidedBy: w.GetDecidedBy(),
			RestOf: w.GetRestOf(), FromTypes: w.GetFromTypes(),
		})
		s.room = partSize - size
	}
	return s.parts[len(s.parts)-1]
}

func (s *split) finish(first chain.Seq) []*entryv1.Erasure {
	for _, ref := range s.whole.GetUncited() {
		p := s.part(proto.Size(ref))
		p.Uncited = append(p.Uncited, ref)
	}
	for _, ref := range s.whole.GetNamed() {
		p := s.part(proto.Size(ref))
		p.Named = append(p.Named, ref)
	}
	for _, number := range s.whole.GetSurviving() {
		p := s.part(4)
		p.Surviving = append(p.Surviving, number)
	}
	for i, p := range s.parts {
		p.Remaining = uint32(len(s.parts) - 1 - i)
		if i > 0 {
			p.First = uint64(first)
		}
	}
	return s.parts
}
