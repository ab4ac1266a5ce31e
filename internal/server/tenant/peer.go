package tenant

import (
	"fmt"

	"google.golang.org/grpc"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// A peerService answers the other members about what is this member's own: its keys and its access log.
type peerService struct {
	clusterv1.UnimplementedTenantServiceServer
	host *Host
}

// RegisterPeerServices adds what the other members call.
func (h *Host) RegisterPeerServices(server grpc.ServiceRegistrar) {
	clusterv1.RegisterStoreServiceServer(server, storeService{})
	clusterv1.RegisterTenantServiceServer(server, peerService{host: h})
}

// tenant returns one without its duties.
func (s peerService) tenant(name string) (*Tenant, error) {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	if t := s.host.following[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("it does not have tenant %s yet", name)
}

// memberName is empty in a single daemon.
func (t *Tenant) memberName() string {
	if t.cluster == nil {
		return ""
	}
	return t.cluster.Self().GetName()
}

// ofMember says whose a text is, unless it is a single daemon's.
func ofMember(name, text string) string {
	if name == "" {
		return text
	}
	return "member " + name + ": " + text
}
