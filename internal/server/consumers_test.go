package server_test

import (
	"net/http"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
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
