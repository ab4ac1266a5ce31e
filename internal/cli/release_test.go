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

	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// shellOf returns the sh blocks of a page as one script.
func shellOf(t *testing.T, page string) (script string) {
	t.Helper()
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == "sh" {
			script += block[2]
		}
	}
	if script == "" {
		t.Fatal("the page has no sh block to run")
	}
	return script
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd.Args[0], err, output)
	}
	return string(output)
}

// It needs bash and curl.
func TestTheCallsInTheHTTPPageRunAsPrinted(t *testing.T) {
	page, err := os.ReadFile("../../docs/http.md")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	d := servertest.Start(t, func(o *server.Options) { o.Data = filepath.Join(dir, "lacuna-data") })
	script := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", strings.ReplaceAll(shellOf(t, string(page)), "127.0.0.1:7412", d.HTTPAddr))
	script.Dir = dir
	if got := outputOf(t, script); !strings.Contains(got, `{"amount": 120.50}`) {
		t.Errorf("the payload is not in:\n%s", got)
	}
}

var (
	tourSection = regexp.MustCompile(`(?s)\n## [^\n]*[Tt]our[^\n]*\n.*?(\n## |$)`)
	serveLine   = regexp.MustCompile(`(?m)^lacuna serve\b.*$`)
)

// The tour's daemon is started on free ports, in place of its own `lacuna serve`.
const beforeTour = `
[ "$(id -u)" != 0 ]
lacuna version | grep -x 'lacuna v0.0.0-test'
lacuna serve --listen 127.0.0.1:0 --http 127.0.0.1:0 & daemon=$!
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

	script := beforeTour + serveLine.ReplaceAllString(shellOf(t, tourSection.FindString(string(readme))), "")
	tour := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	tour.Dir, tour.Env = dir, []string{"PATH=" + filepath.Join(dir, name) + ":" + os.Getenv("PATH")}
	if os.Getuid() == 0 {
		const nobody = 65534
		tour.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	outputOf(t, tour)
}
