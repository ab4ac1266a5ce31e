package server_test

import (
	"bytes"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestADaemonTiersAndPublishes(t *testing.T) {
	s3, soon := buckettest.Start(t), config.Duration(10*time.Millisecond)
	bulk := s3.Bucket("bulk", minio.MakeBucketOptions{})
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.S3 = config.S3{Endpoint: s3.Access.Endpoint, Region: s3.Access.Region, CredentialsFile: s3.Access.CredentialsFile}
		o.Config.Tenants = map[string]config.Tenant{"default": {
			Tiering: config.Tiering{Store: bulk + "/tier", After: soon}, Publish: config.Publish{Store: bulk + "/log", Every: soon},
		}}
	})
	add := func() {
		fact := &lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte("tiered")}
		if _, err := d.Ledger().Append(t.Context(), &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{fact}}); err != nil {
			t.Fatal(err)
		}
	}
	read := func() (*lacunav1.GetResponse, error) {
		return d.Ledger().Get(t.Context(), &lacunav1.GetRequest{Seq: 1, Payload: true})
	}
	add()
	d.Restart() // which closes the pack
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		packs, _ := filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "blobs", "*.pack"))
		// The pack with the stream's name stays.
		if len(packs) == 1 && bytes.Contains(s3.Objects("bulk")["log/checkpoint"], []byte("\n2\n")) {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("the packs are %v, and the log is %s", packs, d.Log())
		}
	}

	s3.Decide(func(*http.Request) buckettest.Fault { return buckettest.Refuse })
	d.Restart()
	add()
	if _, err := read(); status.Code(err) != codes.Unavailable {
		t.Errorf("while the tier is down: %v", err)
	}
	s3.Decide(nil)
	if got, err := read(); err != nil || !strings.Contains(got.String(), "tiered") {
		t.Errorf("the fact reads %v, %v", got, err)
	}
	d.Damaged = true // the check at the end has no tier, so the daemon verifies instead
	pages, err := lacunav1.NewAuditServiceClient(d.Conn(d.AdminToken)).VerifyDeep(t.Context(), new(lacunav1.VerifyDeepRequest))
	for page := new(lacunav1.VerifyDeepResponse); page.Blobs == nil; {
		if err == nil {
			page, err = pages.Recv()
		}
		if err != nil || len(page.GetFindings()) > 0 || page.Blobs != nil && page.GetBlobs() != 3 { // two payloads and the stream's name
			t.Fatal(page, err)
		}
	}
}
