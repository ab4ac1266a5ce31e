package cluster

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
)

// Identity is who a folder is. Its id is made with the folder, so an emptied one is another member.
type Identity struct {
	Name string `json:"name"`
	ID   uint64 `json:"id,string"`
	// Cluster is the id of the founder, once the folder has promised itself to that one's cluster.
	Cluster uint64 `json:"cluster,string"`
	// Expelled says why the folder must never take part again.
	Expelled string `json:"expelled,omitempty"`
}

func identityPath(dir datadir.Dir) string { return filepath.Join(dir.ClusterDir(), "member.json") }

// ReadIdentity returns the zero value for a folder that has never been started as a member.
func ReadIdentity(dir datadir.Dir) (identity Identity, _ error) {
	encoded, err := os.ReadFile(identityPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return identity, nil
	}
	if err != nil {
		return identity, err
	}
	if err := json.Unmarshal(encoded, &identity); err != nil || identity.ID == 0 {
		return identity, fmt.Errorf("%s is %w", identityPath(dir), fault.ErrDamaged)
	}
	return identity, nil
}

// RefuseAlone fails for a folder that belongs to a cluster.
func RefuseAlone(dir datadir.Dir) error {
	identity, err := ReadIdentity(dir)
	if identity.Cluster != 0 {
		return ledger.ErrMember
	}
	return err
}

func (c *Cluster) writeIdentity(identity Identity) error {
	o := c.options
	encoded, _ := json.Marshal(identity) // it has only plain values
	if err := o.Disk.MkdirAll(o.Dir.ClusterDir()); err != nil {
		return err
	}
	return o.Reserve.Retry(func() error { return o.Disk.WriteFile(identityPath(o.Dir), append(encoded, '\n')) })
}

// loadIdentity gives a new folder one, and refuses a folder that cannot be this member's.
func (c *Cluster) loadIdentity() (Identity, error) {
	o := c.options
	identity, err := ReadIdentity(o.Dir)
	switch {
	case err != nil:
		return identity, err
	case identity.Expelled != "":
		return identity, fmt.Errorf("%s; %s", identity.Expelled, c.wayBack())
	case identity.Cluster != 0 && identity.Name != o.Config.Name:
		return identity, fmt.Errorf("this folder is member %s's, and cluster.name is %s", identity.Name, o.Config.Name)
	case identity.Cluster != 0:
		// After a kill, the last change may be only in the kernel's cache.
		return identity, o.Disk.SyncDir(o.Dir.ClusterDir())
	}
	tenants, err := o.Dir.Tenants()
	if err != nil {
		return identity, err
	}
	if len(tenants) > 0 && !c.isFounder() {
		return identity, fmt.Errorf("%s holds a ledger, and belongs to no cluster; a member joins with an empty folder, "+
			"and only the first by name, started with --bootstrap, founds a cluster from its own", o.Dir.Path)
	}
	for identity.ID == 0 {
		var random [8]byte
		_, _ = rand.Read(random[:]) // it never fails
		// Raft keeps the highest ids for itself.
		identity.ID = binary.LittleEndian.Uint64(random[:]) >> 1
	}
	identity.Name = o.Config.Name
	return identity, c.writeIdentity(identity)
}

func (c *Cluster) wayBack() string {
	name := c.options.Config.Name
	return fmt.Sprintf("to bring this machine back, run `lacuna cluster remove %s` if it is still listed, "+
		"start it on an empty folder, and run `lacuna cluster add %[1]s %s`", name, c.options.Config.Members[name])
}

// Join makes the promise that keeps two clusters from ever having one member.
func (m member) Join(cluster uint64, dryRun bool) error {
	m.joining.Lock()
	defer m.joining.Unlock()
	if promised := m.ClusterID(); promised == cluster {
		return nil
	} else if promised != 0 {
		return fmt.Errorf("member %s belongs to another cluster", m.self.GetName())
	}
	tenants, err := m.options.Dir.Tenants()
	switch {
	case err != nil:
		return err
	case len(tenants) > 0:
		return fmt.Errorf("the folder of %s holds a ledger, and a member joins with an empty one", m.self.GetName())
	case dryRun:
		return nil
	}
	if err := raftlog.Create(m.logOptions(), nil); err != nil {
		return err
	}
	return m.promise(cluster)
}

// promise is called with joining held, once the Raft log is made. Until then a crash leaves a folder that belongs to no cluster.
func (c *Cluster) promise(cluster uint64) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	err := c.writeIdentity(Identity{Name: c.self.GetName(), ID: c.self.GetId(), Cluster: cluster})
	if err == nil {
		err = c.takePart(cluster)
	}
	if err != nil {
		// The promise may be durable, and only a start knows.
		c.stop()
		c.fail(fmt.Errorf("join the cluster: %w", err))
		return err
	}
	c.options.Log.Info("joined a cluster", "cluster", hexOf(cluster), "id", hexOf(c.self.GetId()))
	return nil
}

// Expel stops the member for good.
func (m member) Expel(why error) {
	if m.expelled.Swap(true) {
		return
	}
	err := m.writeIdentity(Identity{Name: m.self.GetName(), ID: m.self.GetId(), Cluster: m.ClusterID(), Expelled: why.Error()})
	m.fail(errors.Join(fmt.Errorf("%w; %s", why, m.wayBack()), err))
}

func hexOf(id uint64) string { return fmt.Sprintf("%016x", id) }
