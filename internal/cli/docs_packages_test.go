package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheArchitecturesPictureHasEveryPackage(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	picture := strings.Split(string(page), "```")[1]
	leftOut := regexp.MustCompile(`^(simulation|bench|gateway|faultdisk|testdata|assets|templates|.*test)$`)
	err = filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || !d.IsDir() || path == "..":
			return err
		case leftOut.MatchString(d.Name()):
			return fs.SkipDir
		case !regexp.MustCompile(`\b` + d.Name() + `\b`).MatchString(picture):
			t.Errorf("the picture lacks %s", path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
