package admission

import (
	"runtime"
	"sync"
	"time"

	"google.golang.org/grpc/mem"

	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
)

// smallResponse is the size up to which the bound on calls is bound enough.
const smallResponse = 16 << 10

// fewQueued is how much a connection may have queued, however much the other connections of its tenant have.
const fewQueued = 2 << 20

// SendMsg sends a response. A stream's counts as unsent while it waits for the client.
func (c *Call) SendMsg(response any) error {
	if c.response != nil {
		return c.SendReserved(response, c.response)
	}
	if err := c.beforeSending(response); err != nil {
		return err
	}
	if !c.Method.serverStreams {
		return c.ServerStream.SendMsg(response)
	}
	if c.turn.Load() != nil {
		c.sendingSince.Store(new(time.Now()))
		defer c.sendingSince.Store(nil)
	}
	var size int64
	err := c.ServerStream.SendMsg(outbound{response, func(page mem.BufferSlice) mem.BufferSlice {
		size = int64(page.Len())
		c.addUnsent(size)
		return c.queue(page)
	}})
	c.dropUnsent(size)
	return err
}

// CountUnsent counts memory that one of a stream's workers holds while it waits for
// the client. The count is capped, so that one stream alone is never too much.
func (c *Call) CountUnsent(size, workers int64) (drop func()) {
	if size <= smallResponse {
		return func() {}
	}
	size = min(size, c.gate.maxUnsent/(2*workers))
	c.addUnsent(size)
	return func() { c.dropUnsent(size) }
}

func (c *Call) addUnsent(size int64) {
	if c.gate.unsent.Add(size) > c.gate.maxUnsent {
		c.gate.endSlowReaders(c.share, size)
	}
	c.unsent.Add(size)
}

func (c *Call) dropUnsent(size int64) {
	c.unsent.Add(-size)
	c.gate.unsent.Add(-size)
}

var errSlowReader = refusal.Overloaded("the client reads too slowly, and too many others do")

// endSlowReaders ends the waiting streams of the tenant that has the most unsent, counting what one is about to add.
func (g *Gate) endSlowReaders(adding *share, size int64) {
	total := size
	unsent := map[*share]int64{adding: size}
	g.eachCall(func(c *Call) {
		if c.ended.Load() == nil { // an ended stream drops what it holds in a moment
			held := c.unsent.Load()
			total += held
			unsent[c.share] += held
		}
	})
	if total <= g.maxUnsent {
		return
	}
	slowest := heaviest(unsent)
	g.eachCall(func(c *Call) {
		if c.share == slowest && c.unsent.Load() > 0 {
			c.End(errSlowReader)
		}
	})
}

// queue counts a page of a stream until gRPC has written it, which may be long
// after the stream has ended. Past the limit it ends the stream, and so drops the page.
func (c *Call) queue(page mem.BufferSlice) mem.BufferSlice {
	size := int64(page.Len())
	// Only these are kept until the page is written, and not the call.
	sh := c.share
	conn := c.conn
	if size <= smallResponse || sh == nil {
		return page
	}
	if sh.queued.Load() > c.gate.maxUnsent && conn.queued.Load() > fewQueued {
		c.End(errSlowReader)
		return page
	}
	count := func(size int64) {
		sh.queued.Add(size)
		conn.queued.Add(size)
	}
	count(size)
	return whenFreed(page, func() { count(-size) })
}

// whenFreed returns data that calls freed, once, when gRPC is done with it.
func whenFreed(data mem.BufferSlice, freed func()) mem.BufferSlice {
	if len(data) != 1 || mem.IsBelowBufferPoolingThreshold(data.Len()) {
		freed() // gRPC tells nobody of these
		return data
	}
	encoded := data[0].ReadOnlyData()
	once := sync.OnceFunc(freed)
	// gRPC leaves a buffer to the collector if its connection closes, or its stream is cancelled at the wrong moment.
	cleanup := runtime.AddCleanup(&encoded, func(do func()) { do() }, once)
	return mem.BufferSlice{mem.NewBuffer(&encoded, onPut(func() {
		cleanup.Stop()
		data.Free()
		once()
	}))}
}

// onPut is the pool of one buffer, and is called when that is freed.
type onPut func()

func (onPut) Get(length int) *[]byte { return new(make([]byte, length)) }
func (do onPut) Put(*[]byte)         { do() }
