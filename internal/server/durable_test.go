package server_test

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestNoRecordShowsBeforeItIsDurable(t *testing.T) {
	var failing atomic.Bool
	d := servertest.Start(t, func(o *server.Options) {
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if failing.Load() && op.Action == durable.Sync && strings.HasPrefix(filepath.Base(op.Path), "journal") {
				return syscall.EIO
			}
			return do()
		}
	})
	ctx := t.Context()
	admin := lacunav1.NewAdminServiceClient(d.Conn(d.AdminToken))
	compliance := lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken))
	token, err := admin.CreateToken(ctx, &lacunav1.CreateTokenRequest{Name: "loans", Roles: []lacunav1.Role{lacunav1.Role_ROLE_READER}})
	if err != nil {
		t.Fatal(err)
	}
	holder := lacunav1.NewAdminServiceClient(d.Conn(token.GetSecret()))
	holds := func() []*lacunav1.Hold {
		list, _ := compliance.ListHolds(ctx, new(lacunav1.ListHoldsRequest))
		return list.GetHolds()
	}
	for _, c := range []struct {
		name   string
		record func() error
		shows  func() bool
	}{
		{"a revocation", func() error {
			_, err := admin.RevokeToken(ctx, &lacunav1.RevokeTokenRequest{Name: "loans"})
			return err
		}, func() bool {
			_, err := holder.GetStatus(ctx, new(lacunav1.GetStatusRequest))
			return status.Code(err) == codes.Unauthenticated
		}},
		{"a credential", func() error {
			_, err := admin.CreateToken(ctx, &lacunav1.CreateTokenRequest{Name: "new", Roles: []lacunav1.Role{lacunav1.Role_ROLE_READER}})
			return err
		}, func() bool {
			list, _ := admin.ListTokens(ctx, new(lacunav1.ListTokensRequest))
			return len(list.GetTokens()) > 0
		}},
		{"a hold", func() error {
			_, err := compliance.PlaceHold(ctx, &lacunav1.PlaceHoldRequest{Stream: "s", Reason: "in court"})
			return err
		}, func() bool { return len(holds()) > 0 }},
		{"a release", func() error {
			_, err := compliance.ReleaseHold(ctx, &lacunav1.ReleaseHoldRequest{Hold: token.GetToken().GetSeq() + 3, Reason: "settled"})
			return err
		}, func() bool { return len(holds()) == 0 }},
		{"a rule", func() error {
			_, err := compliance.SetRetention(ctx, &lacunav1.SetRetentionRequest{Rule: &entryv1.Retention{Policy: "tax", Type: "t", KeepForSeconds: 1}})
			return err
		}, func() bool {
			list, _ := compliance.ListRetentions(ctx, new(lacunav1.ListRetentionsRequest))
			return len(list.GetRules()) > 0
		}},
	} {
		failing.Store(true)
		for range 2 { // a retry is told the same
			if err := c.record(); status.Code(err) != codes.Unavailable || c.shows() {
				t.Errorf("%s whose sync failed gave %v, and shows: %v", c.name, err, c.shows())
			}
		}
		failing.Store(false)
		for deadline := time.Now().Add(time.Minute); !c.shows(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s does not show once it has landed", c.name)
			}
		}
	}
}
