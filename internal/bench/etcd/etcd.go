// Package etcd is the peer of the cluster rows: three members on loopback, with a key for each event.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lacuna-ledger/lacuna/internal/bench/process"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

// settings leave the syncs on, and lift the limits that a batch of large payloads would meet.
var settings = []string{"--quota-backend-bytes=8589934592", "--max-request-bytes=33554432", "--log-level=error", "--logger=zap"}

const prefix = "event/"

// Cluster is an etcd cluster of the benchmark's own.
type Cluster struct {
	// Version is that of the members.
	Version string

	dir          string
	members      []*member
	leader       etcdserverpb.KVClient
	acknowledged atomic.Int64
}

type member struct {
	name, clientAddr, peerAddr string
	process                    *process.Process
	conn                       *grpc.ClientConn
}

// Start makes a cluster in dir, on free ports of 127.0.0.1, and waits until it has a leader.
func Start(ctx context.Context, binary, dir string, size int) (*Cluster, error) {
	c := &Cluster{dir: dir}
	if err := c.start(ctx, binary, size); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, binary string, size int) error {
	addrs, err := process.FreeAddrs(2 * size)
	if err != nil {
		return err
	}
	var peers []string
	for i := range size {
		m := &member{name: fmt.Sprint("member-", i), clientAddr: addrs[2*i], peerAddr: addrs[2*i+1]}
		c.members = append(c.members, m)
		peers = append(peers, m.name+"=http://"+m.peerAddr)
	}
	for _, m := range c.members {
		args := []string{
			"--name=" + m.name, "--data-dir=" + filepath.Join(c.dir, m.name), "--initial-cluster=" + strings.Join(peers, ","),
			"--listen-client-urls=http://" + m.clientAddr, "--advertise-client-urls=http://" + m.clientAddr,
			"--listen-peer-urls=http://" + m.peerAddr, "--initial-advertise-peer-urls=http://" + m.peerAddr,
		}
		m.process, err = process.Start(process.Command(binary, append(args, settings...)...))
		if err != nil {
			return err
		}
		m.conn, err = grpc.NewClient("passthrough:///"+m.clientAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
	}
	return c.FindLeader(ctx)
}

// FindLeader sends the next appends to the member that leads now. None may be under way.
func (c *Cluster) FindLeader(ctx context.Context) error {
	return c.members[0].process.Await(ctx, func() error {
		for _, m := range c.members {
			status, err := m.status(ctx)
			if err == nil && status.GetLeader() == status.GetHeader().GetMemberId() {
				c.leader = etcdserverpb.NewKVClient(m.conn)
				c.Version = status.GetVersion()
				return nil
			}
		}
		return errors.New("no member leads")
	})
}

func (m *member) status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return etcdserverpb.NewMaintenanceClient(m.conn).Status(ctx, new(etcdserverpb.StatusRequest))
}

// Appender returns a function, for one caller, that stores an event with a put, or several with a transaction.
func (c *Cluster) Appender() func(context.Context, []workload.Event) error {
	return func(ctx context.Context, events []workload.Event) (err error) {
		txn := new(etcdserverpb.TxnRequest)
		for _, event := range events {
			put := &etcdserverpb.PutRequest{Key: []byte(prefix + event.ID), Value: event.Payload}
			txn.Success = append(txn.Success, &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: put}})
		}
		if len(events) == 1 {
			_, err = c.leader.Put(ctx, txn.Success[0].GetRequestPut())
		} else {
			_, err = c.leader.Txn(ctx, txn)
		}
		if err == nil {
			c.acknowledged.Add(int64(len(events)))
		}
		return err
	}
}

// Verify checks that the cluster has a key for each event that it acknowledged.
func (c *Cluster) Verify(ctx context.Context) error {
	found, err := c.leader.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(prefix), RangeEnd: []byte(prefix + "~"), CountOnly: true})
	if want := c.acknowledged.Load(); err == nil && found.GetCount() != want {
		return fmt.Errorf("etcd holds %d events, but acknowledged %d", found.GetCount(), want)
	}
	return err
}

// Close kills the members, and removes their files.
func (c *Cluster) Close() error {
	for _, m := range c.members {
		if m.conn != nil {
			m.conn.Close()
		}
		if m.process != nil {
			m.process.Kill()
		}
	}
	return os.RemoveAll(c.dir)
}
