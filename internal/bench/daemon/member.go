package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/bench/process"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Membership is a daemon's place in a cluster, as its configuration has it.
type Membership struct {
	Name    string
	Members map[string]string
	KeyFile string `yaml:"key_file"`
}

// Join makes one cluster of daemons that have never been started. It is founded once all of them are starting.
func Join(ctx context.Context, members []*Daemon) error {
	keygen, err := process.Start(process.Command(members[0].Binary, "cluster", "keygen"))
	if err != nil {
		return err
	}
	key, err := keygen.Wait(ctx)
	if err != nil {
		return err
	}
	addrs, err := process.FreeAddrs(len(members))
	if err != nil {
		return err
	}
	all := map[string]string{}
	for i, d := range members {
		d.Member = &Membership{Name: fmt.Sprint("member-", i), Members: all, KeyFile: filepath.Join(d.Home, "cluster.key")}
		all[d.Member.Name] = addrs[i]
		if err := os.WriteFile(d.Member.KeyFile, key, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// AwaitCluster returns the name of the leader, once every member votes and has all that the leader has.
func (d *Daemon) AwaitCluster(ctx context.Context) (leader string, _ error) {
	err := d.process.Await(ctx, func() error {
		status, err := lacunav1.NewClusterServiceClient(d.Conn).GetClusterStatus(ctx, new(lacunav1.GetClusterStatusRequest))
		if err != nil {
			return err
		}
		ready := 0
		for _, m := range status.GetMembers() {
			if m.GetVoter() && m.GetReachable() && m.GetLag() == 0 {
				ready++
			}
		}
		leader = status.GetLeader()
		if leader == "" || ready < len(d.Member.Members) {
			return fmt.Errorf("the cluster is not whole: %v", status)
		}
		return nil
	})
	return leader, err
}

// DialAll returns a Go client that knows every member, with a new writer's token.
func DialAll(ctx context.Context, members []*Daemon) (*client.Client, error) {
	token, err := members[0].newToken(ctx, lacunav1.Role_ROLE_WRITER)
	if err != nil {
		return nil, err
	}
	var addrs []string
	for _, d := range members {
		addrs = append(addrs, d.address.Addr)
	}
	return client.Dial(strings.Join(addrs, ","), client.Options{Token: token, TLS: members[0].clientTLS()})
}

func (d *Daemon) newToken(ctx context.Context, role lacunav1.Role) (secret string, _ error) {
	request := &lacunav1.CreateTokenRequest{Name: fmt.Sprint("bench-", time.Now().UnixNano()), Roles: []lacunav1.Role{role}}
	made, err := lacunav1.NewAdminServiceClient(d.Conn).CreateToken(ctx, request)
	return made.GetSecret(), err
}
