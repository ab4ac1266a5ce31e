package auditcmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/handout"
)

// A wholeFile is one that is being written under a temporary name.
type wholeFile struct {
	*bufio.Writer
	file *durable.File
}

// writeWhole leaves a file that fill wrote to its end, or what was there before.
func writeWhole(path string, fill func(wholeFile) error) error {
	if _, err := plainFileExists(path); err != nil {
		return err
	}
	var disk durable.Disk
	// One that a killed run left would keep its mode, and a link would be followed.
	if err := disk.Remove(path + durable.TempSuffix); err != nil {
		return err
	}
	return disk.Replace(path, func(f *durable.File) error {
		w := wholeFile{bufio.NewWriterSize(io.NewOffsetWriter(f, 0), 1<<20), f}
		return cmp.Or(fill(w), w.Flush())
	})
}

// writeBoth is writeWhole for two files. Neither takes its name until both are on the disk.
func writeBoth(firstPath, secondPath string, fill func(first, second io.Writer) error) error {
	return writeWhole(firstPath, func(first wholeFile) error {
		return writeWhole(secondPath, func(second wholeFile) error {
			if err := cmp.Or(fill(first, second), first.Flush()); err != nil {
				return err
			}
			return first.file.Sync()
		})
	})
}

func plainFileExists(path string) (bool, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil && !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s is there, and is not a plain file", path)
	}
	return err == nil, err
}

// pagePath returns where the page goes for a file of JSON Lines.
func pagePath(path string) string { return strings.TrimSuffix(path, ".jsonl") + ".html" }

// filesToReplace returns those of an export's two files that exist. The user has not named
// the page, so it refuses to replace anything there but the page of an earlier export.
func filesToReplace(path string) (existing []string, _ error) {
	exists, err := plainFileExists(path)
	if err != nil {
		return nil, err
	}
	if exists {
		existing = append(existing, path)
	}
	page := pagePath(path)
	exists, err = plainFileExists(page)
	if !exists {
		return existing, err
	}
	f, err := os.Open(page)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if !handout.IsPage(f) {
		return nil, fmt.Errorf("the export's page would replace %s, which no export wrote; move that file, or give another --out", page)
	}
	return append(existing, page), nil
}
