//go:build outside && linux

package deploytest

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```.*?^```$")
	fileLink    = regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`)
)

func TestTheArchiveHoldsAllThatItsDocsLinkTo(t *testing.T) {
	t.Parallel()
	links := 0
	must(t, filepath.WalkDir(*release, func(page string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(page, ".md") {
			return err
		}
		for _, link := range fileLink.FindAllStringSubmatch(fencedBlock.ReplaceAllString(read(page), ""), -1) {
			links++
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s links to %s: add that to SHIPPED in the Makefile", page, link[1])
			}
		}
		return nil
	}))
	if links == 0 {
		t.Error("the archive has no docs")
	}
	sources := os.DirFS(repository)
	for _, pattern := range []string{"proto/*/*/*.proto", "proto/*/*/*/*.proto"} {
		for _, path := range sure(fs.Glob(sources, pattern)) {
			sure(os.Stat(shipped(path)))
		}
	}
	run(t, "node", shipped("verifier/vectors.mjs"), shipped("chain/testdata/vectors.json"))
}
