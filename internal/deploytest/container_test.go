//go:build outside && linux

package deploytest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

// An image is what buildah made of deploy/Dockerfile.
type image struct {
	root   string
	config gjson.Result
}

var built struct {
	sync.Mutex
	image *image
}

// theImage is built on nothing, since the Dockerfile's own base cannot be fetched from here.
func theImage(t *testing.T) *image {
	built.Lock()
	defer built.Unlock()
	if built.image == nil {
		buildah := func(args ...string) string {
			return run(t, "buildah", append([]string{"--root", "/run/images", "--runroot", "/run/buildah", "--storage-driver", "vfs"}, args...)...)
		}
		buildah("build", "--isolation", "chroot", "--build-arg", "BASE=scratch", "-f", shipped("deploy/Dockerfile"), "-t", "lacuna", *release)
		config := gjson.Get(buildah("inspect", "--type", "image", "lacuna"), "OCIv1.config")
		built.image = &image{root: buildah("mount", buildah("from", "--pull-never", "lacuna")), config: config}
	}
	return built.image
}

func texts(list gjson.Result) (all []string) {
	for _, text := range list.Array() {
		all = append(all, text.String())
	}
	return all
}

// A container is the image's files, read-only, with volumes and a network of its own.
type container struct {
	t     *testing.T
	image *image
	// name is that of its network namespace.
	name, root, addr string
	user             string
	env              []string
}

var lastHost atomic.Int64

func newContainer(t *testing.T) *container {
	i := theImage(t)
	number := lastHost.Add(1) + 1
	c := &container{
		t: t, image: i, name: fmt.Sprint("pod", number), addr: fmt.Sprint("10.99.0.", number),
		user: i.config.Get("User").String(), env: texts(i.config.Get("Env")),
	}
	c.root = filepath.Join("/run", c.name)
	run(t, "sh", "-ec", `
		cp -al "$3" "$4"
		ip netns add $1
		ip link add $1 master pods up type veth peer name eth0 netns $1
		ip -n $1 addr add $2/24 dev eth0
		ip -n $1 link set eth0 up
		ip -n $1 link set lo up`, "sh", c.name, c.addr, i.root, c.root)
	c.mount("/proc", "/proc")
	return c
}

func (c *container) mount(from, at string) {
	must(c.t, os.MkdirAll(filepath.Join(c.root, at), 0o755))
	must(c.t, syscall.Mount(from, filepath.Join(c.root, at), "", syscall.MS_BIND, ""))
}

// command runs the image's entry point.
func (c *container) command(args ...string) *exec.Cmd {
	inside := []string{"netns", "exec", c.name, sure(exec.LookPath("chroot")), "--userspec", c.user, "--groups", "", c.root}
	cmd := exec.Command("ip", slices.Concat(inside, texts(c.image.config.Get("Entrypoint")), args)...)
	cmd.Env = c.env
	return cmd
}

func (c *container) lacuna(args ...string) string {
	c.t.Helper()
	return outputOf(c.t, c.command(args...))
}

// append returns the fact's seq.
func (c *container) append(payload string) string {
	c.t.Helper()
	cmd := c.command("append", "--stream", "loan-17", "--type", "noted", "--subject", "ada", "--json")
	cmd.Stdin = strings.NewReader(payload)
	return gjson.Get(outputOf(c.t, cmd), "seq").String()
}

func TestTheImageServesByDefaultAndKeepsAllInOneVolume(t *testing.T) {
	t.Parallel()
	// A new volume is a copy of the folder that it is mounted on.
	volume := filepath.Join(t.TempDir(), "volume")
	run(t, "cp", "-a", filepath.Join(theImage(t).root, "data"), volume)
	for _, payload := range []string{"first", "second"} {
		c := newContainer(t)
		c.mount(volume, "/data")
		daemon := start(t, c.command(texts(c.image.config.Get("Cmd"))...))
		await(t, func() error { return c.command("status").Run() })
		c.append(payload)
		if got := c.lacuna("cat", "1") + " " + c.lacuna("version"); got != "first lacuna v0.0.0-test" {
			t.Errorf("got %q", got)
		}
		must(t, daemon.stop(syscall.SIGTERM))
	}
}
