package client_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A holdCounter is a healthy member that counts the holds that it is asked for, and answers each with err.
type holdCounter struct {
	lacunav1.UnimplementedComplianceServiceServer
	asked atomic.Int64
	err   error
}

func (h *holdCounter) PlaceHold(context.Context, *lacunav1.PlaceHoldRequest) (*lacunav1.PlaceHoldResponse, error) {
	h.asked.Add(1)
	return new(lacunav1.PlaceHoldResponse), h.err
}

func (h *holdCounter) serve(t *testing.T, options ...grpc.ServerOption) (addr string) {
	listener := listen(t)
	server := grpc.NewServer(options...)
	lacunav1.RegisterComplianceServiceServer(server, h)
	healthv1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func placeHold(t *testing.T, c *client.Client) error {
	_, err := lacunav1.NewComplianceServiceClient(c.Conn()).PlaceHold(t.Context(), new(lacunav1.PlaceHoldRequest))
	return err
}

// refusingAddress is a port of this test that hangs up on everybody.
func refusingAddress(t *testing.T) string {
	link := layCable(t, listen(t).Addr().String())
	link.down.Store(true)
	return link.addr
}

func TestACallThatMayHaveBeenCarriedOutIsNotSentToAnotherMember(t *testing.T) {
	t.Parallel()
	members := &holdCounter{err: status.Error(codes.Unavailable, "the lead was lost")}
	c := dial(t, members.serve(t)+","+members.serve(t), client.Options{})
	if err := placeHold(t, c); status.Code(err) != codes.Unavailable || members.asked.Load() != 1 {
		t.Errorf("the members were asked %d times, and the call got: %v", members.asked.Load(), err)
	}
}

func TestAFirstCallPassesOverMembersThatAreDownOrSilent(t *testing.T) {
	t.Parallel()
	silent := listen(t).Addr().String()
	c := dial(t, refusingAddress(t)+", "+silent+", "+new(holdCounter).serve(t), client.Options{})
	if err := placeHold(t, c); err != nil {
		t.Error(err)
	}
}

func TestACallFailsIfEveryMemberIsDown(t *testing.T) {
	t.Parallel()
	c := dial(t, refusingAddress(t)+","+refusingAddress(t), client.Options{RetryFor: -1})
	if _, err := c.Get(t.Context(), 0); !errors.Is(err, client.ErrUnavailable) {
		t.Error(err)
	}
}

func TestEveryAddressOfAListNeedsAPort(t *testing.T) {
	for _, list := range []string{"127.0.0.1:1,", ",127.0.0.1:1", "127.0.0.1,127.0.0.1:1", "127.0.0.1:1 127.0.0.1:2"} {
		if _, err := client.Dial(list, client.Options{}); err == nil || !strings.Contains(err.Error(), "HOST:PORT") {
			t.Errorf("%q gets: %v", list, err)
		}
	}
}

// certified returns what serves a new certificate of one name, which it adds to roots.
func certified(t *testing.T, roots *x509.CertPool, name string) grpc.ServerOption {
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{name}}
	if ip := net.ParseIP(name); ip != nil {
		template.DNSNames = nil
		template.IPAddresses = []net.IP{ip}
	}
	public, private, _ := ed25519.GenerateKey(nil)
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	parsed, parseErr := x509.ParseCertificate(encoded)
	if err := errors.Join(err, parseErr); err != nil {
		t.Fatal(err)
	}
	roots.AddCert(parsed)
	return grpc.Creds(credentials.NewServerTLSFromCert(&tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: private}))
}

func TestEachMemberIsCheckedAgainstTheNameInItsOwnAddress(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		dialled, certified, serverName string
		taken                          bool
	}{
		{dialled: "localhost", certified: "localhost", taken: true},
		{dialled: "127.0.0.1", certified: "127.0.0.1", taken: true},
		{dialled: "localhost", certified: "127.0.0.1"},
		{dialled: "127.0.0.1", certified: "localhost"},
		{dialled: "localhost", certified: "ledger.invalid", serverName: "ledger.invalid", taken: true},
		{dialled: "localhost", certified: "localhost", serverName: "ledger.invalid"},
	} {
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: c.serverName}
		_, port, _ := net.SplitHostPort(new(holdCounter).serve(t, certified(t, config.RootCAs, c.certified)))
		// The first address is the one that gRPC would take the name from.
		err := placeHold(t, dial(t, refusingAddress(t)+","+net.JoinHostPort(c.dialled, port), client.Options{TLS: config}))
		if (err == nil) != c.taken {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
