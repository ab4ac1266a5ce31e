package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// valuePairs has, for every type of flag, two values that it takes.
var valuePairs = [][2]string{
	{"true", "false"},
	{"1", "2"},
	{"1h", "2h"},
	{"2026-03-01", "2026-03-02"},
	{"reader", "auditor"},
	{"take", "leave"},
	{
		"witness.example+8edb5068+BMhNj1m6N49xiy6LB48pTPTODjuOfb1dTtFKveX2aKrk",
		"example.org/ledger+dfa0bb5e+AaDmjl1wGho4B1VmxsmpOhqme4xtcleEEWESpZhGXT6d",
	},
}

// parseFlag gives a flag of a command each of the values, and returns what the flag then holds.
func parseFlag(t *testing.T, path []string, name string, values ...string) (string, error) {
	t.Helper()
	cmd, _, err := newRoot(new(terminal.Terminal), new(connect.Connection)).Find(path)
	if err != nil {
		t.Fatal(err)
	}
	var args []string
	for _, value := range values {
		args = append(args, "--"+name+"="+value)
	}
	err = cmd.ParseFlags(args)
	return cmd.Flag(name).Value.String(), err
}

func checkKeepsOrRefuses(t *testing.T, path []string, name string) {
	t.Helper()
	for _, pair := range valuePairs {
		first, firstErr := parseFlag(t, path, name, pair[0])
		second, secondErr := parseFlag(t, path, name, pair[1])
		if firstErr != nil || secondErr != nil {
			continue
		}
		both, err := parseFlag(t, path, name, pair[0], pair[1])
		if err == nil && (both == first || both == second) {
			t.Errorf("%v --%s keeps only %q of %q", path, name, both, pair)
		}
		if _, err := parseFlag(t, path, name, pair[0], pair[0]); err != nil {
			t.Errorf("%v --%s refuses one value twice, which loses nothing: %v", path, name, err)
		}
		return
	}
	t.Errorf("%v --%s takes none of valuePairs; add a pair for it", path, name)
}

func TestNoFlagDropsAValue(t *testing.T) {
	t.Parallel()
	var walk func(cmd *cobra.Command, path []string)
	walk = func(cmd *cobra.Command, path []string) {
		check := func(f *pflag.Flag) { checkKeepsOrRefuses(t, path, f.Name) }
		cmd.LocalFlags().VisitAll(check)
		cmd.InheritedFlags().VisitAll(check)
		for _, sub := range cmd.Commands() {
			walk(sub, strings.Fields(sub.CommandPath())[1:])
		}
	}
	walk(newRoot(new(terminal.Terminal), new(connect.Connection)), nil)
}

func TestAKeyGivenTwiceIsRefused(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	rows := filepath.Join(t.TempDir(), "rows.jsonl")
	if err := os.WriteFile(rows, []byte(`{"a": "1", "b": "2"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"append --label k=a --label k=b", "import --label-from k=a --label-from k=b"} {
		var output bytes.Buffer
		args := append(strings.Fields(command), rows, "--stream", "s", "--type", "t", "--data", d.Dir.Path)
		status := run(t.Context(), args, nil, &output, &output)
		if status != cmdline.ExitUsage || !strings.Contains(output.String(), "twice") {
			t.Errorf("%s exits %d: %s", command, status, &output)
		}
	}
}
