package console_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A standInCluster makes a single daemon answer as the member b of a cluster that is in every state at once. No erasure completes in it.
type standInCluster struct {
	grpc.ClientConnInterface
	silent atomic.Bool
}

func standInMembers() *lacunav1.GetClusterStatusResponse {
	return &lacunav1.GetClusterStatusResponse{
		Member: "b", Leader: "a",
		Members: []*lacunav1.ClusterMember{
			{Name: "a", Voter: true, Reachable: true},
			{Name: "b", Voter: true, Reachable: true, Troubles: []string{"tiering"}},
			{Name: "c", Voter: true, Problem: "the daemon gave <no> answer", HoldsUp: []*lacunav1.HeldUpErasures{
				{Tenant: "default", Erasures: []uint64{3}}, {Tenant: "other", Erasures: []uint64{40, 41}},
			}},
			{Name: "d", Reachable: true, Lag: 1200, HoldsUp: []*lacunav1.HeldUpErasures{{Tenant: "other", Erasures: []uint64{3}}}},
		},
		Removed: []*lacunav1.RemovedMember{{Name: "e", Reason: "<its> disk failed", RemovedAt: timestamppb.New(time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC))}},
	}
}

func (c *standInCluster) Invoke(ctx context.Context, method string, args, reply any, options ...grpc.CallOption) error {
	if state, asked := reply.(*lacunav1.GetClusterStatusResponse); asked {
		if c.silent.Load() {
			return status.Error(codes.DeadlineExceeded, "it took too long")
		}
		proto.Merge(state, standInMembers())
		return nil
	}
	err := c.ClientConnInterface.Invoke(ctx, method, args, reply, options...)
	switch answer := reply.(type) {
	case *lacunav1.GetStatusResponse:
		answer.Member = "b"
	case *lacunav1.ErasePayloadResponse:
		answer.Complete = false
		answer.Erasure.Complete = false
	case *lacunav1.ListErasuresResponse:
		for _, e := range answer.GetErasures() {
			e.Complete = false
		}
	}
	return err
}

func TestTheMembersAndWhatWaitsForThem(t *testing.T) {
	cluster := new(standInCluster)
	b := signInThrough(t, func(conn grpc.ClientConnInterface) grpc.ClientConnInterface {
		cluster.ClientConnInterface = conn
		return cluster
	})
	b.confirm(b.plan("subject", "ada")).at("/console/erasures/3").says("Waits for The member c Does not answer").lacks("<bdi>d</bdi>")
	b.get("/console/system").says(
		"a Leader Up to date No erasure waits for it",
		"bServes this page Voter Needs attention", "tiering",
		"c Voter Does not answerThe ledger gave <no> answer. Holds up 1 erasure #3Holds up 2 erasures in “other”",
		"d LearnerVotes once it has caught up BehindIt lacks 1,200 entries.",
		"e was removed on 2 Mar 2026", "<its> disk failed", "These are the keys of b",
	).lacks("erasures/40")
	b.get("/console/verification").says("the files of the member b")

	cluster.silent.Store(true)
	b.get("/console/system").says("The members could not be asked. It took too long.", "Root key")
	b.get("/console/erasures/3").says("The members could not be asked")
}

func TestAnOfficerFollowsAnErasureThroughAClusterThatLosesMembers(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	away := c.Follower()
	record(t, away, loan("loan/1", "ada"))
	c.AwaitLevel()
	away.Stop()
	here := c.Follower()
	b := signInAs(t, here, compliance)
	erasure := b.confirm(b.plan("subject", "ada")).says("not complete", "Waits for The member "+away.Name()+" Does not answer")
	b.get("/console/system").says(here.Name()+"Serves this page", "Leader", "Holds up 1 erasure").lacks(".invalid")

	heal := c.CutOff(here.Name())
	b.get(erasure.path).is(http.StatusServiceUnavailable).says("no leader", "may still take effect", away.Name()+" Voter Does not answer")
	heal()
	away.Restart()
	b.await(erasure.path, "Certificate of erasure").says("the server a", "the server b", "the server c").lacks("backups at")
}

func TestTheLeadersVerificationDoesNotHideWhatWasFoundOnAnotherMember(t *testing.T) {
	b := signInAltered(t, func(resp proto.Message) error {
		switch answer := resp.(type) {
		case *lacunav1.VerifyDeepResponse:
			answer.Findings = []*lacunav1.Finding{{Seq: 1, Damage: "altered-entry"}}
		case *lacunav1.GetStatusResponse:
			answer.Member = "b"
			answer.Leader = "a"
			answer.Verification = &lacunav1.Verification{FinishedAt: timestamppb.New(time.Now().Add(time.Hour))}
		}
		return nil
	})
	b.post("/console/verification")
	b.await("/console/verification", "Tell whoever runs this ledger").says("Altered entry")
}

func TestASingleDaemonHasNoMembers(t *testing.T) {
	b := signInAs(t, servertest.Start(t), auditor)
	b.get("/console/system").says("Root key").lacks("Members", "member")
}
