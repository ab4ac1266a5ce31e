//go:build outside

package cli

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const repository = "../.."

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	codeBlock   = regexp.MustCompile(fencedBlock.String() + `|\n\n((?:    [^\n]*\n)+)`)
	commandLine = regexp.MustCompile(`(?m)^(lacuna|make|go|kubectl|docker|curl) `)
	indentation = regexp.MustCompile(`(?m)^    `)
)

// A docPage is a Markdown file, with its code sorted by what becomes of it.
type docPage struct {
	path, text string
	// shell holds the sh blocks, and the indented blocks that have a command.
	shell []string
	// printed holds the text blocks that come next after a shell block.
	printed []string
	// files holds the js blocks, by the name in their first line.
	files map[string]string
}

func docPages(t *testing.T) (pages []docPage) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/examples/README.md", "internal/*/README.md"} {
		paths, _ := filepath.Glob(filepath.Join(repository, pattern))
		if len(paths) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages = append(pages, parseDocPage(path, string(text)))
		}
	}
	return pages
}

func parseDocPage(path, text string) docPage {
	page, previous := docPage{path: path, text: text, files: map[string]string{}}, ""
	for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
		language, code := block[1], block[2]
		if indented := indentation.ReplaceAllString(block[3], ""); commandLine.MatchString(indented) {
			language, code = "sh", indented
		}
		switch {
		case language == "sh":
			page.shell = append(page.shell, code)
		case language == "text" && previous == "sh":
			page.printed = append(page.printed, code)
		case language == "js":
			name, _, _ := strings.Cut(strings.TrimPrefix(code, "// "), "\n")
			page.files[name] = code
		}
		previous = language
	}
	return page
}

func (p docPage) name() string { return strings.TrimPrefix(p.path, repository+"/") }

// Each page's shell blocks run as one script, in a folder with a daemon of its own, but for
// blocks that begin "# Needs". testdata/docs has what comes first: all.sh, and for docs/NAME.md
// the script NAME.sh and the daemon's configuration NAME.yaml.
//
// It needs bash, curl, grpcurl, jq, make, node, npm, openssl and script.
func TestTheDocsRunAsPrinted(t *testing.T) {
	for _, page := range docPages(t) {
		blocks := slices.DeleteFunc(page.shell, func(block string) bool { return strings.HasPrefix(block, "# Needs ") })
		if len(blocks) > 0 {
			t.Run(page.name(), func(t *testing.T) {
				t.Parallel()
				output := page.run(t, strings.Join(blocks, ""))
				for _, shown := range page.printed {
					var found bool
					if _, output, found = strings.Cut(output, shown); !found {
						t.Fatalf("the commands did not print:\n%s", shown)
					}
				}
			})
		}
	}
}

// fixture returns the page's file in testdata/docs, which is empty if there is none.
func (p docPage) fixture(extension string) string {
	name := strings.TrimSuffix(strings.TrimPrefix(p.name(), "docs/"), ".md")
	text, _ := os.ReadFile(filepath.Join("testdata", "docs", name+extension))
	return string(text)
}

func (p docPage) run(t *testing.T, commands string) string {
	dir := t.TempDir()
	// The folders and ports that a page names stand for the reader's own.
	local := strings.NewReplacer("/mnt/", dir+"/mnt/", "/var/lib/", dir+"/var/lib/", "/etc/lacuna", dir+"/etc/lacuna")
	p.files["daemon.yaml"] = local.Replace(p.fixture(".yaml"))
	for name, text := range p.files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	d, err := startDaemon(dir, "lacuna-data", "--config", "daemon.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = d.end(syscall.SIGTERM) }()
	source, err := filepath.Abs(repository)
	if err != nil {
		t.Fatal(err)
	}

	script := ". \"$LACUNA_SOURCE/internal/cli/testdata/docs/all.sh\"\n" + p.fixture(".sh") + commands + "lacuna verify --deep\n"
	script = strings.NewReplacer("127.0.0.1:7411", d.addr, "127.0.0.1:7412", d.httpAddr).Replace(local.Replace(script))
	var stdout, stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "-euxo", "pipefail", "-c", script)
	bash.Dir, bash.Stdout, bash.Stderr = dir, &stdout, &stderr
	bash.WaitDelay = 30 * time.Second
	bash.Env = append(os.Environ(), "LACUNA_SOURCE="+source)
	err = bash.Run()
	t.Logf("the commands:\n%s\ntheir output:\n%s", &stderr, &stdout)
	if err != nil {
		t.Fatal(err)
	}
	return stdout.String()
}
