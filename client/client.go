// Package client is the Go client of a Lacuna ledger.
//
// A [Client] does by itself what a caller of the bare gRPC stubs must remember
// to do. It gives facts ids and retries them, so that each lands exactly once. It
// resumes reads and subscriptions where they broke off, uploads and downloads
// content that is too large for a fact, and checks all content against its claim.
// Concurrent calls share messages on one stream, and never wait for a timer.
//
// A failure is an [*Error], or the error of the call's context. Ask what kind
// with [errors.Is] and the Err variables, or with [errors.As] and
// [*RevisionError], [*ErasedError], [*RestoredError], [*DamagedEntryError] or [*chain.FieldError].
//
// A restore uses the seqs of lost entries again. So each receipt, entry and event has an
// Origin: keep it wherever you keep the seq, and give it back with the seq.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// The messages of the API are the client's own types. ledger.proto describes their fields.
type (
	// Fact is a fact to append.
	Fact = lacunav1.NewFact
	// PersonalField says that a value in a fact's JSON payload belongs to a subject.
	PersonalField = lacunav1.PersonalField
	// Receipt proves what a fact held, even after its erasure.
	Receipt = lacunav1.Receipt
	// Entry is a fact or a record, as readers see it.
	Entry = lacunav1.Entry
	// Content is an entry's payload, view, projection or signature.
	Content = lacunav1.Content
	// Filter selects the entries that match every field that is set.
	Filter = lacunav1.Filter
	// Period is the instants from one time up to another, for a [Filter].
	Period = lacunav1.Period
	// Query is what [Client.Read] takes. Its tenant is ignored.
	Query = lacunav1.ReadRequest
	// Subscription is what [Client.Subscribe] takes. Its tenant is ignored.
	Subscription = lacunav1.SubscribeRequest
	// Blob is content that was uploaded.
	Blob = lacunav1.UploadResponse
)

// Options configure a [Client].
type Options struct {
	// Token is a bearer token. It may be empty if TLS holds a client certificate.
	Token string
	// TokenSource stands in for Token where tokens expire, as OIDC's do. It is asked for
	// each new stream, so it should cache. A call whose token is refused is tried once more.
	TokenSource func(context.Context) (string, error)
	// Tenant is by default the credential's own.
	Tenant string
	// Purpose, if set, is stated with every call, and goes into the access log. It must be on the tenant's list.
	Purpose string
	// TLS is by default off if every address is on loopback, and else on with the system's roots.
	// Each member's certificate must name the host of its address, or else ServerName if that is set.
	TLS *tls.Config
	// Plaintext turns that default off beyond loopback too, so the token crosses the network in the clear.
	Plaintext bool
	// RetryFor is how long a call is tried again while the daemon is away or
	// busy: by default 30 seconds, and if negative not at all. A subscription
	// tries for as long as its context lasts.
	RetryFor time.Duration
	// OnRetry, if set, hears of each failure that is about to be retried. It may be called concurrently.
	OnRetry func(error)
}

const (
	defaultRetryFor = 30 * time.Second
	// Fixed windows spare the pings by which gRPC would size them.
	streamWindow = 8 << 20
	connWindow   = 32 << 20
	socketBuffer = 256 << 10
)

// Client is a connection to one tenant's ledger. It is safe for concurrent use.
type Client struct {
	conn *grpc.ClientConn
	// piped is ledger for the appends and gets that may share messages.
	ledger, piped lacunav1.LedgerServiceClient
	tenant        string

	// retrier is copied for each call.
	retrier retrier

	ledgerID atomic.Pointer[chain.LedgerID]
	// first is the first origin that the daemon gave. It stands in where a caller gives a seq without one.
	first atomic.Pointer[string]
}

// Dial returns a client of the daemon at "host:port". It connects on first use.
//
// The members of a cluster are given with commas between them. Each call then goes to the leader, or
// else to a member that can pass it on, and never to one that is known to be down, silent or cut off.
func Dial(addr string, o Options) (*Client, error) {
	addrs, err := splitAddresses(addr)
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{
		grpc.WithPerRPCCredentials(callersTrace{}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(lacunav1.Codec{})),
		experimental.WithBufferPool(lacunav1.Buffers{}),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithReadBufferSize(socketBuffer), grpc.WithWriteBufferSize(socketBuffer),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
		reconnecting(),
	}
	if o.TokenSource != nil {
		options = append(options, grpc.WithPerRPCCredentials(bearer(o.TokenSource)))
	} else if o.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(fixedBearer(o.Token)))
	}
	if o.Purpose != "" {
		if err := lacunav1.CheckPurpose(o.Purpose); err != nil {
			return nil, err
		}
		options = append(options, statePurpose(o.Purpose)...)
	}
	piped := new(pipedLedger)
	conn, err := o.connect(addrs, &piped.leadersFound, options)
	if err != nil {
		return nil, err
	}
	ledger := lacunav1.NewLedgerServiceClient(conn)
	piped.LedgerServiceClient = ledger
	return &Client{
		conn: conn, ledger: ledger, piped: piped, tenant: o.Tenant,
		retrier: retrier{limit: cmp.Or(o.RetryFor, defaultRetryFor), onRetry: o.OnRetry, renews: o.TokenSource != nil},
	}, nil
}

func splitAddresses(list string) (addrs []string, _ error) {
	for addr := range strings.SplitSeq(list, ",") {
		addr = strings.TrimSpace(addr)
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return nil, fmt.Errorf("the daemon's address is HOST:PORT, or several with commas between them: %w", err)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

func (o Options) connect(addrs []string, leadersFound *atomic.Uint64, options []grpc.DialOption) (*grpc.ClientConn, error) {
	if len(addrs) > 1 {
		return o.connectToCluster(addrs, leadersFound, options)
	}
	return grpc.NewClient("passthrough:///"+addrs[0], append(options, grpc.WithTransportCredentials(o.transport(addrs)))...)
}

func reconnecting() grpc.DialOption {
	return grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: longestPause},
		MinConnectTimeout: 10 * time.Second,
	})
}

func (o Options) transport(addrs []string) credentials.TransportCredentials {
	anyRemote := slices.ContainsFunc(addrs, func(addr string) bool { return !IsLoopback(addr) })
	if o.TLS == nil && (o.Plaintext || !anyRemote) {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(o.TLS)
}

// IsLoopback reports whether "host:port" is on this machine's loopback interface.
func IsLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

type bearer func(context.Context) (string, error)

func fixedBearer(token string) bearer {
	return func(context.Context) (string, error) { return token, nil }
}

func (b bearer) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, err := b(ctx)
	// A token that was read from a file ends in a line break.
	return map[string]string{"authorization": "Bearer " + strings.TrimSpace(token)}, err
}

// RequireTransportSecurity is false because Dial has decided that.
func (bearer) RequireTransportSecurity() bool { return false }

// Conn returns the authenticated connection, for the stubs of the other services.
// A call on it is never repeated. One that fails as UNAVAILABLE may have been carried out.
func (c *Client) Conn() *grpc.ClientConn { return c.conn }

// Tenant returns the `tenant` to put in requests made through [Client.Conn].
func (c *Client) Tenant() string { return c.tenant }

// Close ends the connection, and with it every call in progress.
func (c *Client) Close() error { return c.conn.Close() }
