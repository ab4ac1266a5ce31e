package client

import (
	"context"
	"errors"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// frameSize ends a message, with the call that passes it.
	frameSize = 256 << 10
	// fullFrame is the number of calls from which a message gains little by holding more.
	fullFrame = 16
	// minFrames is the number of messages that many calls are spread over. The daemon
	// works on each with one core, and the client on the next meanwhile.
	minFrames = 4
)

func (c *Client) livePipe() *pipe {
	for {
		p := c.pipe.Load()
		if p != nil && !p.ended.Load() {
			return p
		}
		fresh := &pipe{wake: make(chan struct{}, 1), sent: map[uint64]*call{}, sending: true}
		if c.pipe.CompareAndSwap(p, fresh) {
			go fresh.run(c.ledger)
			return fresh
		}
	}
}

// A pipe is one Pipe stream. When the stream ends, so does every call on it.
type pipe struct {
	wake  chan struct{}
	ended atomic.Bool

	mu    sync.Mutex
	queue []*call
	// sent holds every call that the daemon has not answered: nil if its caller gave up.
	sent map[uint64]*call
	// queued and awaited count, by lane, the calls in queue and those in sent that have a caller.
	queued, awaited [2]int
	// crowded says that the last response answered several calls, whose callers may be about to return.
	crowded bool
	err     error
	// Whoever sets sending owns the fields after it. The sender has it until the stream is open.
	sending bool
	stream  lacunav1.LedgerService_PipeClient
	frame   []byte
	request lacunav1.PipeRequest
}

func (p *pipe) do(ctx context.Context, k *call) (*lacunav1.Result, error) {
	if err := p.enqueue(k); err != nil {
		return nil, err
	}
	select {
	case <-k.done:
	case <-ctx.Done():
		if p.withdraw(k) {
			return nil, ctx.Err()
		}
		<-k.done
	}
	return k.result, k.err
}

func (p *pipe) enqueue(k *call) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return p.err
	}
	p.queue = append(p.queue, k)
	p.queued[k.lane()]++
	// A lone caller spares the hand-off to the sender. All that was sent has
	// been answered, so flow control cannot keep it from watching its context.
	if !p.sending && len(p.sent) == 0 && !p.crowded {
		p.sending = true
		p.sendFrame()
		p.sending = false
	}
	p.rouse()
	return nil
}

// due reports whether the calls that are queued fill a message, or are as many
// as are awaited. Holding them until then needs no timer, since an answer is on
// its way, and keeps a busy client's calls from scattering into small messages.
func (p *pipe) due() bool {
	for lane, queued := range p.queued {
		if queued > 0 && queued >= min(p.awaited[lane], fullFrame) {
			return true
		}
	}
	return false
}

// rouse is called with mu held, after whatever may have made calls due.
func (p *pipe) rouse() {
	if !p.sending && p.due() {
		p.sending = true
		p.wake <- struct{}{}
	}
}

// withdraw reports false if k has been answered.
func (p *pipe) withdraw(k *call) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.queue, k); i >= 0 {
		p.queue = slices.Delete(p.queue, i, i+1)
		p.queued[k.lane()]--
		return true
	}
	if p.sent[k.call.GetTag()] != k {
		return false
	}
	p.sent[k.call.GetTag()] = nil
	p.awaited[k.lane()]--
	p.rouse()
	return true
}

// sendFrame sends the head of the queue. It is called with mu held, and lets go of it meanwhile.
func (p *pipe) sendFrame() {
	n, most := 0, min(len(p.queue), max(fullFrame, (len(p.queue)+len(p.sent))/minFrames))
	for p.frame = p.frame[:0]; n < most && len(p.frame) < frameSize; n++ {
		k := p.queue[n]
		p.frame, p.sent[k.call.GetTag()] = append(p.frame, k.encoded...), k
		p.queued[k.lane()]--
		p.awaited[k.lane()]++
	}
	p.queue = slices.Delete(p.queue, 0, n)
	p.mu.Unlock()
	defer p.mu.Lock()
	p.request.ProtoReflect().SetUnknown(p.frame) // which is encoded as it is
	_ = p.stream.Send(&p.request)                // Recv reports why a stream broke
}

func (p *pipe) run(ledger lacunav1.LedgerServiceClient) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := ledger.Pipe(ctx)
	if err == nil {
		p.stream = stream
		go p.send(ctx)
		err = p.receive(stream)
	}
	if errors.Is(err, io.EOF) {
		err = errEnded
	}
	p.end(fromRPC(err))
}

func (p *pipe) send(ctx context.Context) {
	for {
		p.mu.Lock()
		for p.due() {
			p.sendFrame()
		}
		p.sending = false
		p.mu.Unlock()
		select {
		case <-p.wake:
			runtime.Gosched() // so that callers who are ready to run join this message
		case <-ctx.Done():
			return
		}
	}
}

func (p *pipe) receive(stream lacunav1.LedgerService_PipeClient) error {
	var answered []*call
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.crowded = len(response.GetResults()) > 1
		for _, result := range response.GetResults() {
			if k := p.sent[result.GetTag()]; k != nil {
				k.result, k.err, answered = result, nil, append(answered, k)
				p.awaited[k.lane()]--
			}
			delete(p.sent, result.GetTag())
		}
		p.rouse()
		p.mu.Unlock()
		for _, k := range answered {
			k.done <- struct{}{}
		}
		answered = answered[:0]
	}
}

func (p *pipe) end(err error) {
	p.ended.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range slices.AppendSeq(p.queue, maps.Values(p.sent)) {
		if k != nil {
			k.result, k.err = nil, err
			k.done <- struct{}{}
		}
	}
	p.err, p.queue, p.sent, p.queued = err, nil, nil, [2]int{}
}
