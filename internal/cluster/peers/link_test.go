package peers

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

func TestEntriesThatStillWaitAreNotQueuedAgain(t *testing.T) {
	hang := func(ctx context.Context, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	n, err := New(Options{Member: idleMember{}, Patience: time.Hour, Dial: hang, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer n.Close()
	n.SetMembers([]*clusterv1.Member{{Id: 2}}, nil)
	for _, step := range []struct {
		term, after     uint64
		entries, queued int
	}{
		{term: 1, after: 7, entries: 0, queued: 1},
		{term: 1, after: 7, entries: 1, queued: 2},
		{term: 1, after: 7, entries: 2, queued: 2},
		{term: 1, after: 8, entries: 1, queued: 3},
		{term: 2, after: 8, entries: 1, queued: 4},
	} {
		m := &raftpb.Message{
			Type: raftpb.MsgApp.Enum(), To: new(uint64(2)), Term: new(step.term), Index: new(step.after), Entries: make([]*raftpb.Entry, step.entries),
		}
		sent := n.Send(m)
		if queued := len(n.linkFor(m).queue); !sent || queued != step.queued {
			t.Errorf("%+v gives %v and %d", step, sent, queued)
		}
	}
}
