package server_test

import (
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAMemberThatStopsEndsOnlyTheStreamsThatWouldNeverEnd(t *testing.T) {
	t.Parallel()
	follower := servertest.StartCluster(t).Follower()
	ledger := follower.Ledger()
	upload := sure(ledger.Upload(t.Context()))
	succeed(t, upload.Send(&lacunav1.UploadRequest{Data: []byte("begun before")}))
	subscription := sure(ledger.Subscribe(t.Context(), new(lacunav1.SubscribeRequest)))
	sure(subscription.Recv())

	var stopping sync.WaitGroup
	stopping.Go(follower.Stop)
	defer stopping.Wait()
	_, err := subscription.Recv()
	wantRefusal(t, err, codes.Unavailable, lacunav1.ReasonStopping)
	_, err = upload.CloseAndRecv()
	succeed(t, err)
}
