package consumers

import (
	"cmp"
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

var consumerKinds = []chain.Kind{chain.KindConsumer, chain.KindConfirmation, chain.KindDismissal}

// catchUp takes in the entries that have come since its last call. b.mu must be held.
// It changes nothing until all is read, so it can be tried again.
func (b *Book) catchUp(ctx context.Context) error {
	size := b.state.Size()
	if size == b.size {
		return nil
	}
	var changes []*chain.Entry
	for e, err := range b.state.RecordsOf(ctx, consumerKinds, b.size, size) {
		// Without a confirmation its erasures stay unconfirmed, and the next acknowledgement confirms them again.
		if seq, damaged := fault.DamagedSeq(err); damaged && b.state.Past().Is(chain.KindConfirmation, seq) {
			continue
		}
		if err != nil {
			return err
		}
		changes = append(changes, &chain.Entry{Seq: e.Seq, Record: e.Record})
	}
	due, err := b.newlyDue(ctx, size)
	if err != nil {
		return err
	}
	for _, e := range changes {
		if record := e.Record.GetConsumer(); record != nil && record.GetAmends() == 0 {
			b.consumers[e.Seq] = &consumer{seq: e.Seq, progress: b.saved.Consumers[e.Seq], turn: turn{freed: make(chan struct{})}}
		}
	}
	for _, d := range due {
		b.noteDue(d)
	}
	for _, e := range changes {
		b.apply(e)
	}
	b.size = size
	return nil
}

// A dueErasure is one that some consumers must confirm.
type dueErasure struct {
	seq       chain.Seq
	consumers []chain.Seq
	complete  bool
}

// newlyDue returns the new erasures, and the open ones that are complete now: a completion may list more consumers.
func (b *Book) newlyDue(ctx context.Context, size chain.Seq) (due []dueErasure, _ error) {
	var seqs []chain.Seq
	for seq := range b.open {
		if _, complete := b.state.CompletionOf(seq); complete {
			seqs = append(seqs, seq)
		}
	}
	if inForce := b.state.Standing().ConsumersAt(size); len(inForce) > 0 {
		seqs = slices.AppendSeq(seqs, b.state.PastAt(size).ErasuresFrom(max(b.size, inForce[0].Seq)))
	}
	for _, seq := range seqs {
		_, complete := b.state.CompletionOf(seq)
		recipients, err := recipientsOf(ctx, b.state, seq)
		if _, damaged := fault.DamagedSeq(err); damaged {
			recipients, err = Recipients(ctx, b.state, seq)
		}
		if err != nil {
			return nil, err
		}
		d := dueErasure{seq: seq, complete: complete}
		for _, recipient := range recipients {
			d.consumers = append(d.consumers, chain.Seq(recipient.GetConsumer()))
		}
		due = append(due, d)
	}
	return due, nil
}

func (b *Book) noteDue(d dueErasure) {
	for _, seq := range d.consumers {
		c := b.consumers[seq]
		if c != nil && !slices.Contains(b.open[d.seq], seq) {
			at, _ := slices.BinarySearch(c.unconfirmed, d.seq)
			c.unconfirmed = slices.Insert(c.unconfirmed, at, d.seq)
		}
	}
	b.open[d.seq] = d.consumers
	if d.complete {
		delete(b.open, d.seq)
	}
}

func (b *Book) apply(e *chain.Entry) {
	r := e.Record
	c := b.consumers[chain.Seq(cmp.Or(r.GetConsumer().GetAmends(), r.GetConfirmation().GetConsumer(), r.GetDismissal().GetConsumer()))]
	if c == nil {
		return
	}
	// The file has taken in the moves of the entries before its size.
	_, inFile := b.saved.Consumers[c.seq]
	moves := !inFile || e.Seq >= b.saved.Size
	switch kind := r.GetKind().(type) {
	case *entryv1.Record_Consumer:
		c.restored = c.restored || kind.Consumer.GetRestored()
		if moves && kind.Consumer.GetRewind() != 0 {
			c.rewind(kind.Consumer)
		}
	case *entryv1.Record_Confirmation:
		c.confirm(kind.Confirmation.GetErasures())
		if through := chain.Seq(kind.Confirmation.GetThrough()); moves && through != 0 {
			c.Position = max(c.Position, through+1)
		}
		// One that a restore has repeated was made before that restore.
		if moves && r.GetRepeats() == nil {
			c.DropFrom = 0
		}
	case *entryv1.Record_Dismissal:
		known, _ := b.state.Standing().Consumer(c.seq)
		c.depose(errNoConsumer(known.Name))
		delete(b.consumers, c.seq)
	}
}

func (c *consumer) rewind(amendment *entryv1.Consumer) {
	to := chain.Seq(amendment.GetRewind())
	c.Position = min(c.Position, to)
	if amendment.GetRestored() {
		c.DropFrom = min(cmp.Or(c.DropFrom, to), to)
	}
	// The reader has passed over the facts of a new name. A rewind with none is its own.
	if c.reader != nil && c.reader.begun > to && len(amendment.GetFilter().GetNames()) > 0 {
		c.depose(ErrReplaced)
	}
}

// confirm takes ascending erasures. They are as a rule the oldest, so the cost follows their number and not that of the rest.
func (c *consumer) confirm(erasures []uint64) {
	if len(erasures) == 0 {
		return
	}
	end, _ := slices.BinarySearch(c.unconfirmed, chain.Seq(erasures[len(erasures)-1]+1))
	left := slices.DeleteFunc(c.unconfirmed[:end], func(seq chain.Seq) bool {
		_, listed := slices.BinarySearch(erasures, uint64(seq))
		return listed
	})
	start := end - len(left)
	copy(c.unconfirmed[start:], left)
	c.unconfirmed = c.unconfirmed[start:]
}
