package peers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protodelim"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// idleMember belongs to cluster 1.
type idleMember struct{}

func (idleMember) ClusterID() uint64                     { return 1 }
func (idleMember) Frames() uint64                        { return 0 }
func (idleMember) Join(uint64, bool) error               { return nil }
func (idleMember) Step(context.Context, *raftpb.Message) {}
func (idleMember) Expel(error)                           {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAPeerOfThisVersionAndClusterIsLetIn(t *testing.T) {
	self := &clusterv1.Member{Id: 1, Name: "a"}
	n, err := New(Options{Self: self, Member: idleMember{}, Patience: time.Minute, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer n.Close()
	n.SetMembers(nil, []*clusterv1.Member{{Id: 3}})
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	n.Serve(listener)

	for refusal, change := range map[string]func(*clusterv1.Hello){
		"":                                 func(*clusterv1.Hello) {},
		"protocol, and not 0":              func(h *clusterv1.Hello) { h.Protocol = 0 },
		fmt.Sprint("and not ", Protocol+1): func(h *clusterv1.Hello) { h.Protocol++ },
		"another cluster":                  func(h *clusterv1.Hello) { h.Cluster = 2 },
		"is named a":                       func(h *clusterv1.Hello) { h.To = &clusterv1.Member{Id: 1, Name: "b"} },
		"not the one":                      func(h *clusterv1.Hello) { h.To = &clusterv1.Member{Id: 4, Name: "a"} },
		ErrRemoved.Error():                 func(h *clusterv1.Hello) { h.From.Id = 3 },
		ErrRolledBack.Error():              func(h *clusterv1.Hello) { h.KnownFrames = 1 },
	} {
		hello := &clusterv1.Hello{Protocol: Protocol, Cluster: 1, Lane: clusterv1.Lane_LANE_CONTROL, From: &clusterv1.Member{Id: 2}, To: self}
		change(hello)
		conn, err := (&tls.Dialer{Config: n.tls}).DialContext(t.Context(), "tcp", listener.Addr().String())
		must(t, err)
		_, err = protodelim.MarshalTo(conn, hello)
		must(t, err)
		welcome := new(clusterv1.Welcome)
		must(t, readGreeting(conn, welcome))
		_, err = conn.Read(make([]byte, 1)) // a sign of life
		if !strings.Contains(welcome.GetRefusal(), refusal) || errors.Is(err, io.EOF) != (refusal != "") {
			t.Errorf("%v is answered with %v and then %v, want %q", hello, welcome, err, refusal)
		}
		_ = conn.Close()
	}
}
