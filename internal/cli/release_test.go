//go:build outside

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd.Args[0], err, output)
	}
	return string(output)
}

// fromSource matches the commands that an archive's user leaves out.
var fromSource = regexp.MustCompile(`(?m)^(go|make) .*$`)

// The tour's daemon is started on free ports.
const beforeTour = `
[ "$(id -u)" != 0 ]
lacuna version | grep -x 'lacuna v0.0.0-test'
lacuna serve --config lacuna.yaml --listen 127.0.0.1:0 --http 127.0.0.1:0 & daemon=$!
trap 'status=$?; kill $daemon; wait $daemon && exit $status' EXIT
until lacuna status >/dev/null 2>&1; do kill -0 $daemon; sleep 0.1; done
`

// It needs bash, make, tar and whatever the tour uses.
func TestAReleaseRunsTheTourWithoutPrivileges(t *testing.T) {
	// Not t.TempDir, whose parent is closed to other users.
	dir, err := os.MkdirTemp("", "lacuna-release-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	platform := runtime.GOOS + "_" + runtime.GOARCH
	name := "lacuna_v0.0.0-test_" + platform
	outputOf(t, exec.CommandContext(t.Context(), "make", "-C", "../..", "dist", "VERSION=v0.0.0-test", "PLATFORMS="+platform, "DIST="+dir))
	outputOf(t, exec.CommandContext(t.Context(), "tar", "-C", dir, "-xzf", filepath.Join(dir, name+".tar.gz")))
	readme, err := os.ReadFile(filepath.Join(dir, name, "README.md"))
	if err != nil {
		t.Fatal(err)
	}

	blocks := parseDocPage("README.md", string(readme)).shell
	if len(blocks) < 2 {
		t.Fatal("the README has no tour")
	}
	setUp := fromSource.ReplaceAllString(blocks[0], "")
	script := setUp + beforeTour + blocks[1]
	tour := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	tour.Dir, tour.Env = dir, []string{"PATH=" + filepath.Join(dir, name) + ":" + os.Getenv("PATH")}
	if os.Getuid() == 0 {
		const nobody = 65534
		tour.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	if output := outputOf(t, tour); !strings.Contains(output, `"guarantor": null`) {
		t.Errorf("the tour printed\n%s", output)
	}
}
