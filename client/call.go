package client

import (
	"context"
	"sync"
	"sync/atomic"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A call is one Append or Get on its way through a pipe. Its caller encodes it,
// so a caller that gives up shares no memory with the sender.
type call struct {
	// encoded is a PipeRequest of this call alone. Several, joined, are a PipeRequest of them all.
	encoded []byte
	done    chan struct{}
	result  *lacunav1.Result
	err     error

	// The messages that encoded is made from, kept here to spare their allocation.
	request lacunav1.PipeRequest
	calls   [1]*lacunav1.Call
	call    lacunav1.Call
	append  lacunav1.Call_Append
	get     lacunav1.Call_Get
	facts   [1]*Fact
	options appendOptions
}

var (
	lastTag atomic.Uint64
	calls   = sync.Pool{New: func() any {
		k := &call{done: make(chan struct{}, 1)}
		k.calls[0], k.request.Calls = &k.call, k.calls[:]
		k.append.Append, k.get.Get = new(lacunav1.AppendRequest), new(lacunav1.GetRequest)
		return k
	}}
)

func newCall() *call {
	k, _ := calls.Get().(*call)
	k.call.Tag = lastTag.Add(1)
	return k
}

func (k *call) encode() (err error) {
	k.encoded, err = proto.MarshalOptions{}.MarshalAppend(k.encoded[:0], &k.request)
	return err
}

// lane keeps appends that wait for the disk from holding back gets.
func (k *call) lane() int {
	if k.call.GetGet() != nil {
		return 1
	}
	return 0
}

func (k *call) free() {
	k.result, k.err, k.facts[0], k.append.Append.Facts, k.options = nil, nil, nil, nil, appendOptions{}
	calls.Put(k)
}

// do sends an encoded call until it has an answer that is final.
func (c *Client) do(ctx context.Context, k *call) (*lacunav1.Result, error) {
	return retry(ctx, c, func() (*lacunav1.Result, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		result, err := c.livePipe().do(ctx, k)
		if f := result.GetFailure(); f != nil {
			return nil, fromRPC(status.ErrorProto(&statuspb.Status{Code: f.GetCode(), Message: f.GetMessage(), Details: f.GetDetails()}))
		}
		return result, err
	})
}
