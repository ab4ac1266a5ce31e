//go:build outside

package server_test

import (
	"bufio"
	"crypto/ed25519"
	"debug/buildinfo"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// program finds an outside program that Go built. The system has an fsck of its own, which must not be run.
func (a auditor) program(name, module string) string {
	path, err := exec.LookPath(name)
	a.ok(err)
	if info, err := buildinfo.ReadFile(path); err != nil || info.Main.Path != module {
		a.t.Fatalf("%s is not built from %s; put that first on PATH", path, module)
	}
	return path
}

func (a auditor) run(path string, args ...string) string {
	output, err := exec.CommandContext(a.t.Context(), path, args...).CombinedOutput()
	if err != nil {
		a.t.Fatalf("%s: %v\n%s", path, err, output)
	}
	return string(output)
}

func (a auditor) write(content string) string {
	path := filepath.Join(a.t.TempDir(), "file")
	a.ok(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestTesserasFsckAcceptsTheLogAfterErasures(t *testing.T) {
	a := newAuditor(t)
	a.file(manyFacts(700)...)
	a.erase(2, 255, 256, 700)
	_, key := a.head()
	// It exits with 0 whatever it finds, so its log decides.
	passes := func(token string) bool {
		output := a.run(a.program("fsck", "github.com/transparency-dev/tessera"), "--ui=false",
			"--storage_url=http://"+a.HTTPAddr+"/log/default/", "--public_key="+a.write(key), "--bearer_token="+token)
		t.Log(output)
		return strings.Contains(output, "Successfully fsck'd log with size 704") && !strings.Contains(output, "fsck failed")
	}
	if !passes(a.token) || passes("none") {
		t.Error("it must pass with the auditor's token, and only then")
	}
}

// serveAgent offers a new key on a socket, as litewitness wants it, and returns the key's fingerprint.
func (a auditor) serveAgent(socket string) string {
	public, private, err := ed25519.GenerateKey(nil)
	a.ok(err)
	keyring := agent.NewKeyring()
	a.ok(keyring.Add(agent.AddedKey{PrivateKey: private}))
	listener, err := new(net.ListenConfig).Listen(a.t.Context(), "unix", socket)
	a.ok(err)
	a.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keyring, conn) // until the witness ends
		}
	}()
	key, err := ssh.NewPublicKey(public)
	a.ok(err)
	return ssh.FingerprintSHA256(key)
}

func (a auditor) startLitewitness(ledgerKey string) config.Witness {
	const torchwood = "filippo.io/torchwood"
	dir := a.t.TempDir()
	db, socket, origin := "-db="+filepath.Join(dir, "db"), filepath.Join(dir, "s"), "-origin="+chain.OriginOf(ledgerKey)
	a.run(a.program("witnessctl", torchwood), "add-log", db, origin)
	a.run(a.program("witnessctl", torchwood), "add-key", db, origin, "-key="+ledgerKey)
	free, err := new(net.ListenConfig).Listen(a.t.Context(), "tcp", "127.0.0.1:0")
	a.ok(err)
	addr := free.Addr().String()
	a.ok(free.Close())

	cmd := exec.CommandContext(a.t.Context(), a.program("litewitness", torchwood),
		"-name=witness.example", db, "-ssh-agent="+socket, "-key="+a.serveAgent(socket), "-listen="+addr)
	log, err := cmd.StderrPipe()
	a.ok(err)
	a.ok(cmd.Start())
	a.t.Cleanup(func() { _ = cmd.Wait() })
	w := config.Witness{URL: "http://" + addr}
	for lines := bufio.NewScanner(log); w.Key == "" && lines.Scan(); {
		w.Key = regexp.MustCompile(`witness\.example\+[^\s"]+`).FindString(lines.Text())
	}
	for deadline := time.Now().Add(30 * time.Second); w.Key != "" && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(a.t.Context(), "tcp", addr); err == nil {
			a.ok(conn.Close())
			return w
		}
	}
	a.t.Fatal("litewitness did not start")
	return w
}

func TestLitewitnessCosigns(t *testing.T) {
	a := newAuditor(t)
	_, key := a.head()
	w := a.startLitewitness(key)
	verifier, err := chain.ParseWitness(w.Key)
	a.ok(err)
	a.Options.Config.Tenants = map[string]config.Tenant{"default": {Witnesses: []config.Witness{w}}}
	for round := range uint64(2) {
		a.Restart()
		a.file(manyFacts(300)...)
		a.erase(2 + round)
		resp, err := a.audit.Prove(t.Context(), &lacunav1.ProveRequest{Seq: 2 + round})
		a.ok(err)
		proof, err := chain.ParseProof(resp.GetProof())
		a.ok(err)
		proved, err := proof.Check([]string{key}, verifier)
		a.ok(err)
		if at := proved.Cosignatures[0].Time; time.Since(at).Abs() > time.Hour {
			t.Errorf("it attests %s", at)
		}
		a.run("node", "../../verifier/verify.mjs", "proof", a.write(string(resp.GetProof())), key, w.Key)
	}
	described, err := a.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
	if a.ok(err); described.GetWitnesses()[0].GetSize() != described.GetSize() {
		t.Error(described)
	}
}
