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

	"golang.org/x/sync/errgroup"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Concurrent gets and small appends share messages on a Pipe stream,
// which spares each of them the cost of a gRPC call of its own.
//
// Gain: 75% on append-64.

const (
	// A larger batch gains nothing from sharing a message, and would hold up the calls behind it.
	maxPipedFacts = 16
	maxPipedSize  = 128 << 10
	// messageSize ends a message, with the call that passes it.
	messageSize = 256 << 10
	// fullMessage is the number of calls from which a message gains little by holding more.
	fullMessage = 16
	// minMessages is the number of messages that many calls are spread over. The daemon
	// works on each with one core, and the client on the next meanwhile.
	minMessages = 4
	// streamSize is the most that is sent on one stream. To a proxy a stream is one request, and nginx cuts that off at 1 MiB.
	streamSize = 1 << 20
	// messagePrefix is what gRPC puts before each message.
	messagePrefix = 5
	// maxStreams bounds the streams of a pipe that wait for answers, and so what a daemon that stalls is sent.
	maxStreams = 4
)

// Calls are counted in two lanes, so that appends that wait for the disk hold back no get.
const (
	appendLane = iota
	getLane
)

// errNotPiped is for a request that needs a call of its own.
var errNotPiped = errors.New("the request cannot share a message")

// A pipedLedger is the ledger's stub, with Append and Get sent through a pipe where they fit.
type pipedLedger struct {
	lacunav1.LedgerServiceClient
	current atomic.Pointer[pipe]
	lastTag atomic.Uint64
	// leadersFound is counted by the client's [cluster], if it has one.
	leadersFound atomic.Uint64
}

func (l *pipedLedger) Append(ctx context.Context, request *lacunav1.AppendRequest, _ ...grpc.CallOption) (*lacunav1.AppendResponse, error) {
	small := len(request.GetFacts()) <= maxPipedFacts && contentSize(request.GetFacts()) <= maxPipedSize
	if small && !request.GetProofs() && request.GetAfterId() == "" {
		result, err := l.call(ctx, appendLane, &lacunav1.Call{Request: &lacunav1.Call_Append{Append: request}})
		if !errors.Is(err, errNotPiped) {
			return result.GetAppend(), err
		}
	}
	return l.LedgerServiceClient.Append(ctx, request)
}

func (l *pipedLedger) Get(ctx context.Context, request *lacunav1.GetRequest, _ ...grpc.CallOption) (*lacunav1.GetResponse, error) {
	result, err := l.call(ctx, getLane, &lacunav1.Call{Request: &lacunav1.Call_Get{Get: request}})
	if errors.Is(err, errNotPiped) {
		return l.LedgerServiceClient.Get(ctx, request)
	}
	return result.GetGet(), err
}

// call fails as a call of the stub would.
func (l *pipedLedger) call(ctx context.Context, lane int, request *lacunav1.Call) (*lacunav1.Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	request.Tag = l.lastTag.Add(1)
	request.Traceparent = traceparent(ctx)
	encoded, err := proto.Marshal(&lacunav1.PipeRequest{Calls: []*lacunav1.Call{request}})
	if err != nil || len(encoded) > 2*maxPipedSize {
		return nil, errNotPiped
	}
	result, err := l.livePipe().do(ctx, &call{tag: request.GetTag(), lane: lane, encoded: encoded, done: make(chan struct{})})
	if f := result.GetFailure(); f != nil {
		return nil, status.ErrorProto(&statuspb.Status{Code: f.GetCode(), Message: f.GetMessage(), Details: f.GetDetails()})
	}
	return result, err
}

func (l *pipedLedger) livePipe() *pipe {
	for {
		p := l.current.Load()
		if p != nil && !p.ended.Load() {
			return p
		}
		fresh := &pipe{wake: make(chan struct{}, 1), sent: map[uint64]*call{}, leadersFound: &l.leadersFound}
		if l.current.CompareAndSwap(p, fresh) {
			go fresh.run(l.LedgerServiceClient)
			return fresh
		}
	}
}

// A call is one Append or Get on its way through a pipe. Its caller encodes it,
// so a caller that gives up shares no memory with the sender.
type call struct {
	tag  uint64
	lane int
	// encoded is a PipeRequest of this call alone. Several, joined, are a PipeRequest of them all.
	encoded []byte
	// done is closed once result or err is set.
	done   chan struct{}
	result *lacunav1.Result
	err    error
}

// A pipe is a row of Pipe streams, each begun when the last is full or a new leader is found.
// When one fails, so does every call in the pipe.
type pipe struct {
	wake         chan struct{}
	ended        atomic.Bool
	leadersFound *atomic.Uint64

	mu    sync.Mutex
	queue []*call
	// sent holds, by tag, the calls whose callers wait for the daemon's answer.
	sent map[uint64]*call
	// queued and awaited count, by lane, the calls in queue and those in sent.
	queued, awaited [2]int
	err             error
}

func (p *pipe) do(ctx context.Context, k *call) (*lacunav1.Result, error) {
	if err := p.enqueue(k); err != nil {
		return nil, err
	}
	select {
	case <-k.done:
	case <-ctx.Done():
		if p.withdraw(k) {
			return nil, status.FromContextError(ctx.Err()).Err()
		}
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
	p.queued[k.lane]++
	p.wakeSender()
	return nil
}

// withdraw reports false if k has been answered.
func (p *pipe) withdraw(k *call) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.queue, k); i >= 0 {
		p.queue = slices.Delete(p.queue, i, i+1)
		p.queued[k.lane]--
		return true
	}
	if p.sent[k.tag] == nil {
		return false
	}
	delete(p.sent, k.tag)
	p.awaited[k.lane]--
	p.wakeSender()
	return true
}

// due reports whether the calls that are queued fill a message, or are as many
// as are awaited. Holding them until then needs no timer, since an answer is on
// its way, and keeps a busy client's calls from scattering into small messages.
func (p *pipe) due() bool {
	for lane, queued := range p.queued {
		if queued > 0 && queued >= min(p.awaited[lane], fullMessage) {
			return true
		}
	}
	return false
}

// wakeSender is called with mu held, after whatever may have made calls due.
func (p *pipe) wakeSender() {
	if p.due() && len(p.wake) == 0 {
		p.wake <- struct{}{}
	}
}

func (p *pipe) run(ledger lacunav1.LedgerServiceClient) {
	streams, ctx := errgroup.WithContext(context.Background())
	streams.SetLimit(maxStreams)
	for message := p.nextMessage(ctx, nil); ctx.Err() == nil; {
		opened := make(chan lacunav1.LedgerService_PipeClient, 1)
		var full atomic.Bool
		leaders := p.leadersFound.Load()
		streams.Go(func() error {
			defer close(opened)
			stream, err := ledger.Pipe(ctx)
			if err == nil {
				opened <- stream
				err = p.receive(stream)
			}
			switch {
			case !errors.Is(err, io.EOF):
				return err
			case full.Load():
				return nil
			}
			return errEnded
		})
		stream, ok := <-opened
		if !ok {
			break
		}
		message = p.fill(ctx, stream, message, leaders)
		full.Store(true)
		_ = stream.CloseSend() // Recv reports why a stream broke
	}
	p.end(streams.Wait())
}

// fill sends a message and those that follow it. It returns the first that the stream has no room for,
// or that comes once more leaders have been found than when the stream was opened.
func (p *pipe) fill(ctx context.Context, stream lacunav1.LedgerService_PipeClient, message []byte, leaders uint64) []byte {
	for room := streamSize; ctx.Err() == nil && p.leadersFound.Load() == leaders && messagePrefix+len(message) <= room; {
		room -= messagePrefix + len(message)
		request := new(lacunav1.PipeRequest)
		request.ProtoReflect().SetUnknown(message) // unknown fields are encoded as they are
		_ = stream.Send(request)                   // Recv reports why a stream broke
		message = p.nextMessage(ctx, message)
	}
	return message
}

// nextMessage waits until calls are due, or ctx ends. It uses the memory of the last message again.
func (p *pipe) nextMessage(ctx context.Context, last []byte) []byte {
	for {
		message := p.takeDue(last[:0])
		if len(message) > 0 {
			return message
		}
		select {
		case <-p.wake:
			runtime.Gosched() // so that callers who are ready to run join the next message
		case <-ctx.Done():
			return nil
		}
	}
}

// takeDue appends the first calls of the queue to message, if they are due, and counts them as sent.
func (p *pipe) takeDue(message []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.due() {
		return message
	}
	most := min(len(p.queue), max(fullMessage, (len(p.queue)+len(p.sent))/minMessages))
	taken := 0
	for ; taken < most && len(message) < messageSize; taken++ {
		k := p.queue[taken]
		message = append(message, k.encoded...)
		p.sent[k.tag] = k
		p.queued[k.lane]--
		p.awaited[k.lane]++
	}
	p.queue = slices.Delete(p.queue, 0, taken)
	return message
}

func (p *pipe) receive(stream lacunav1.LedgerService_PipeClient) error {
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		p.mu.Lock()
		for _, result := range response.GetResults() {
			if k := p.sent[result.GetTag()]; k != nil {
				delete(p.sent, k.tag)
				p.awaited[k.lane]--
				k.result = result
				close(k.done)
			}
		}
		p.wakeSender()
		p.mu.Unlock()
	}
}

func (p *pipe) end(err error) {
	p.ended.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range slices.AppendSeq(p.queue, maps.Values(p.sent)) {
		k.err = err
		close(k.done)
	}
	p.err = err
	p.queue = nil
	p.queued = [2]int{}
	clear(p.sent)
}
