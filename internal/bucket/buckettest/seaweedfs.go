//go:build outside

package buckettest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
)

// A backend is SeaweedFS, which is found on PATH as weed.
type backend struct {
	addr string

	t    testing.TB
	dir  string
	args []string
	cmd  *exec.Cmd
}

func startBackend(t testing.TB) *backend {
	b := &backend{t: t, dir: t.TempDir()}
	b.args = []string{
		"server", "-s3", "-dir=" + b.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0",
		"-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0",
	}
	var listeners []net.Listener
	for _, flag := range []string{"master.port", "volume.port", "filer.port", "s3.port"} {
		for _, suffix := range []string{".grpc", ""} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			b.addr, listeners = listener.Addr().String(), append(listeners, listener)
			_, port, _ := net.SplitHostPort(b.addr)
			b.args = append(b.args, fmt.Sprintf("-%s%s=%s", flag, suffix, port))
		}
	}
	for _, listener := range listeners {
		_ = listener.Close()
	}
	t.Cleanup(b.stop)
	b.resume()
	return b
}

func (b *backend) stop() {
	if b.cmd != nil {
		_ = b.cmd.Process.Kill()
		_, b.cmd = b.cmd.Wait(), nil
	}
}

// resume waits until an object can be stored, which is later than the port opens.
func (b *backend) resume() {
	log, err := os.Create(filepath.Join(b.dir, "log"))
	if err != nil {
		b.t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command("weed", b.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.dir, log, log
	cmd.Env = []string{"HOME=" + b.dir, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey}
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	b.cmd = cmd
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for client := newClient(b.t, b.addr); ; time.Sleep(100 * time.Millisecond) {
		_ = client.MakeBucket(ctx, "ready", minio.MakeBucketOptions{}) // it exists after a restart
		if _, err := client.PutObject(ctx, "ready", "ready", strings.NewReader("ready"), 5, minio.PutObjectOptions{}); err == nil {
			return
		} else if ctx.Err() != nil {
			output, _ := os.ReadFile(log.Name())
			b.t.Fatalf("SeaweedFS did not start: %v\n%s", err, output)
		}
	}
}
