package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Stream is the way to a reader.
type Stream struct {
	Send func(*lacunav1.ReadConsumerResponse) error
	// Interrupt, if set, makes a Send fail that waits for the reader. It must not wait itself.
	Interrupt func(error)
}

// A delivery is one call of Read.
type delivery struct {
	*Book
	request  *lacunav1.ReadConsumerRequest
	stream   Stream
	consumer *consumer
	reader   *reader
	// caughtUp is set once that has been said.
	caughtUp, nameErased bool
}

// Read waits for its turn, and then sends a consumer's facts and their erasures from its position on.
func (b *Book) Read(ctx context.Context, who chain.Principal, req *lacunav1.ReadConsumerRequest, stream Stream) error {
	known, c, err := b.own(ctx, who, req.GetName())
	if err != nil {
		return err
	}
	copied, err := b.copyOf(req)
	if err != nil {
		return err
	}
	if req.GetFilter() != nil {
		if err := b.follow(ctx, c, req.GetFilter()); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &reader{unfenced: req.GetUnfenced(), lacksFrom: copied.lacksFrom, end: func(why error) {
		if stream.Interrupt != nil {
			stream.Interrupt(why)
		}
		cancel(why)
	}}
	if err := b.take(ctx, known, c, r); err != nil {
		return err
	}
	defer b.leave(c, r)
	if err := b.shareLastReader(ctx); err != nil {
		return err
	}
	d := &delivery{Book: b, request: req, stream: stream, consumer: c, reader: r}
	if err := d.run(ctx, copied.dropFrom); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// never is a seq that no ledger reaches.
const never = ^chain.Seq(0)

// A readersCopy is what a reader says of its own store, which may have been emptied or put back from a backup.
type readersCopy struct{ lacksFrom, dropFrom chain.Seq }

func (b *Book) copyOf(req *lacunav1.ReadConsumerRequest) (readersCopy, error) {
	if req.From == nil {
		return readersCopy{never, never}, nil
	}
	from := chain.Seq(req.GetFrom())
	err := b.state.CheckResumption(req.GetOrigin(), from)
	// A copy that was being sent entries again holds later ones too, so any that is of another origin must drop what was lost.
	if restored, ok := errors.AsType[*fault.RestoredError](cmp.Or(b.state.CheckPosition(req.GetOrigin(), never), err)); ok {
		return readersCopy{min(from, restored.Resume), restored.Resume}, nil
	}
	return readersCopy{from, never}, err
}

func (d *delivery) run(ctx context.Context, dropFrom chain.Seq) error {
	if err := d.tellOfRestore(dropFrom); err != nil {
		return err
	}
	include := query.Include{Payload: d.request.GetPayloads(), Context: d.request.GetContext()}
	for {
		// The size comes first, so the filter is sure to cite the names of every fact before it.
		size := d.state.Size()
		if err := d.followErasedName(ctx); err != nil {
			return err
		}
		from, err := d.begin(ctx, size)
		if err != nil {
			return err
		}
		// A rewind that comes after begin deposes this reader, so an amendment that this filter lacks loses nothing.
		known, _ := d.state.Standing().Consumer(d.consumer.seq)
		sel := selectionOf(known.Filter)
		sel.From = min(from, size)
		sel.To = size
		if err := d.queries.SendSpan(ctx, sel, include, d.sendPage); err != nil || d.request.GetUntilCaughtUp() {
			return err
		}
		select {
		case <-d.state.Grown(size):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tellOfRestore comes before any entry, and while this reader has the consumer to itself.
func (d *delivery) tellOfRestore(dropFrom chain.Seq) error {
	d.mu.Lock()
	dropFrom = min(dropFrom, cmp.Or(d.consumer.DropFrom, never))
	start := d.consumer.startOf(d.reader)
	d.mu.Unlock()
	if dropFrom == never {
		return nil
	}
	if !d.request.GetHandlesRestore() {
		restored := &fault.RestoredError{Origin: d.state.Origin(), Resume: dropFrom}
		return fmt.Errorf("%w; a consumer does that by reading with handles_restore, and obeying drop_from", restored)
	}
	return d.send(&lacunav1.ReadConsumerResponse{Through: uint64(max(start, 1) - 1), DropFrom: new(uint64(dropFrom))})
}

// followErasedName looks whether a name that was erased has returned, if the reader has said what it is.
func (d *delivery) followErasedName(ctx context.Context) error {
	isErased := func() bool {
		known, _ := d.state.Standing().Consumer(d.consumer.seq)
		return isNameErased(d.state, known)
	}
	if d.request.GetFilter() != nil && isErased() {
		if err := d.follow(ctx, d.consumer, d.request.GetFilter()); err != nil {
			return err
		}
	}
	d.nameErased = isErased()
	return nil
}

// begin notes that the reader is about to be sent the entries before a size, and returns where those start.
func (d *delivery) begin(ctx context.Context, size chain.Seq) (chain.Seq, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.catchUp(ctx); err != nil {
		return 0, err
	}
	from := cmp.Or(d.reader.begun, d.consumer.startOf(d.reader))
	d.reader.begun = size
	return from, ctx.Err()
}

// sendPage leaves out the empty pages of a reader that has caught up.
func (d *delivery) sendPage(page *lacunav1.SubscribeResponse) error {
	if len(page.GetEntries()) == 0 && d.caughtUp {
		return nil
	}
	response := &lacunav1.ReadConsumerResponse{Entries: page.GetEntries(), Through: page.GetNext() - 1, CaughtUp: page.GetCaughtUp() && !d.caughtUp}
	d.caughtUp = d.caughtUp || page.GetCaughtUp()
	return d.send(response)
}

func (d *delivery) send(response *lacunav1.ReadConsumerResponse) error {
	r := d.reader
	response.Origin = d.state.Origin()
	response.Reader = r.number
	response.NameErased = d.nameErased
	d.mu.Lock()
	r.sent = max(r.sent, chain.Seq(response.GetThrough())+1)
	if entries := response.GetEntries(); len(entries) > 0 {
		r.lastEntry = chain.Seq(entries[len(entries)-1].GetSeq())
		r.silentSince = cmp.Or(r.silentSince, time.Now())
	}
	deposed := d.consumer.reader != r
	d.mu.Unlock()
	if deposed {
		return ErrReplaced
	}
	return d.stream.Send(response)
}
