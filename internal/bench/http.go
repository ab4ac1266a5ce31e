package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// httpBatches is smallBatches as JSON, on a connection for each caller.
func httpBatches(ctx context.Context, b *bench, l *ledger) (sample, error) {
	transport := l.Transport()
	transport.MaxIdleConnsPerHost = smallBatches.callers
	defer transport.CloseIdleConnections()
	newAppender := func() appender { return l.httpAppender(transport) }
	return b.load(ctx, smallBatches.calls(b, l.feed, newAppender), unlimited)
}

func (l *ledger) httpAppender(transport http.RoundTripper) appender {
	url := l.URL() + "/api/v1/tenants/" + datadir.DefaultTenant + "/facts"
	var body []byte
	var answer bytes.Buffer
	return func(ctx context.Context, events []workload.Event) error {
		body = appendBatchJSON(body[:0], events, l.bench.workload.Incompressible)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return err
		}
		l.Authorize(request)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer.Reset()
		if _, err := answer.ReadFrom(response.Body); err != nil {
			return err
		}
		if receipts := bytes.Count(answer.Bytes(), []byte(`"seq"`)); response.StatusCode != http.StatusOK || receipts != len(events) {
			return fmt.Errorf("%d facts got %s with %d receipts: %.300s", len(events), response.Status, receipts, &answer)
		}
		l.acknowledged.Add(uint64(len(events)))
		return nil
	}
}

// appendBatchJSON escapes nothing, since no text of an event needs that. Payloads are JSON values, unless they are binary.
func appendBatchJSON(to []byte, events []workload.Event, binary bool) []byte {
	before := `{"facts":[`
	for _, e := range events {
		for _, text := range [...]string{before, `{"id":"`, e.ID, `","stream":"`, e.Stream, `","type":"`, e.Type, `","subjects":["`, e.Subject, `"],`} {
			to = append(to, text...)
		}
		if binary {
			to = append(to, `"payload":"`...)
			to = append(base64.StdEncoding.AppendEncode(to, e.Payload), '"')
		} else {
			to = append(to, `"payload_json":`...)
			to = append(to, e.Payload...)
		}
		before = "},"
	}
	return append(to, "}]}"...)
}
