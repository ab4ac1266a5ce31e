package client

import (
	"context"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/attributes"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"
)

// clusterScheme names both the resolver and the balancer.
const clusterScheme = "lacuna-cluster"

// gRPC finds a balancer only by its name. Its base keeps a connection to every address, and leaves the choice to a picker.
func init() {
	balancer.Register(base.NewBalancerBuilder(clusterScheme, pickerBuilder{}, base.Config{}))
}

func (o Options) connectToCluster(addrs []string, leadersFound *atomic.Uint64, options []grpc.DialOption) (*grpc.ClientConn, error) {
	options = append(options,
		grpc.WithResolvers(resolverBuilder{addrs: addrs, options: o, leadersFound: leadersFound}),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"`+clusterScheme+`": {}}]}`),
		grpc.WithTransportCredentials(socketKeeper{o.transport(addrs)}),
	)
	return grpc.NewClient(clusterScheme+":///"+addrs[0], options...)
}

// memberKey finds the *member among the attributes of its address.
type memberKey struct{}

func memberOf(of *attributes.Attributes) *member {
	m, _ := of.Value(memberKey{}).(*member)
	return m
}

// A resolverBuilder is called at a client's first call, and again at the first after half an hour without any.
type resolverBuilder struct {
	addrs        []string
	options      Options
	leadersFound *atomic.Uint64
}

func (resolverBuilder) Scheme() string { return clusterScheme }

func (b resolverBuilder) Build(_ resolver.Target, channel resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	members := newCluster(b.addrs, b.leadersFound).members
	var state resolver.State
	for _, m := range members {
		address := resolver.Address{Addr: m.addr, ServerName: m.addr, Attributes: attributes.New(memberKey{}, m)}
		if b.options.TLS != nil && b.options.TLS.ServerName != "" {
			address.ServerName = b.options.TLS.ServerName
		}
		state.Addresses = append(state.Addresses, address)
	}
	// Giving the same addresses again has the calls that wait choose anew. The balancer refuses only an empty list.
	publish := func() { _ = channel.UpdateState(state) }
	publish()

	ctx, stop := context.WithCancel(context.Background())
	for _, m := range members {
		conn, err := grpc.NewClient("passthrough:///"+m.addr, b.options.probeOptions(b.addrs)...)
		if err != nil {
			stop()
			return nil, err
		}
		go func() {
			defer conn.Close()
			m.probe(ctx, conn, publish)
		}()
	}
	return probing{stop}, nil
}

// probing is the resolver, which lasts as long as the probes do.
type probing struct{ stop context.CancelFunc }

func (probing) ResolveNow(resolver.ResolveNowOptions) {}
func (p probing) Close()                              { p.stop() }

type pickerBuilder struct{}

func (pickerBuilder) Build(info base.PickerBuildInfo) balancer.Picker {
	if len(info.ReadySCs) == 0 {
		return base.NewErrPicker(balancer.ErrNoSubConnAvailable)
	}
	p := picker{connected: map[*member]balancer.SubConn{}}
	for conn, described := range info.ReadySCs {
		m := memberOf(described.Address.Attributes)
		p.cluster = m.cluster
		p.connected[m] = conn
	}
	return p
}

type picker struct {
	cluster   *cluster
	connected map[*member]balancer.SubConn
}

func (p picker) Pick(balancer.PickInfo) (balancer.PickResult, error) {
	m, err := p.cluster.choose(p.connected)
	if err != nil {
		return balancer.PickResult{}, err
	}
	return balancer.PickResult{SubConn: p.connected[m], Done: m.noteOutcome}, nil
}

// A socketKeeper gives each member the socket that its calls are on. gRPC's own
// keepalive takes at least 10 seconds to give one up, and a dialer would turn its use of proxies off.
type socketKeeper struct {
	credentials.TransportCredentials
}

func (k socketKeeper) ClientHandshake(ctx context.Context, authority string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	memberOf(credentials.ClientHandshakeInfoFromContext(ctx).Attributes).noteSocket(socket)
	return k.TransportCredentials.ClientHandshake(ctx, authority, socket)
}

func (k socketKeeper) Clone() credentials.TransportCredentials {
	return socketKeeper{k.TransportCredentials.Clone()}
}
