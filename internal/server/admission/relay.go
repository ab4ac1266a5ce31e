package admission

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// These are read only on another member's connection.
const (
	// firstAdminKey says that the caller has that member's first admin token, which no other knows.
	firstAdminKey = "lacuna-first-admin"
	// memberKey has the three fields of a Member.
	memberKey = "lacuna-member-bin"
)

// A Member is the daemon that a client has called. A single daemon has no name.
type Member struct{ Name, Addr, HTTPAddr string }

// Called returns the daemon that the client has called, which may have passed the call on.
func (c *Call) Called() Member {
	if given := metadata.ValueFromIncomingContext(c.ctx, memberKey); c.conn.source == FromMembers && len(given) == 3 {
		return Member{Name: given[0], Addr: given[1], HTTPAddr: given[2]}
	}
	return c.gate.Here
}

// An opaque message is passed on as it came.
type opaque struct {
	encoded []byte
	// isBatch is set for an AppendRequest, whose room depends on whether it waits for another.
	isBatch bool
}

type relayCodec struct{ lacunav1.Codec }

func (c relayCodec) Marshal(v any) (mem.BufferSlice, error) {
	if passed, ok := v.(*opaque); ok {
		return mem.BufferSlice{mem.SliceBuffer(passed.encoded)}, nil
	}
	return c.Codec.Marshal(v)
}

func (relayCodec) Unmarshal(data mem.BufferSlice, v any) error {
	passed, _ := v.(*opaque)
	passed.encoded = data.Materialize()
	return nil
}

// A relay passes a call on to the leader, which checks its credential again.
type relay struct {
	*Call
	// request is the call's only one, which is kept for the next attempt.
	request *opaque
	room    Grant
	// responseRoom was waited for by a large fact, which is then read again.
	responseRoom Grant
}

// errReadAgain says that a response was dropped, and that there is room for it now.
var errReadAgain = errors.New("read the fact again")

func (r *relay) release() {
	r.room.Release()
	r.room = Grant{}
	r.responseRoom.Release()
	r.responseRoom = Grant{}
}

// takeRequest is for a member that has become the leader after it read the request.
func (r *relay) takeRequest() *opaque {
	r.release()
	if r.request != nil {
		r.receiving.Store(true)
	}
	return r.request
}

// to fails with [cluster.ErrNotLeader] if the call was not carried out, and can be made again.
func (r *relay) to(route cluster.Route) error {
	if r.request == nil && !r.Method.clientStreams {
		request := &opaque{isBatch: r.Method.name == lacunav1.LedgerService_Append_FullMethodName}
		var err error
		r.room, err = r.Receive(request)
		if err != nil {
			return err
		}
		r.request = request
	}
	err := r.call(route)
	if errors.Is(err, errReadAgain) {
		return r.call(route)
	}
	return err
}

func (r *relay) call(route cluster.Route) error {
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(r.ctx, r.credential()))
	defer cancel()
	defer context.AfterFunc(route.Reign, cancel)()
	desc := &grpc.StreamDesc{ClientStreams: r.Method.clientStreams, ServerStreams: r.Method.serverStreams}
	leader, err := route.Leader.NewStream(ctx, desc, r.Method.name, grpc.ForceCodecV2(relayCodec{}))
	if err != nil {
		return cluster.ErrNotLeader
	}
	if !r.Method.clientStreams {
		_ = leader.SendMsg(r.request) // RecvMsg gives the cause of a failure
	} else if accepted, _ := leader.Header(); accepted != nil {
		go r.passRequests(leader)
	}
	return r.passResponses(leader)
}

// credential returns the metadata that the leader needs.
func (r *relay) credential() metadata.MD {
	here := r.gate.Here
	md := metadata.MD{memberKey: {here.Name, here.Addr, here.HTTPAddr}}
	pass := func(key string) {
		if values := metadata.ValueFromIncomingContext(r.ctx, key); len(values) > 0 {
			md[key] = values
		}
	}
	pass(lacunav1.PurposeKey)
	pass(lacunav1.TraceKey)
	if r.Caller.SpansTenants {
		md[firstAdminKey] = []string{"1"}
		return md
	}
	pass(AuthorizationKey)
	from, _ := peer.FromContext(r.ctx)
	if secured, _ := from.AuthInfo.(credentials.TLSInfo); len(secured.State.VerifiedChains) > 0 {
		md[CertificateKey] = []string{string(secured.State.VerifiedChains[0][0].Raw)}
	}
	if r.conn.source == FromHTTP {
		pass(CertificateKey)
	}
	return md
}

// passRequests ends with the call, at the latest.
func (r *relay) passRequests(leader grpc.ClientStream) {
	for {
		request := new(opaque)
		room, err := r.Receive(request)
		if err == nil && leader.SendMsg(request) != nil {
			room.Release()
			return // passResponses gets the cause
		}
		room.Release()
		switch {
		case errors.Is(err, io.EOF):
			_ = leader.CloseSend() // it never fails
			return
		case err != nil:
			r.End(err)
			return
		}
	}
}

func (r *relay) passResponses(leader grpc.ClientStream) error {
	for {
		response := new(opaque)
		err := leader.RecvMsg(response)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return r.explain(err)
		}
		r.room.Release()
		r.room = Grant{}
		if err := r.passResponse(response); err != nil || !r.Method.serverStreams {
			return err
		}
	}
}

// passResponse counts a large fact as the leader does, since gRPC queues it whether or not the client reads.
func (r *relay) passResponse(response *opaque) error {
	size := int64(len(response.encoded))
	if size <= smallResponse || r.Method.name != lacunav1.LedgerService_Get_FullMethodName {
		return r.SendMsg(response)
	}
	held := r.responseRoom
	r.responseRoom = Grant{}
	room := r.gate.shareOf(r.Caller.Tenant).responses
	ok := held.size > 0
	if !ok {
		held, ok = room.tryTake(size)
	}
	if ok {
		return r.SendReserved(response, r.conn.reserve(held))
	}
	response.encoded = nil // a call that waits holds nothing
	var err error
	r.responseRoom, err = r.gate.awaitRoom(r.ctx, room, size)
	return cmp.Or(err, errReadAgain)
}

// explain tells the leader's own statuses from those of a connection that broke.
func (r *relay) explain(err error) error {
	given := status.Convert(err)
	switch reason := refusal.ReasonOf(given); {
	case reason == reasonNotLeader:
		return cluster.ErrNotLeader
	case r.ctx.Err() != nil:
		return r.ctx.Err()
	case reason == "" && (given.Code() == codes.Unavailable || given.Code() == codes.Canceled):
		return cluster.ErrLeadLost
	}
	return err
}
