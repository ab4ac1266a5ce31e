//go:build linux && !race

package failovertest

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	// The tests build the program themselves. With this import, a change to it makes their cached result stale.
	_ "github.com/lacuna-ledger/lacuna/internal/cli"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// program is the path of the lacuna that TestMain has built.
var program string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "lacuna-failover-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "lacuna")
	if output, err := exec.Command("go", "build", "-o", program, "../../cmd/lacuna").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, output)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command returns a run of the program that no LACUNA_ variable steers, and that ends with the test's process at the latest.
func command(args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func lacuna(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("lacuna %s: %w: %s%s", strings.Join(args, " "), err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}

type member struct {
	t          *testing.T
	name, data string
	// addr takes clients, and peerAddr the links from the other members.
	addr, peerAddr string
	// links are those to the other members.
	links map[*member]*link
	// process is nil while it does not run.
	process *exec.Cmd
}

func (m *member) start() {
	output, err := os.OpenFile(m.data+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(m.t, err)
	defer output.Close()
	process := command("serve", "--bootstrap", "--data", m.data, "--config", m.data+".yaml")
	process.Stdout = output
	process.Stderr = output
	must(m.t, process.Start())
	m.process = process
}

func (m *member) signal(signal syscall.Signal) { must(m.t, m.process.Process.Signal(signal)) }

// kill fails the test if the member had ended by itself.
func (m *member) kill() {
	m.signal(syscall.SIGKILL)
	err := m.process.Wait()
	m.process = nil
	if err == nil || err.Error() != "signal: killed" {
		m.t.Errorf("%s had ended: %v", m.name, err)
	}
}

func (m *member) stop() {
	m.signal(syscall.SIGTERM)
	err := m.process.Wait()
	m.process = nil
	must(m.t, err)
}

func (m *member) cleanUp() {
	if m.process != nil {
		m.kill()
	}
	if m.t.Failed() {
		output, err := os.ReadFile(m.data + ".log")
		m.t.Logf("the end of %s's log (%v):\n%s", m.name, err, output[max(0, len(output)-8<<10):])
	}
}

type cluster struct {
	t       *testing.T
	members []*member
	// token works through every member.
	token string
}

func startCluster(t *testing.T, electionTimeout time.Duration) *cluster {
	dir := t.TempDir()
	key, err := lacuna("cluster", "keygen")
	must(t, err)
	keyFile := filepath.Join(dir, "cluster.key")
	must(t, os.WriteFile(keyFile, []byte(key), 0o600))

	c := &cluster{t: t}
	addrs := freeAddresses(t, 6)
	for i, name := range []string{"a", "b", "c"} {
		m := &member{t: t, name: name, data: filepath.Join(dir, name), addr: addrs[2*i], peerAddr: addrs[2*i+1], links: map[*member]*link{}}
		c.members = append(c.members, m)
	}
	for _, m := range c.members {
		settings := fmt.Sprintf("listen: %s\nhttp: 127.0.0.1:0\ncluster:\n  name: %s\n  key_file: %q\n  election_timeout: %s\n  members:\n    %[2]s: %[5]s\n",
			m.addr, m.name, keyFile, electionTimeout, m.peerAddr)
		for _, other := range c.others(m) {
			m.links[other] = newLink(t, other.peerAddr)
			settings += fmt.Sprintf("    %s: %s\n", other.name, m.links[other].addr)
		}
		must(t, os.WriteFile(m.data+".yaml", []byte(settings), 0o600))
		t.Cleanup(m.cleanUp)
		m.start()
	}
	c.token, err = lacuna("token", "create", "--data", c.awaitLeader().data, "--name", "load", "--role", "writer", "--role", "reader", "--role", "compliance")
	must(t, err)
	return c
}

// freeAddresses are on a loopback address that nothing else uses, so no other program is given a port while its member is down.
func freeAddresses(t *testing.T, count int) (addrs []string) {
	host := fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
	for range count {
		listener, err := net.Listen("tcp", host+":0")
		must(t, err)
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs
}

func (c *cluster) addrs() (addrs []string) {
	for _, m := range c.members {
		addrs = append(addrs, m.addr)
	}
	return addrs
}

func (c *cluster) others(than *member) (others []*member) {
	for _, m := range c.members {
		if m != than {
			others = append(others, m)
		}
	}
	return others
}

// awaitLeader returns the leader once all three vote, and it reaches them all.
func (c *cluster) awaitLeader() (leader *member) {
	c.t.Helper()
	servertest.Await(c.t, func() (failures error) {
		for _, leader = range c.members {
			output, err := lacuna("cluster", "status", "--json", "--data", leader.data)
			status := gjson.Parse(output)
			sound := status.Get(`members.#(voter==true)#|#(problem=="")#|#`).Int()
			if status.Get("leader").Str == leader.name && sound == 3 {
				return nil
			}
			failures = errors.Join(failures, err, errors.New(output))
		}
		return failures
	})
	return leader
}

func (c *cluster) makeLeader(m *member) {
	c.t.Helper()
	servertest.Await(c.t, func() error {
		_, err := lacuna("cluster", "transfer", m.name, "--data", m.data)
		return err
	})
}

// stopAndVerify waits until every erasure is complete, and then checks each member's folder.
func (c *cluster) stopAndVerify() {
	c.t.Helper()
	servertest.Await(c.t, func() error {
		status, err := lacuna("status", "--json", "--data", c.members[0].data)
		if incomplete := gjson.Get(status, "incomplete_erasures").Raw; incomplete != "[]" {
			return errors.Join(err, errors.New("incomplete erasures: "+incomplete))
		}
		return nil
	})
	for _, m := range c.members {
		m.stop()
	}
	for _, m := range c.members {
		_, err := lacuna("verify", "--deep", m.data)
		must(c.t, err)
	}
}
