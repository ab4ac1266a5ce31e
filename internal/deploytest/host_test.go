//go:build outside && linux

package deploytest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// A host has the folders of deploy/lacuna.service, which belong to the daemon's user.
type host struct {
	t   *testing.T
	dir string
	// systemd stands in for its socket of notifications.
	systemd net.PacketConn
}

// newHost takes settings to add to deploy/lacuna.yaml.
func newHost(t *testing.T, settings string) *host {
	h := &host{t: t, dir: openDir(t), systemd: sure(net.ListenPacket("unixgram", "@"+t.Name()))}
	t.Cleanup(func() { h.systemd.Close() })
	for _, folder := range []string{"data", "keys", "root-keys", "backup"} {
		h.makeFolder(folder)
	}
	local := strings.NewReplacer("/var/lib/lacuna-keys", "keys", "/mnt/root-keys", "root-keys")
	write(t, filepath.Join(h.dir, "lacuna.yaml"), local.Replace(read(shipped("deploy/lacuna.yaml")))+settings, 0o644)
	return h
}

func (h *host) makeFolder(name string) {
	run(h.t, "install", "-d", "-m", "700", "-o", "65532", "-g", "65532", filepath.Join(h.dir, name))
}

// command runs as root.
func (h *host) command(args ...string) *exec.Cmd {
	cmd := exec.Command("lacuna", args...)
	cmd.Dir = h.dir
	cmd.Env = []string{"LACUNA_DATA=data", "NOTIFY_SOCKET=" + h.systemd.LocalAddr().String()}
	return cmd
}

func (h *host) lacuna(args ...string) string {
	h.t.Helper()
	return outputOf(h.t, h.command(args...))
}

func (h *host) status(key string) string {
	return gjson.Get(h.lacuna("status", "--json"), key).String()
}

// serve returns when systemctl start would.
func (h *host) serve(user uint32, flags ...string) *process {
	h.t.Helper()
	cmd := h.command(append([]string{"serve", "--config", "lacuna.yaml"}, flags...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	daemon := start(h.t, cmd)
	h.expect("READY=1")
	return daemon
}

var freePorts = []string{"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}

func (h *host) stop(daemon *process) {
	h.t.Helper()
	must(h.t, daemon.stop(syscall.SIGTERM))
	h.expect("STOPPING=1")
}

func (h *host) expect(state string) {
	h.t.Helper()
	must(h.t, h.systemd.SetReadDeadline(time.Now().Add(time.Minute)))
	message := make([]byte, 100)
	n, _, err := h.systemd.ReadFrom(message)
	if string(message[:n]) != state {
		h.t.Fatalf("systemd was told %q (%v), want %s", message[:n], err, state)
	}
}

func (h *host) append(stream string) {
	h.t.Helper()
	cmd := h.command("append", "--stream", stream, "--type", "noted", "--subject", "ada")
	cmd.Stdin = strings.NewReader(`{"amount": 120}`)
	outputOf(h.t, cmd)
}

func TestTheUnitWaitsForADaemonThatOutlivesSIGHUP(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	unit := strings.ReplaceAll(read(shipped("deploy/lacuna.service")), "/usr/local/bin", *release)
	write(t, filepath.Join(h.dir, "lacuna.service"), unit, 0o644)
	complaints, err := exec.Command("systemd-analyze", "verify", filepath.Join(h.dir, "lacuna.service")).CombinedOutput()
	if err != nil || strings.Contains(string(complaints), "lacuna.service") || !strings.Contains(unit, "\nType=notify\n") {
		t.Errorf("the unit is wrong, or does not wait: %v\n%s", err, complaints)
	}

	daemon := h.serve(daemonUser, freePorts...)
	h.lacuna("status")
	must(t, daemon.Process.Signal(syscall.SIGHUP))
	await(t, func() error { return has(read(daemon.log), "ignoring SIGHUP") })
	h.append("loan-17")
	h.stop(daemon)
}

func TestWhatRootDoesToADaemonsFoldersStaysTheDaemons(t *testing.T) {
	t.Parallel()
	h := newHost(t, "tenants: {default: {snapshots: {store: backup}}}")
	work := func(user uint32) {
		daemon := h.serve(user, freePorts...)
		h.append("loan-17")
		h.lacuna("snapshot", "create")
		h.lacuna("erase", "--subject", "ada", "--reason", "asked", "--yes")
		h.lacuna("keys", "rotate")
		h.lacuna("verify", "--deep")
		h.stop(daemon)
	}
	work(daemonUser)
	for _, byRoot := range []struct {
		name string
		do   func()
	}{
		{"reindex", func() { h.lacuna("reindex", "--config", "lacuna.yaml") }},
		{"verify", func() { h.lacuna("verify", "data", "--deep", "--config", "lacuna.yaml") }},
		{"serve", func() { work(0) }},
		{"restore", func() {
			for _, lost := range []string{"data", "keys"} {
				must(t, os.RemoveAll(filepath.Join(h.dir, lost)))
				h.makeFolder(lost)
			}
			h.lacuna("restore", "--from", "backup", "--config", "lacuna.yaml")
		}},
	} {
		byRoot.do()
		if roots := run(t, "find", h.dir, "-mindepth", "2", "!", "(", "-uid", "65532", "-gid", "65532", ")"); roots != "" {
			t.Fatalf("after %s these are root's:\n%s", byRoot.name, roots)
		}
		work(daemonUser)
	}
}
