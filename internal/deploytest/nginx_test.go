//go:build outside && linux

package deploytest

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/server/nginxtest"
)

// longerThanNginxWaits is past its timeouts, which are a minute by default.
const longerThanNginxWaits = 63 * time.Second

func (h *host) token() string {
	return strings.TrimSpace(read(filepath.Join(h.dir, "data/admin.token")))
}

func TestQuietStreamsOutlastNginxAtItsDefaults(t *testing.T) {
	t.Parallel()
	h := newHost(t, "tls: {ended_by_proxy: true}")
	h.serve(daemonUser, freePorts...)
	proxy := nginxtest.GRPC(t, h.status("addr"))
	httpProxy := nginxtest.HTTP(t, h.status("http_addr"))
	c := sure(client.Dial(proxy, client.Options{Token: h.token(), OnRetry: func(err error) { t.Errorf("a call broke: %v", err) }}))
	defer c.Close()
	appendTo := func(stream string) {
		_, err := c.Append(t.Context(), &client.Fact{Stream: stream, Type: stream, Payload: []byte("x")})
		must(t, err)
	}
	appendTo("early")

	ctx, cancel := context.WithTimeout(t.Context(), 3*longerThanNginxWaits)
	defer cancel()
	filter := &client.Filter{Type: "late"}
	var readers errgroup.Group
	readers.Go(func() error {
		for event, err := range c.Subscribe(ctx, &client.Subscription{Filter: filter}) {
			if !event.CaughtUp {
				return err
			}
		}
		return errors.New("the subscription ended")
	})
	readers.Go(func() error {
		arrived := errors.New("the fact has arrived")
		err := c.Consume(ctx, client.Consumer{Name: "quiet", Filter: filter},
			func(context.Context, *client.Entry) error { return arrived }, func(context.Context, client.Erasure) error { return nil })
		if errors.Is(err, arrived) {
			return nil
		}
		return fmt.Errorf("the consumer ended: %w", err)
	})
	readers.Go(func() error {
		url := "http://" + httpProxy + "/api/v1/tenants/default/subscription?filter.type=late"
		response := call(ctx, http.DefaultClient, http.MethodGet, url, h.token(), nil)
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		for lines.Scan() {
			if gjson.Get(lines.Text(), "result.entries.0").Exists() {
				return nil
			}
		}
		return fmt.Errorf("the subscription over HTTP ended: %w", lines.Err())
	})
	time.Sleep(longerThanNginxWaits)
	appendTo("late") // on a new pipe, since nginx has ended the idle one
	must(t, readers.Wait())
}

func TestAReaderThatWaitsForItsTurnOutlastsARestartBehindNginx(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	ports := []string{"--listen", "127.0.0.2:7411", "--http", "127.0.0.2:7412"}
	daemon := h.serve(daemonUser, ports...)
	proxy := nginxtest.GRPC(t, h.status("addr"))
	h.lacuna("consumer", "create", "billing")
	follow := func(until string) *process {
		reader := start(t, h.command("consumer", "read", "billing", "--follow", "--addr", proxy, "--token-file", "data/admin.token"))
		await(t, func() error { return has(h.lacuna("consumer", "list", "--json"), until) })
		return reader
	}
	first := follow(`"reading":true`)
	second := follow(`"waiting":1`)
	h.stop(daemon)
	_ = first.stop(syscall.SIGKILL)
	h.serve(daemonUser, ports...)
	h.append("loan-17")
	await(t, func() error { return has(read(second.log), "loan-17") })
}

func call(ctx context.Context, c *http.Client, method, url, token string, body io.Reader) *http.Response {
	request := sure(http.NewRequestWithContext(ctx, method, url, body))
	request.Header.Set("Authorization", "Bearer "+token)
	return sure(c.Do(request))
}

func trusting(cert, name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(cert)))
	return &tls.Config{RootCAs: roots, ServerName: name}
}

func TestTheSettingsForNginxCarryLargeContentAndTheConsole(t *testing.T) {
	t.Parallel()
	h := newHost(t, "tls: {ended_by_proxy: true}")
	h.serve(daemonUser)
	cert, _ := newCertificate(t, h.dir, "localhost")
	// nginx cannot spool here, so a request that it would write to its disk fails.
	const noSpool = "\nlocation / {\nclient_body_temp_path /proc; proxy_temp_path /proc;"
	local := strings.NewReplacer("/etc/lacuna", h.dir, "\n    location / {", noSpool)
	nginxtest.Start(t, local.Replace(read(shipped("deploy/nginx.conf"))))

	content := string(sure(io.ReadAll(io.LimitReader(rand.Reader, 20<<20))))
	remote := func(input string, args ...string) *exec.Cmd {
		cmd := h.command(append(args, "--addr", "localhost:8411", "--ca", cert, "--token-file", "data/admin.token", "--data", "elsewhere")...)
		cmd.Stdin = strings.NewReader(input)
		return cmd
	}
	seq := gjson.Get(outputOf(t, remote(content, "append", "--stream", "scans", "--type", "scanned", "--json")), "seq").String()
	if string(sure(remote("", "cat", seq).Output())) != content {
		t.Error("the content came back changed over gRPC")
	}

	const site = "https://localhost:8412"
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(cert, "localhost")}, Jar: sure(cookiejar.New(nil))}
	fetch := func(method, path, body string) string {
		response := call(t.Context(), browser, method, site+path, h.token(), strings.NewReader(body))
		defer response.Body.Close()
		text := string(sure(io.ReadAll(response.Body)))
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s %s: %s: %.300s", method, path, response.Status, text)
		}
		return text
	}
	fetch(http.MethodPost, "/api/v1/tenants/default/blobs", content)
	if fetch(http.MethodGet, "/api/v1/tenants/default/entries/"+seq+"/payload", "") != content {
		t.Error("the content came back changed over HTTP")
	}
	fetch(http.MethodGet, "/console/", "")
}
