package clustersim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/cluster/peers"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A machine runs one daemon at a time, on a disk that loses power.
type machine struct {
	world         *world
	name, address string
	dir           datadir.Dir
	// conn is how clients reach the daemon. It is nil while none runs.
	conn atomic.Pointer[grpc.ClientConn]

	// busy is held by whoever stops, starts or pauses the daemon, and guards it.
	busy   sync.Mutex
	daemon *server.Server

	// files is held while the folder is replaced, or read from outside. Replacing the disk takes busy too.
	files sync.Mutex
	disk  *faultdisk.Disk
}

func newMachine(w *world, name string) *machine {
	m := &machine{world: w, name: name, address: servertest.AddressOf(name), dir: datadir.Dir{Path: filepath.Join(w.root, name)}}
	m.emptyDisk()
	return m
}

// emptyDisk is for a stopped machine.
func (m *machine) emptyDisk() {
	m.files.Lock()
	defer m.files.Unlock()
	m.world.must(errors.Join(os.RemoveAll(m.dir.Path), os.Mkdir(m.dir.Path, 0o700)))
	m.disk = faultdisk.New(m.dir.Path)
	// The daemon's own reserve would have megabytes, for each power cut to copy.
	m.world.must(m.disk.Disk().WriteFile(m.dir.ReservePath(), []byte("room")))
	m.world.must(m.disk.Disk().WriteFile(m.dir.AdminTokenPath(), []byte(adminToken)))
}

var adminToken, _ = auth.NewToken()

func (m *machine) options() server.Options {
	w := m.world
	members := map[string]string{m.name: m.address}
	for _, founder := range w.machines[:w.size] {
		members[founder.name] = founder.address
	}
	disk := m.disk.Disk()
	o := server.Options{
		Data: m.dir.Path, Config: config.Default(), Bootstrap: true, Network: w.network.of(m.address), Log: w.log.With("machine", m.name),
		Disk: durable.Disk{Intercept: func(op durable.Op, do func() error) error {
			w.watch.see(op)
			return disk.Do(op, do)
		}},
	}
	o.Config.Listen = "127.0.0.1:0"
	o.Config.HTTP = "127.0.0.1:0"
	o.Config.Cluster = config.Cluster{Name: m.name, Members: members, KeyFile: w.keyFile(), ElectionTimeout: config.Duration(electionTimeout)}
	return o
}

// start leaves the machine off if its daemon refuses the folder.
func (m *machine) start() {
	if m.daemon != nil {
		return
	}
	daemon, err := server.Start(m.options())
	if err != nil {
		m.noteRefusal(err)
		return
	}
	conn, err := grpc.NewClient("passthrough:///"+daemon.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	m.world.must(err)
	m.daemon = daemon
	m.conn.Store(conn)
}

// noteRefusal excuses a member that was removed, and one whose disk or power failed.
func (m *machine) noteRefusal(err error) {
	isCause := func(cause error) bool { return strings.Contains(err.Error(), cause.Error()) }
	if !slices.ContainsFunc([]error{peers.ErrRemoved, faultdisk.ErrOff, syscall.EIO}, isCause) {
		m.world.report(stuck, "%s cannot go on: %v", m.name, err)
	}
}

// stop is as clean as the disk and the network let it be.
func (m *machine) stop() {
	if m.daemon == nil {
		return
	}
	select {
	case err := <-m.daemon.Failed():
		if !m.disk.Stopped() {
			m.noteRefusal(err)
		}
	default:
	}
	// Its port may go to another program, which no client must call.
	_ = m.conn.Swap(nil).Close()
	if err := m.daemon.Close(); err != nil && !m.disk.Stopped() {
		m.noteRefusal(err)
	}
	m.daemon = nil
}

// kill ends the daemon in one of its next changes to the disk, or between two if it makes none.
// With whileStarting that is a change of a new start.
func (m *machine) kill(random *rand.Rand, whileStarting bool) {
	left := random.IntN(6)
	if whileStarting {
		left = random.IntN(40)
	}
	landed := random.IntN(2) == 0
	var plugIn func()
	off := make(chan struct{})
	unplug := sync.OnceFunc(func() {
		plugIn = m.world.network.impose(&condition{unplugged: m.address})
		close(off)
	})
	m.disk.Decide(func(durable.Op) faultdisk.Fault {
		left--
		if left >= 0 {
			return faultdisk.Fault{}
		}
		unplug()
		return faultdisk.Fault{Stop: true, Landed: landed}
	})
	if whileStarting {
		m.start()
	}
	select {
	case <-off:
		m.world.counts.add("stops within a change to the disk")
	case <-time.After(electionTimeout / 2):
	}
	unplug()
	m.disk.Stop()
	m.disk.Decide(nil)
	m.stop()
	plugIn()
	m.disk.Restart()
}

// cutPower leaves the machine off, with what its drive had.
func (m *machine) cutPower(random *rand.Rand, whileStarting bool) {
	m.kill(random, whileStarting)
	m.world.noteStoredCheckpoints(m)
	m.files.Lock()
	m.world.must(m.disk.PowerCut(random))
	m.disk.Freed() // which would only grow
	m.files.Unlock()
	m.world.checkErasures(m)
}

// id returns the folder's, as the cluster's status gives it.
func (m *machine) id() string {
	m.files.Lock()
	defer m.files.Unlock()
	return m.idLocked()
}

func (m *machine) idLocked() string {
	identity, err := cluster.ReadIdentity(m.dir)
	m.world.must(err)
	return fmt.Sprintf("%016x", identity.ID)
}

// call runs do with a connection to the daemon, and the context of one attempt.
func (m *machine) call(do func(context.Context, *grpc.ClientConn) error) error {
	conn := m.conn.Load()
	if conn == nil {
		return fmt.Errorf("%s is off", m.name)
	}
	ctx, cancel := context.WithTimeout(m.world.ctx, callTimeout)
	defer cancel()
	return do(ctx, conn)
}

func (m *machine) status() (status *lacunav1.GetClusterStatusResponse, err error) {
	err = m.call(func(ctx context.Context, conn *grpc.ClientConn) error {
		status, err = lacunav1.NewClusterServiceClient(conn).GetClusterStatus(ctx, new(lacunav1.GetClusterStatusRequest))
		return err
	})
	return status, err
}
