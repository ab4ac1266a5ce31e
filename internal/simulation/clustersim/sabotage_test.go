package clustersim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A sabotage breaks one guard, by a change to the source that only the compiler sees.
type sabotage struct {
	name    string
	breaks  promise
	file    string // within internal/
	was, is string
}

var sabotages = []sabotage{
	{
		"a follower acknowledges before its secrets are synced", lost, "keyring/member.go",
		"if err := k.sides[0].Sync(); err != nil {", "if err := error(nil); err != nil {",
	},
	{
		"the Raft log is not synced", lost, "journal/journal.go",
		"if err := f.Sync(); err != nil {\n\t\treturn err\n\t}\n\tf.end +=", "f.end +=",
	},
	{
		"a leader answers without asking whether it still leads", lost, "cluster/consensus/reign.go",
		"if !r.confirmed.Before(at) {", "if true {",
	},
	{
		"a leader signs what is not committed", conflict, "cluster/replicas/lead.go",
		"last := chain.HashEntry(", "_ = r.ledger.Load().Receive(first.Seq, g)\nlast := chain.HashEntry(",
	},
	{
		"a new leader goes on with the last one's lease", sealedTwice, "keyring/member.go",
		"k.passOver(first)", `k.passOver(first)
		k.next = max(first, MinLease) - MinLease
		k.leases = []lease{{first: k.next, end: first, pending: MinLease}}`,
	},
	{
		"a secret travels with its entry", inRaftFile, "cluster/replicas/lead.go",
		"if blobstore.IsLarge(sealed) {", `secret := r.ledger.Load().Keys().Secret(number)
		described.ProtoReflect().SetUnknown(append([]byte{15<<3 | 2, 32}, secret[:]...))
		if blobstore.IsLarge(sealed) {`,
	},
	{
		"a completion does not wait for the other members", notErased, "cluster/lead.go",
		"errors.Join(l.cluster.replicas.Forget(ctx, tenant), others)", "errors.Join(l.cluster.replicas.Forget(ctx, tenant), func(error) error { return nil }(others))",
	},
	{
		"the secrets of entries that were never committed stay", notErased, "ledger/member_follow.go",
		"if l.Keys().Floor() >= c.Closed {", "if true {",
	},
}

// overlay returns the file that has the go command build with the sabotage.
func (s sabotage) overlay(t *testing.T) string {
	path, err := filepath.Abs(filepath.Join("..", "..", s.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(path)
	if err != nil || strings.Count(string(source), s.was) != 1 {
		t.Fatalf("%s must have %q once: %v", s.file, s.was, err)
	}
	dir := t.TempDir()
	changed := filepath.Join(dir, "changed.go")
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	for name, content := range map[string]string{"changed.go": strings.Replace(string(source), s.was, s.is, 1), "overlay.json": string(overlay)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "overlay.json")
}

func TestBreakingAnyGuardIsNoticed(t *testing.T) {
	// Most are noticed in the first round, and an unsynced Raft log in about one of ten.
	const rounds, runsInARound = 80, 4
	for _, s := range sabotages {
		t.Run(s.name, func(t *testing.T) {
			overlay := s.overlay(t)
			if os.Getenv("LACUNA_SOAK") == "" {
				t.Skip("part of `make soak`")
			}
			program := filepath.Join(t.TempDir(), "sabotaged")
			if out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-c", "-o", program).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			noticed := regexp.MustCompile("broken: " + string(s.breaks) + ": .{1,160}")
			for round := range rounds {
				out, _ := exec.CommandContext(t.Context(), program, "-test.run", "Promises", "-test.parallel", fmt.Sprint(runsInARound),
					"-seed", fmt.Sprint(round*runsInARound), "-each", "25", "-faults", fmt.Sprint(25*runsInARound), "-patience", "20s").CombinedOutput()
				if finding := noticed.Find(out); finding != nil {
					t.Logf("in round %d: %s", round+1, finding)
					return
				}
			}
			t.Error("it went unnoticed")
		})
	}
}
