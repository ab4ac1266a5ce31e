package consensus_test

import (
	"context"
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type noMachine struct{}

func (noMachine) Apply(*clusterv1.Command, []byte, *clusterv1.Tenant) {}
func (noMachine) Reset(map[string]*clusterv1.Tenant)                  {}
func (noMachine) Flush() error                                        { return nil }
func (noMachine) MayLead() bool                                       { return true }

// found makes the log of a cluster's only member.
func found(t *testing.T) (raftlog.Options, *faultdisk.Disk) {
	dir := t.TempDir()
	disk := faultdisk.New(dir)
	options := raftlog.Options{Dir: dir, Member: 1, Disk: disk.Disk()}
	state := &clusterv1.State{Term: 1, Members: []*clusterv1.Member{{Id: 1, Name: "a", Voter: true}}}
	must(t, raftlog.Create(options, consensus.Snapshot(state, &raftpb.ConfState{Voters: []uint64{1}}, 2, 1)))
	return options, disk
}

// run returns once the node has done all that it can without time passing. No message of it arrives.
func run(t *testing.T, options raftlog.Options) (_ *consensus.Node, stop func()) {
	log, _, err := raftlog.Open(options, false)
	must(t, err)
	node, err := consensus.New(consensus.Options{
		ID: 1, Raft: log, Machine: noMachine{}, ElectionTimeout: time.Second,
		Send: func(*raftpb.Message) bool { return false }, Log: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- node.Run(ctx) }()
	synctest.Wait()
	return node, func() {
		cancel()
		must(t, <-ended)
		must(t, log.Close())
	}
}

func TestANodeStopsWhileItsLogCannotBeWritten(t *testing.T) {
	for range 20 { // the loop has a choice of what to look at next
		synctest.Test(t, func(t *testing.T) {
			options, disk := found(t)
			node, stop := run(t, options)
			disk.Stop()
			if node.View().Reign.Propose(&clusterv1.Command{Kind: new(clusterv1.Command_Positions)}, nil) == nil {
				t.Error("a command was committed without a disk")
			}
			must(t, node.Step(&raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), From: new(uint64(2)), Term: new(uint64(9))}))
			stop()
		})
	}
}

func TestAChangeOfTheMembersOutlastsAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, disk := found(t)
		node, stop := run(t, options)
		must(t, node.View().Reign.PutMember(&clusterv1.Member{Id: 2, Name: "b"}))
		must(t, node.View().Reign.PutMember(&clusterv1.Member{Id: 2, Name: "b", Voter: true}))
		applied := node.Applied()
		stop()
		_, err := disk.Lose(faultdisk.Loss{})
		must(t, err)
		log, _, err := raftlog.Open(options, true)
		must(t, err)
		defer log.Close()
		if commit := log.HardState().GetCommit(); commit != applied {
			t.Errorf("the log is committed up to %d, and the change is at %d", commit, applied)
		}
	})
}

func heapSize() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A leader sends a heartbeat for each round of reads, and a disk can fail for days.
func TestANodeThatStandsStillKeepsFewMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, disk := found(t)
		node, stop := run(t, options)
		defer stop()
		disk.Stop()
		heartbeat := &raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), From: new(uint64(2)), Term: new(uint64(9))}
		must(t, node.Step(heartbeat))
		synctest.Wait()
		before := heapSize()
		for range 100_000 {
			must(t, node.Step(heartbeat))
		}
		if grown := heapSize() - before; grown > 4<<20 {
			t.Errorf("the heap has grown by %d bytes", grown)
		}
	})
}
