package server_test

import (
	"net/http"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAConsumerOverHTTPAndInTheMetrics(t *testing.T) {
	d := servertest.Start(t)
	h := httpAs(t, d, d.AdminToken)
	metrics := func() string { return httpAs(t, d, "").do("GET", "/metrics", "").body }
	const labels = `{consumer="billing",tenant="default"} `
	h.want(http.StatusOK, "POST", "consumers", `{"name": "billing", "filter": {"subject": "Ada Byron"}}`)
	h.want(http.StatusConflict, "POST", "consumers", `{"name": "billing"}`)
	h.want(http.StatusOK, "POST", "facts", `{"facts": [{"stream": "s", "type": "t", "subjects": ["Ada Byron"]}, {"stream": "s", "type": "t"}]}`)
	h.want(http.StatusOK, "POST", "erasures", `{"erasure": {"subject": "Ada Byron", "reason": "case 1"}}`)
	wantText(t, metrics(), "lacuna_consumer_lag_entries"+labels+"2")
	wantText(t, metrics(), "lacuna_consumer_unconfirmed_erasures"+labels+"1")

	wantText(t, h.want(http.StatusOK, "POST", "consumers/billing/read", `{"until_caught_up": true}`).body, `"erasure"`)
	h.want(http.StatusConflict, "POST", "consumers/billing/ack", `{"seq": 4, "reader": 1}`)
	h.want(http.StatusOK, "POST", "consumers/billing/ack", `{"seq": 4}`)
	wantText(t, metrics(), "lacuna_consumer_lag_entries"+labels+"0")
	wantText(t, metrics(), "lacuna_consumer_oldest_unconfirmed_seconds"+labels+"0\n")
	h.want(http.StatusOK, "POST", "consumers/billing/remove", `{"reason": "retired"}`)
	h.want(http.StatusNotFound, "POST", "consumers/billing/read", `{}`)
}

// A call ends in its handler, in the gate, or from another goroutine.
func TestTheReasonOfEveryRefusalIsInATrailerToo(t *testing.T) {
	d := servertest.Start(t)
	want := func(trailer metadata.MD, reasons ...string) {
		t.Helper()
		if got := trailer.Get(lacunav1.ReasonKey); !slices.Equal(got, reasons) {
			t.Errorf("the trailer has the reasons %q, want %q", got, reasons)
		}
	}
	create := func(token, name string) (trailer metadata.MD) {
		request := &lacunav1.CreateConsumerRequest{Name: name}
		_, _ = lacunav1.NewConsumerServiceClient(d.Conn(token)).CreateConsumer(t.Context(), request, grpc.Trailer(&trailer))
		return trailer
	}
	want(create(d.AdminToken, "c"))
	want(create(d.AdminToken, "two words"), lacunav1.ReasonInvalid)
	want(create("stranger", "c"), lacunav1.ReasonUnauthenticated)

	consumers := lacunav1.NewConsumerServiceClient(d.Conn(d.AdminToken))
	stream := sure(consumers.ReadConsumer(t.Context(), &lacunav1.ReadConsumerRequest{Name: "c"}))
	sure(stream.Recv())
	sure(consumers.RemoveConsumer(t.Context(), &lacunav1.RemoveConsumerRequest{Name: "c", Reason: "retired"}))
	_, err := stream.Recv()
	wantRefusal(t, err, codes.NotFound, lacunav1.ReasonNotFound)
	want(stream.Trailer(), lacunav1.ReasonNotFound)
}
