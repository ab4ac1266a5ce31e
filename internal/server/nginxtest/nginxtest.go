// Package nginxtest runs a real nginx inside a test.
package nginxtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// frame keeps nginx to one process and its own folder, and leaves every timeout and limit at its default.
const frame = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path spool;
	proxy_temp_path spool;
	fastcgi_temp_path spool;
	scgi_temp_path spool;
	uwsgi_temp_path spool;
	%s
}
`

// GRPC returns the address of an nginx at its defaults that passes calls on to a daemon's gRPC port.
func GRPC(t testing.TB, daemon string) string {
	t.Helper()
	addr := freeAddr(t)
	Start(t, fmt.Sprintf("server { listen %s http2; location / { grpc_pass grpc://%s; } }", addr, daemon))
	return addr
}

// HTTP is GRPC for a daemon's HTTP port.
func HTTP(t testing.TB, daemon string) string {
	t.Helper()
	addr := freeAddr(t)
	Start(t, fmt.Sprintf("server { listen %s; location / { proxy_pass http://%s; } }", addr, daemon))
	return addr
}

func freeAddr(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// Start runs nginx until the test ends, with this in its http block. It returns once nginx listens.
func Start(t testing.TB, block string) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, frame, block), 0o600))
	nginx := exec.CommandContext(t.Context(), "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = t.Output()
	must(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() }) // it was killed
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		_, err := os.Stat(filepath.Join(dir, "nginx.pid")) // written once its ports are open
		if err == nil || time.Now().After(deadline) {
			must(t, err)
			return
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
