package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/cluster/peers"
	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// runLine runs a command whose arguments have no spaces, with a small payload as its input.
func runLine(t *testing.T, line string) (status int, output string) {
	t.Helper()
	var printed bytes.Buffer
	status = run(t.Context(), strings.Fields(line), strings.NewReader("{}"), &printed, &printed)
	return status, printed.String()
}

// expectLine fails the test unless the command ends with that status, and its output matches every pattern.
func expectLine(t *testing.T, line string, want int, patterns ...string) string {
	t.Helper()
	status, output := runLine(t, line)
	if status != want {
		t.Fatalf("%s exits %d, want %d:\n%s", line, status, want, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Fatalf("%s does not print %s:\n%s", line, pattern, output)
		}
	}
	return output
}

func TestClusterKeygenPrintsANewKeyThatAMemberReads(t *testing.T) {
	t.Parallel()
	key := expectLine(t, "cluster keygen", 0)
	path := filepath.Join(t.TempDir(), "cluster.key")
	if err := os.WriteFile(path, []byte(key), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := peers.ReadKey(path); err != nil {
		t.Fatal(err)
	}
	if expectLine(t, "cluster keygen", 0) == key {
		t.Fatal("two keys are the same")
	}
}

func TestTheClusterCommands(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	onA := " --data " + c.Members["a"].Dir.Path

	expectLine(t, "cluster transfer b"+onA, 0, `^b leads`)
	expectLine(t, "status --json"+onA, 0, `"member":"a","leader":"b"`)
	expectLine(t, "status"+onA, 0, `^member +a$`, `^leader +b$`)
	expectLine(t, "cluster status"+onA, 0, `^a +voter +0 +a.invalid:7413`, `^b +leader `)
	expectLine(t, "cluster transfer z"+onA, cmdline.ExitFailure, `no member is named "z"`)
	expectLine(t, "cluster add c"+onA, cmdline.ExitUsage)
	expectLine(t, "cluster remove c"+onA, cmdline.ExitUsage, `reason`)

	fact := gjson.Get(expectLine(t, "append --stream s --type t --json"+onA, 0), "seq").String()
	c.Members["c"].Stop()
	runLine(t, "erase --yes --reason asked --fact "+fact+onA)
	expectLine(t, "cluster status"+onA, 0, `^c +voter +unknown`, `^NO ANSWER +c: `, `^HOLDS UP +c: 1 erasure of the tenant default: \d+$`)
	expectLine(t, "cluster remove c --reason broken --json"+onA, 0, `"name":"c".*"reason":"broken"`)
	expectLine(t, "cluster status"+onA, 0, `^removed +c \(\w+\) at .*: broken$`)
	fact = gjson.Get(expectLine(t, "append --stream s --type t --json"+onA, 0), "seq").String()
	erased := expectLine(t, "erase --yes --reason asked --fact "+fact+onA, 0, `^former members of the cluster were not reached.*: member c \(`)
	if strings.Contains(erased, "snapshot store") {
		t.Errorf("a removed member is called a snapshot store:\n%s", erased)
	}

	c.Start("d")
	onD := " --data " + c.Members["d"].Dir.Path
	expectLine(t, "cluster status"+onD, cmdline.ExitFailure, `^leader +NONE`, `^WAITING `)
	expectLine(t, "cluster add d "+servertest.AddressOf("d")+onA, 0, `^Added d`)
	c.AwaitLevel()
	expectLine(t, "cluster status --json"+onD, 0, `"name":"d"[^}]*"voter":true`)

	c.CutOff("a")
	servertest.Await(t, func() error {
		if status, output := runLine(t, "cluster status"+onA); status == 0 {
			return errors.New(output)
		}
		return nil
	})
	expectLine(t, "cluster status"+onA, cmdline.ExitFailure, `^NO ANSWER +b: `, `member a knows of no leader`)
	expectLine(t, "status"+onA, cmdline.ExitFailure, `the cluster has no leader`)
}

func TestVerifyTellsAnUnfinishedJoinFromDamage(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c := servertest.StartCluster(t)
	c.AwaitLevel()
	member := c.Follower()
	member.Stop()
	verify := "verify " + member.Dir.Path
	chainFile := filepath.Join(member.Dir.TenantDir("default"), "chain.db")
	aside := filepath.Join(t.TempDir(), "chain.db")
	must(os.Rename(chainFile, aside))
	expectLine(t, verify, cmdline.ExitFindings, `damaged-store`)

	// A member that still copies the history has an empty Raft log.
	identity, err := cluster.ReadIdentity(member.Dir)
	must(err)
	for _, name := range []string{"base", "journal.0", "journal.1"} {
		must(os.Remove(filepath.Join(member.Dir.ClusterDir(), name)))
	}
	must(raftlog.Create(raftlog.Options{Dir: member.Dir.ClusterDir(), Member: identity.ID, Disk: durable.Disk{}}, new(raftpb.Snapshot)))
	expectLine(t, verify, cmdline.ExitFailure, `stopped while it joined its cluster, and has no entry`)

	must(os.Rename(aside, chainFile))
	expectLine(t, verify, 0, `may have only the start of the history`)
}

func TestASingleDaemonRefusesTheClusterCommands(t *testing.T) {
	t.Parallel()
	expectLine(t, "cluster status --data "+servertest.Start(t).Dir.Path, cmdline.ExitFailure, `cluster`)
}

func TestAnImportGoesOnThroughTheLossOfTheLeader(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	leader := c.Leader()
	all := " --addr " + c.Members["a"].Addr + "," + c.Members["b"].Addr + "," + c.Members["c"].Addr
	expectLine(t, "status --data "+leader.Dir.Path+all, cmdline.ExitFailure, `several addresses need --token-file`)
	expectLine(t, "status --token-file "+c.Members["c"].Dir.AdminTokenPath()+all, 0, `^member +c$`)
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte(leader.Token(lacunav1.Role_ROLE_WRITER, lacunav1.Role_ROLE_READER)), 0o600); err != nil {
		t.Fatal(err)
	}
	all += " --token-file " + token

	const rows = 6000
	input, feed := io.Pipe()
	defer input.Close()
	go func() {
		defer feed.Close()
		for row := range rows {
			if row == rows/2 {
				c.CutOff(leader.Name())
			}
			fmt.Fprintf(feed, `{"row": %d, "filler": %q}`+"\n", row, strings.Repeat("x", 100))
		}
	}()
	var printed bytes.Buffer
	if run(t.Context(), strings.Fields("import - --source rows --stream s --type t"+all), input, &printed, &printed) != 0 {
		t.Fatal(&printed)
	}
	lines := strings.Split(strings.TrimSpace(expectLine(t, "log --stream s --payloads --json"+all, 0)), "\n")
	for row, line := range lines {
		if got := gjson.Get(gjson.Get(line, "payload").Str, "row").Int(); got != int64(row) {
			t.Fatalf("fact %d has row %d", row, got)
		}
	}
	if len(lines) != rows {
		t.Errorf("%d rows landed, want %d", len(lines), rows)
	}
	// A follower stands in while the leader's connection is being made. The member that is cut off must not.
	var serving []string
	for _, member := range c.Members {
		if member != leader {
			serving = append(serving, member.HTTPAddr)
		}
	}
	for range 20 {
		expectLine(t, "console"+all, 0, `^http://(`+strings.Join(serving, "|")+`)/`)
	}
}
