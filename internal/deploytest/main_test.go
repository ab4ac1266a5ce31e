//go:build outside && linux

package deploytest

import (
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	repository = "../.."
	// daemonUser is the image's user.
	daemonUser = 65532
	// hostAddr is the test's own address on the network of the pods.
	hostAddr = "10.99.0.1"
)

// release is the folder of an unpacked archive.
var release = flag.String("release", "", "set once the tests are inside their namespaces")

const network = `
mount -t tmpfs tmpfs /run
ip link set lo up
ip link add pods type bridge
ip addr add ` + hostAddr + `/24 dev pods
ip link set pods up
`

// The tests need buildah, etcd, helm, ip, kube-apiserver, kube-controller-manager, make, nginx,
// node, openssl, prometheus, promtool, systemd-analyze and unshare.
func TestMain(m *testing.M) {
	flag.Parse()
	if *release == "" {
		if err := enterNamespaces(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if output, err := exec.Command("sh", "-ec", network).CombinedOutput(); err != nil {
		log.Fatalf("%v: %s", err, output)
	}
	m.Run()
}

// enterNamespaces makes a release, and runs the tests again as root. When they end, so does every process that they started.
func enterNamespaces() error {
	dir, err := os.MkdirTemp("", "lacuna-deploy-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	name := "lacuna_v0.0.0-test_linux_" + runtime.GOARCH
	// Most of the time the tests wait, so all run at once.
	again := []string{"unshare", "--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child",
		"env", "PATH=" + filepath.Join(dir, name) + ":" + os.Getenv("PATH"), "TMPDIR=/run",
		os.Args[0], "-release", filepath.Join(dir, name), "-test.parallel=16"}
	if os.Getuid() != 0 {
		again = append([]string{"sudo"}, again...)
	}
	for _, step := range [][]string{
		{"chmod", "755", dir},
		{"make", "-sC", repository, "dist", "VERSION=v0.0.0-test", "PLATFORMS=linux_" + runtime.GOARCH, "DIST=" + dir},
		{"tar", "-C", dir, "-xzf", filepath.Join(dir, name+".tar.gz")},
		append(again, os.Args[1:]...),
	} {
		cmd := exec.Command(step[0], step[1:]...)
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", step[0], err)
		}
	}
	return nil
}

func shipped(path string) string { return filepath.Join(*release, path) }

// sure returns a value whose making is not what the test is about.
func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(path string) string { return string(sure(os.ReadFile(path))) }

func write(t *testing.T, path, text string, mode fs.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
}

// openDir is t.TempDir, but other users can get to it.
func openDir(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// outputOf returns what a command that must succeed prints.
func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	return outputOf(t, exec.Command(name, args...))
}

// A process runs until it is stopped or its test ends. The end of its output is shown if the test fails.
type process struct {
	*exec.Cmd
	log     string
	stopped atomic.Bool
	ended   chan struct{}
	err     error // once ended
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	log := sure(os.CreateTemp("", "log"))
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	must(t, cmd.Start())
	p := &process{Cmd: cmd, log: log.Name(), ended: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		if !p.stopped.Load() {
			t.Errorf("%s ended by itself: %v", cmd, p.err)
		}
		close(p.ended)
	}()
	t.Cleanup(func() {
		_ = p.stop(syscall.SIGKILL)
		if output := read(p.log); t.Failed() {
			t.Logf("%s:\n%s", cmd, output[max(0, len(output)-3000):])
		}
	})
	return p
}

func (p *process) stop(signal os.Signal) error {
	p.stopped.Store(true)
	_ = p.Process.Signal(signal) // it may have ended already
	<-p.ended
	return p.err
}

// await polls until check succeeds.
func await(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := check(); err != nil; err = check() {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func has(text, part string) error {
	if strings.Contains(text, part) {
		return nil
	}
	return fmt.Errorf("%q is not in %q", part, text)
}

// newCertificate writes cert.pem, which is its own authority, and key.pem.
func newCertificate(t *testing.T, dir, name string) (cert, key string) {
	cert = filepath.Join(dir, "cert.pem")
	key = filepath.Join(dir, "key.pem")
	run(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "30",
		"-subj", "/CN=test", "-addext", "subjectAltName=DNS:"+name+",IP:127.0.0.1", "-out", cert, "-keyout", key)
	return cert, key
}
