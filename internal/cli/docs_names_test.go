//go:build outside

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
)

var (
	codeSpan   = regexp.MustCompile("`(lacuna [^`]+)`")
	invocation = regexp.MustCompile(`(?m)(?:^|[ (])lacuna ([a-z][^|;&<>#()\n]*)`)
	link       = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// This also covers the blocks that are not run, and commands within a sentence.
func TestTheDocsNameOnlyCommandsAndFlagsThatExist(t *testing.T) {
	for _, page := range docPages(t) {
		code := page.shell
		for _, span := range codeSpan.FindAllStringSubmatch(page.text, -1) {
			code = append(code, span[1])
		}
		for _, call := range invocation.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(code, "\n"), "\\\n", ""), -1) {
			if err := checkNames(strings.Fields(call[1])); err != nil {
				t.Errorf("%s: lacuna %s: %v", page.name(), call[1], err)
			}
		}
	}
	for _, wrong := range []string{"shred", "hold lift", "log --steam s"} {
		if checkNames(strings.Fields(wrong)) == nil {
			t.Errorf("lacuna %s passes", wrong)
		}
	}
}

func checkNames(words []string) error {
	root := newRoot(new(terminal.Terminal), new(connect.Connection))
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	cmd, args, err := root.Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	for i, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "--")
		if name, _, _ = strings.Cut(name, "="); isFlag && cmd.Flag(name) == nil || !isFlag && i == 0 && cmd.HasSubCommands() {
			return fmt.Errorf("%s has no %s", cmd.Name(), arg)
		}
	}
	return nil
}

func TestLinksInTheDocsResolve(t *testing.T) {
	pages, anchors := docPages(t), map[string][]string{}
	for _, page := range pages {
		for _, title := range heading.FindAllStringSubmatch(page.text, -1) {
			slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			anchors[page.path] = append(anchors[page.path], slug)
		}
	}
	for _, page := range pages {
		for _, target := range link.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page.text, ""), -1) {
			file, anchor, _ := strings.Cut(target[1], "#")
			path := page.path
			if file != "" {
				path = filepath.Join(filepath.Dir(page.path), file)
			}
			if _, err := os.Stat(path); err != nil || anchor != "" && !slices.Contains(anchors[path], anchor) {
				t.Errorf("%s: the link to %s leads nowhere", page.name(), target[1])
			}
		}
	}
}
