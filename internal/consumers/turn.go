package consumers

import (
	"context"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
)

// A turn says which reader has a consumer. Book.mu guards it.
type turn struct {
	// reader is the last that took over, unless it was deposed. It may acknowledge even after its stream has ended.
	reader  *reader
	waiting uint32
	// freed is closed, and replaced, whenever the reader goes.
	freed chan struct{}
}

type reader struct {
	number   uint64
	unfenced bool
	// end stops its stream, and is nil once that has ended.
	end func(error)
	// lacksFrom is where its own copy ends, until it has acknowledged something from there on. Then it is never.
	// A reader that waited may know only where the copy ended long ago, and by acknowledging nothing it changes nothing.
	lacksFrom chain.Seq
	// It has begun on the entries before begun, and has been sent all that match before sent.
	begun, sent chain.Seq
	// lastEntry is the last that it was sent. Until that is acknowledged, silentSince is the time of its last sign of life.
	lastEntry   chain.Seq
	silentSince time.Time
}

// startOf returns the first seq that is not acknowledged, as far as a reader is concerned.
func (c *consumer) startOf(r *reader) chain.Seq { return min(c.Position, r.lacksFrom) }

func (t *turn) isTaken() bool { return t.reader != nil && t.reader.end != nil }

// depose ends the reader's stream, refuses its acknowledgements from now on, and wakes those that wait.
func (t *turn) depose(why error) {
	if t.isTaken() {
		t.reader.end(why)
	}
	t.reader = nil
	t.wake()
}

func (t *turn) wake() {
	close(t.freed)
	t.freed = make(chan struct{})
}

// take waits until the consumer is free, or its reader has hung, and gives it to r.
func (b *Book) take(ctx context.Context, known chain.Consumer, c *consumer, r *reader) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	c.waiting++
	defer func() { c.waiting-- }()
	for c.isTaken() && ctx.Err() == nil {
		patience := b.options.Patience
		if since := c.reader.silentSince; !since.IsZero() {
			patience -= time.Since(since)
		}
		if patience <= 0 {
			b.options.Log.Warn("a consumer's reader acknowledges nothing, so one that waited takes over", "consumer", known.Name)
			c.depose(ErrReplaced)
			break
		}
		freed := c.freed
		b.mu.Unlock()
		select {
		case <-freed:
		case <-time.After(patience):
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if b.consumers[c.seq] == nil {
		return errNoConsumer(known.Name)
	}
	// The clock keeps the numbers growing across restarts. Microseconds fit the numbers of JavaScript.
	b.lastReader = max(b.lastReader+1, uint64(max(time.Now().UnixMicro(), 0)))
	r.number = b.lastReader
	c.reader = r
	return nil
}

// leave lets the next reader take over.
func (b *Book) leave(c *consumer, r *reader) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.end = nil
	c.wake()
}
