// Package client is the Go client of a Lacuna ledger.
package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// The messages of the API are the client's own types. ledger.proto describes their fields.
type (
	// Fact is a fact to append.
	Fact = lacunav1.NewFact
	// Receipt proves what a fact held, even after its erasure.
	Receipt = lacunav1.Receipt
	// Entry is a fact or a record, as readers see it.
	Entry = lacunav1.Entry
)

// Options configure a [Client].
type Options struct {
	// Token is a bearer token. It may be empty if TLS holds a client certificate.
	Token string
	// Tenant is by default the credential's own.
	Tenant string
	// TLS is by default off on loopback, and elsewhere on with the system's roots.
	TLS *tls.Config
	// Plaintext turns that default off beyond loopback too, so the token crosses the network in the clear.
	Plaintext bool
}

// Client is a connection to one tenant's ledger. It is safe for concurrent use.
type Client struct {
	conn   *grpc.ClientConn
	ledger lacunav1.LedgerServiceClient
	tenant string
}

// Dial returns a client of the daemon at "host:port". It connects on first use.
func Dial(addr string, o Options) (*Client, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("the daemon's address is HOST:PORT: %w", err)
	}
	transport := insecure.NewCredentials()
	if o.TLS != nil || !o.Plaintext && !IsLoopback(addr) {
		transport = credentials.NewTLS(o.TLS)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	if o.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + o.Token}))
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, options...)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, ledger: lacunav1.NewLedgerServiceClient(conn), tenant: o.Tenant}, nil
}

// IsLoopback reports whether "host:port" is on this machine's loopback interface.
func IsLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

// RequireTransportSecurity is false because Dial has settled that.
func (bearer) RequireTransportSecurity() bool { return false }

// Conn returns the authenticated connection, for the stubs of the other services.
func (c *Client) Conn() *grpc.ClientConn { return c.conn }

// Tenant returns the `tenant` to put in requests made through [Client.Conn].
func (c *Client) Tenant() string { return c.tenant }

// Close ends the connection, and with it every call in progress.
func (c *Client) Close() error { return c.conn.Close() }

// Append appends one fact, and returns once it is durable.
func (c *Client) Append(ctx context.Context, fact *Fact) (*Receipt, error) {
	receipts, err := c.AppendBatch(ctx, []*Fact{fact})
	if err != nil {
		return nil, err
	}
	return receipts[0], nil
}

// AppendBatch appends facts whole or not at all, and returns their receipts in the same order.
func (c *Client) AppendBatch(ctx context.Context, facts []*Fact) ([]*Receipt, error) {
	response, err := c.ledger.Append(ctx, &lacunav1.AppendRequest{Tenant: c.tenant, Facts: facts})
	return response.GetReceipts(), err
}
