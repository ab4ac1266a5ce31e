package server_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// endOf returns why a stream ends.
func endOf[T any](stream grpc.ServerStreamingClient[T]) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
	}
}

func TestAConsumerGoesOnWithTheNextLeader(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	through := c.Members["c"]
	admin := httpAs(t, through, through.AdminToken)
	consumers := lacunav1.NewConsumerServiceClient(through.Conn(through.AdminToken))
	sure(consumers.CreateConsumer(t.Context(), &lacunav1.CreateConsumerRequest{Name: "billing"}))
	// read returns once it is sent a seq, which must be the first.
	read := func(want uint64) (grpc.ServerStreamingClient[lacunav1.ReadConsumerResponse], uint64) {
		t.Helper()
		stream := sure(consumers.ReadConsumer(t.Context(), &lacunav1.ReadConsumerRequest{Name: "billing"}))
		var reader uint64
		for {
			response := sure(stream.Recv())
			reader = max(reader, response.GetReader())
			if entries := response.GetEntries(); len(entries) > 0 {
				if entries[0].GetSeq() != want {
					t.Fatalf("the consumer goes on with %d, want %d", entries[0].GetSeq(), want)
				}
				return stream, reader
			}
		}
	}
	acknowledge := func(seq, reader uint64) error {
		_, err := consumers.Acknowledge(t.Context(), &lacunav1.AcknowledgeRequest{Name: "billing", Seq: seq, Reader: reader})
		return err
	}

	first, second := appendAboutAda(t, through), appendAboutAda(t, through)
	stream, early := read(first)
	succeed(t, acknowledge(first, early))
	handOver(t, c, "b")
	wantRefusal(t, endOf(stream), codes.Unavailable, lacunav1.ReasonNoLeader)
	_, late := read(second)
	if late <= early || acknowledge(second, early) == nil {
		t.Errorf("reader %d is not fenced off by reader %d", early, late)
	}
	succeed(t, acknowledge(second, late))

	erasure := eraseFact(admin, first)
	stopAsInACrash(t, c, "b")
	wantText(t, admin.want(http.StatusOK, "GET", "consumers", "").body, `"unconfirmed":"1"`)
	admin.want(http.StatusOK, "POST", "consumers/billing/read", `{"until_caught_up": true}`)
	succeed(t, acknowledge(erasure, 0))
	if listed := sure(consumers.ListConsumers(t.Context(), new(lacunav1.ListConsumersRequest))).GetConsumers()[0]; listed.GetUnconfirmed() != 0 {
		t.Errorf("after the confirmation: %v", listed)
	}
}

func TestHoldsRequestsAndRevocationsBindEveryMember(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{"default": {RequireApproval: true}}
	})
	a, b := c.Members["a"], c.Members["b"]
	appendAbout(t, b, "Ada", "Bob")
	httpAs(t, b, b.AdminToken).want(http.StatusOK, "POST", "holds", `{"subject": "Bob", "reason": "case"}`)
	approve := fmt.Sprintf("approvals/%d/approve", askToErase(t, b, "Ada").GetRequest())
	token := b.Token(lacunav1.Role_ROLE_COMPLIANCE, lacunav1.Role_ROLE_READER)

	handOver(t, c, "c")
	// The first admin is one principal, whichever member's token it has.
	httpAs(t, a, a.AdminToken).want(http.StatusBadRequest, "POST", approve, "{}")
	httpAs(t, a, token).want(http.StatusOK, "POST", approve, "{}")
	wantText(t, httpAs(t, a, token).want(http.StatusBadRequest, "POST", "erasures", `{"erasure": {"subject": "Bob", "reason": "asked"}}`).body, "hold")

	var streams []grpc.ServerStreamingClient[lacunav1.SubscribeResponse]
	for _, d := range c.Members {
		stream := sure(lacunav1.NewLedgerServiceClient(d.Conn(token)).Subscribe(t.Context(), new(lacunav1.SubscribeRequest)))
		sure(stream.Recv())
		streams = append(streams, stream)
	}
	sure(a.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: "token-1"}))
	for _, d := range c.Members {
		httpAs(t, d, token).want(http.StatusUnauthorized, "GET", "entries/1", "")
		httpAs(t, d, token).want(http.StatusUnauthorized, "POST", "verification", "{}")
	}
	for _, stream := range streams {
		wantRefusal(t, endOf(stream), codes.Unauthenticated, lacunav1.ReasonUnauthenticated)
	}
}

func TestAFollowerPassesOnWhoCallsAndWhy(t *testing.T) {
	t.Parallel()
	issuer, ca := startIssuer(t), filepath.Join(t.TempDir(), "ca.pem")
	writePEM(t, ca, "CERTIFICATE", issuer.Certificate().Raw)
	s := newSecured(t)
	c := servertest.NewCluster(t, []string{"a", "b", "c"}, withPurposes, func(o *server.Options) {
		o.Config.TLS = s.files
		o.Config.OIDC = []config.OIDC{{
			Issuer: issuer.URL, Audience: "lacuna", CA: ca, TenantClaim: "org", RolesClaim: "realm.groups",
			Roles: map[string][]config.Role{"clerks": {{Role: readerRole}}},
		}}
	})
	for _, name := range []string{"a", "b", "c"} {
		c.Start(name).Transport = credentials.NewTLS(s.presenting(tls.Certificate{}))
	}
	c.AwaitLevel()
	s.Daemon = c.Follower()

	billing, billingHTTP := s.as(issueCertificate(&s.authority, "billing"))
	_, err := billing.Get(t.Context(), &lacunav1.GetRequest{Seq: 1})
	wantRefusal(t, err, codes.PermissionDenied, lacunav1.ReasonRole)
	sure(billing.Append(t.Context(), batchOf(&lacunav1.NewFact{Stream: "s", Type: "t", Subjects: []string{"ada"}})))
	billingHTTP.want(http.StatusOK, "POST", "facts/raw?stream=s&type=t", "x")
	_, clerk := s.as(tls.Certificate{})
	clerk.token = issuer.sign(issuer.key, nil)
	for _, path := range []string{"entries/1", "entries/2"} {
		entry := clerk.want(http.StatusOK, "GET", path, "", "Lacuna-Purpose", "fraud").body
		if by := gjson.Get(entry, "entry.principal.name").String(); by != "billing" {
			t.Errorf("%s is by %q", path, by)
		}
	}
	clerk.want(http.StatusBadRequest, "GET", "entries/1", "", "Lacuna-Purpose", "curiosity")
	lines, gaps := accessesOf(t, s.Daemon, aboutPerson("ada"))
	if len(lines) != 1 || lines[0].GetPrincipal().GetName() != "u-17" || lines[0].GetPurpose() != "fraud" || gaps != nil {
		t.Errorf("the log has %v, with the gaps %v", lines, gaps)
	}
}
