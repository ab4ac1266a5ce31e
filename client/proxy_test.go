//go:build outside

package client_test

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/server/nginxtest"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// The tests in this file need nginx.

func TestNoAppendFailsBehindNginx(t *testing.T) {
	d := servertest.Start(t)
	c := dial(t, nginxtest.GRPC(t, d.Addr), client.Options{Token: d.AdminToken, RetryFor: -1})
	const callers, each = 32, 8
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := range each {
				if _, err := c.Append(t.Context(), fact(fmt.Sprint("s-", caller), string(noise(1+caller*i*500)))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if n := len(readAll(t, c, &client.Query{Payloads: true})); n != callers*each {
		t.Errorf("%d facts landed, want %d", n, callers*each)
	}
}

func TestWhatNginxRefusesAsTooLargeFailsAtOnceAndSaysSo(t *testing.T) {
	d := servertest.Start(t)
	c := dial(t, nginxtest.GRPC(t, d.Addr), client.Options{Token: d.AdminToken, OnRetry: func(err error) { t.Errorf("tried again: %v", err) }})
	_, err := c.Upload(t.Context(), bytes.NewReader(noise(3<<20)), client.UploadOptions{})
	if err == nil || !strings.Contains(err.Error(), "client_max_body_size") {
		t.Errorf("got %v", err)
	}
}

// Where the daemon's connection breaks, nginx resets the client's stream.
func TestASubscriptionGoesOnAfterNginxResetsIt(t *testing.T) {
	d, direct := start(t)
	const facts = 40
	for i := range facts {
		add(t, direct, fact("s", string(noise(100_000+i))))
	}
	link := layCable(t, d.Addr)
	link.toClient.Store(1 << 20)
	var resets atomic.Int64
	c := dial(t, nginxtest.GRPC(t, link.addr), client.Options{Token: d.AdminToken, OnRetry: func(err error) {
		if strings.Contains(err.Error(), "RST_STREAM") {
			resets.Add(1)
		}
	}})
	var revision uint64
	for event, err := range c.Subscribe(t.Context(), &client.Subscription{Payloads: true}) {
		if err != nil {
			t.Fatal(err)
		}
		if event.CaughtUp {
			break
		}
		revision++
		if event.Entry.GetRevision() != revision {
			t.Fatalf("got revision %d, want %d", event.Entry.GetRevision(), revision)
		}
	}
	if revision != facts || resets.Load() == 0 {
		t.Errorf("%d facts came, through %d resets", revision, resets.Load())
	}
}
