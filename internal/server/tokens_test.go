package server_test

import (
	"bufio"
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// openStreams opens a stream of each kind, and returns what waits for their ends.
func openStreams(t *testing.T, d *servertest.Daemon, token string) (ends func(codes.Code, string)) {
	client := lacunav1.NewLedgerServiceClient(d.Conn(token))
	upload := sure(client.Upload(t.Context()))
	succeed(t, upload.Send(&lacunav1.UploadRequest{Data: []byte("never finished")}))
	subscription := sure(client.Subscribe(t.Context(), new(lacunav1.SubscribeRequest)))
	sure(subscription.Recv())
	pipe := sure(client.Pipe(t.Context()))
	succeed(t, pipe.Send(&lacunav1.PipeRequest{Calls: []*lacunav1.Call{getCall(1, 0)}}))
	sure(pipe.Recv())
	caller := httpAs(t, d, token)
	followed := sure(caller.client.Do(caller.request(http.MethodGet, "subscription", nil))) //nolint:bodyclose // by the function returned
	lines := bufio.NewReader(followed.Body)
	wantText(t, sure(lines.ReadString('\n')), "caught_up")

	return func(code codes.Code, reason string) {
		t.Helper()
		defer followed.Body.Close()
		_, err := subscription.Recv()
		wantRefusal(t, err, code, reason)
		_, err = pipe.Recv()
		wantRefusal(t, err, code, reason)
		wantRefusal(t, upload.RecvMsg(new(lacunav1.UploadResponse)), code, reason)
		wantText(t, string(sure(io.ReadAll(lines))), reason)
	}
}

func TestATokenLastsUntilItIsRevoked(t *testing.T) {
	d := servertest.Start(t)
	create := &lacunav1.CreateTokenRequest{Name: "billing", Roles: []lacunav1.Role{readerRole, writerRole, readerRole}}
	secret := sure(d.Admin().CreateToken(t.Context(), create)).GetSecret()
	d.Restart()
	client := lacunav1.NewLedgerServiceClient(d.Conn(secret))
	seq := sure(client.Append(t.Context(), batchOf(ledgertest.Fact("s", "x")))).GetReceipts()[0].GetSeq()
	if who := sure(client.Get(t.Context(), &lacunav1.GetRequest{Seq: seq})).GetEntry().GetPrincipal(); who.GetName() != "billing" || who.GetSource() != entryv1.Source_SOURCE_TOKEN {
		t.Errorf("the fact is by %v", who)
	}
	if listed := sure(d.Admin().ListTokens(t.Context(), new(lacunav1.ListTokensRequest))).GetTokens(); len(listed) != 1 || len(listed[0].GetRoles()) != 2 {
		t.Errorf("listed %v", listed)
	}

	_, err := d.Admin().CreateToken(t.Context(), create)
	wantRefusal(t, err, codes.AlreadyExists, lacunav1.ReasonExists)
	sure(d.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: "billing"}))
	sure(d.Admin().CreateToken(t.Context(), create))
	for range 2 {
		_, err = lacunav1.NewLedgerServiceClient(d.Conn(secret)).Get(t.Context(), new(lacunav1.GetRequest))
		wantRefusal(t, err, codes.Unauthenticated, lacunav1.ReasonUnauthenticated)
		d.Restart()
	}

	d.Stop()
	succeed(t, filepath.WalkDir(d.Dir.Path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && bytes.Contains(sure(os.ReadFile(path)), []byte(strings.TrimPrefix(secret, "lacuna_"))) {
			t.Errorf("%s holds the token", path)
		}
		return err
	}))
	if strings.Contains(d.Log(), secret) || strings.Contains(d.Log(), d.AdminToken) {
		t.Error("the log holds a token")
	}
}

func TestRevocationEndsOpenStreams(t *testing.T) {
	d := servertest.Start(t)
	ends := openStreams(t, d, d.Token(readerRole, writerRole))
	sure(d.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: "token-1"}))
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "too late"))))
	ends(codes.Unauthenticated, lacunav1.ReasonUnauthenticated)
}

func TestExpiryEndsOpenStreams(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	secret := sure(d.Admin().CreateToken(t.Context(), &lacunav1.CreateTokenRequest{
		Name: "brief", Roles: []lacunav1.Role{adminRole}, ExpiresAt: timestamppb.New(time.Now().Add(3 * time.Second)),
	})).GetSecret()
	openStreams(t, d, secret)(codes.Unauthenticated, lacunav1.ReasonUnauthenticated)
	wantText(t, httpAs(t, d, secret).want(http.StatusUnauthorized, "GET", "status", "").body, "expired at")
}

func TestStoppingEndsOpenStreams(t *testing.T) {
	d := servertest.Start(t)
	ends := openStreams(t, d, d.AdminToken)
	d.Stop()
	ends(codes.Unavailable, lacunav1.ReasonStopping)
}

func TestBadTokenRequestsRecordNothing(t *testing.T) {
	d := servertest.Start(t)
	reader := []lacunav1.Role{readerRole}
	for problem, req := range map[string]*lacunav1.CreateTokenRequest{
		"name":           {Roles: reader},
		"e-mail":         {Name: "ada@example.org", Roles: reader},
		"256":            {Name: strings.Repeat("n", 257), Roles: reader},
		"already":        {Name: "first-admin", Roles: reader},
		"roles":          {Name: "n"},
		"one or more":    {Name: "n", Roles: []lacunav1.Role{readerRole, 9}},
		"writer, reader": {Name: "n", Roles: []lacunav1.Role{-3}},
		"past":           {Name: "n", Roles: reader, ExpiresAt: timestamppb.New(time.Unix(1, 0))},
		"9999":           {Name: "n", Roles: reader, ExpiresAt: &timestamppb.Timestamp{Seconds: 1 << 60}},
	} {
		_, err := d.Admin().CreateToken(t.Context(), req)
		wantText(t, status.Convert(err).Message(), problem)
	}
	_, err := d.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: "n"})
	wantRefusal(t, err, codes.NotFound, lacunav1.ReasonNotFound)
	if size := sure(d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))).GetSize(); size != 1 {
		t.Errorf("the chain has %d entries", size)
	}
}

func TestRemovingTheAdminTokenIsTheWayBackIn(t *testing.T) {
	d := servertest.Start(t)
	lost, other := d.AdminToken, d.Token(readerRole)
	if mode := sure(os.Stat(d.Dir.AdminTokenPath())).Mode().Perm(); mode != 0o600 {
		t.Errorf("the token's file has the mode %o", mode)
	}
	succeed(t, os.Remove(d.Dir.AdminTokenPath()))
	d.Restart()
	httpAs(t, d, lost).want(http.StatusUnauthorized, "GET", "status", "")
	httpAs(t, d, other).want(http.StatusOK, "GET", "status", "")
	httpAs(t, d, d.AdminToken).want(http.StatusOK, "GET", "/api/v1/tenants", "")
}
