package simulation

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// covered lists the callers for which a sync in shared code does nothing that another does not. The
// line that makes it cannot go, since leaving it out for some other caller is noticed.
var covered = map[string]string{
	"sync of WriteFile in blobstore.createPair < blobstore.Create < ledger.BeginRestore":     beforeTheMarkerGoes,
	"syncdir of WriteFile in blobstore.createPair < blobstore.Create < ledger.BeginRestore":  beforeTheMarkerGoes,
	"syncdir of WriteFile in journal.Create < ledger.BeginRestore < snapshot.Source.Restore": beforeTheMarkerGoes,
	"syncdir of Rename in chaindb.Create < ledger.BeginRestore < snapshot.Source.Restore":    beforeTheMarkerGoes,

	"syncdir of Replace in ledger.WriteMarker < ledger.newSigningKey < ledger.opening":                  "the chain's file comes next, and syncs the same folder",
	"syncdir of Replace in ledger.WriteMarker < ledger.newSigningKey < ledger.Restorer.Continue":        beforeTheMarkerGoes,
	"syncdir of WriteFile in ledger.creatingID < ledger.create < ledger.Open":                           "making the folder of the blobs comes next, and syncs the same folder",
	"syncdir of Rename in chaindb.Create < ledger.rewriteChain < ledger.Reindex":                        "the old file is as good until the start that follows, which syncs the folder",
	"syncdir of Replace in blobstore.offload.recall < blobstore.offload.pack < blobstore.Store.Offload": "the tier keeps the pack until its records are durable in another",

	"syncdir of MkdirAll in bucket.Folder.Put < bucket.Write < snapshot.segmentWriter.flush":                 byTheManifest,
	"syncdir of MkdirAll in snapshot.visit.overwrite < snapshot.visit.apply < snapshot.creation.copySecrets": byTheManifest,
	"syncdir of MkdirAll in snapshot.visit.overwrite < snapshot.visit.apply < snapshot.visit.settle":         byTheManifest,

	"syncdir of MkdirAll in deletionledger.Ledger.opening < deletionledger.Ledger.append < deletionledger.Ledger.drop": "the folder had a segment, so its name is durable",
	"sync of Replace in datadir.Dir.Announce < server.Server.announce < server.Server.start":                           "after a power cut nobody holds its lock, so it is not read",
	"syncdir of Replace in datadir.Dir.Announce < server.Server.announce < server.Server.start":                        "after a power cut no daemon serves, and the file means nothing",
	"syncdir of WriteFile in server.Server.firstAdminToken < server.Server.open < server.Server.start":                 "making the first tenant syncs the same folder before the daemon serves",
	"syncdir of MkdirAll in server.Server.lockFolder < server.Server.start < server.Start":                             "making the first tenant syncs the same folder before the daemon serves",
	"syncdir of MkdirAll in ledger.create < ledger.Open < server.Server.openLedger":                                    "with the keys in the data folder, making the folders of keys and blobs syncs the same",
}

const (
	beforeTheMarkerGoes = "nothing relies on it while the restore's marker is there, and a later step of the restore syncs the same"
	byTheManifest       = "nothing relies on it before a manifest is written, which syncs the same folder first"
)

// unreached lists the files whose syncs no simulated disk sees. They write a command's own output.
var unreached = map[string]bool{"cli/export.go": true, "cli/import.go": true, "cli/verify.go": true}

func lineName(path string, line int) string {
	return fmt.Sprintf("%s/%s:%d", filepath.Base(filepath.Dir(path)), filepath.Base(path), line)
}

var (
	// syncing matches the calls that end in a sync, by how the code names a disk.
	syncing = regexp.MustCompile(`\.Sync(Dir)?$|[dD]isk(\{\})?\)?\.(MkdirAll|Rename|Replace|WriteFile|Append)$`)
	// theSystemCalls are the bottom of every sync, and the simulated disk takes their place.
	theSystemCalls = regexp.MustCompile(`^durable/(file_\w+\.go:\d+ f|disk\.go:\d+ dir)\.Sync$`)
)

// checkEverySyncIsReached holds the sites that were seen against the source.
func checkEverySyncIsReached(t *testing.T, sites map[site]map[string]lead) {
	reached, needed := map[string]bool{}, map[string]bool{}
	for at := range sites {
		reached[at.line], needed[at.line] = true, needed[at.line] || covered[at.name] == ""
	}
	files := token.NewFileSet()
	err := filepath.WalkDir("../..", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == "bench" {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			line, callee := lineName(path, files.Position(call.Lparen).Line), types.ExprString(call.Fun)
			name, _, _ := strings.Cut(line, ":")
			if !syncing.MatchString(callee) || unreached[name] || theSystemCalls.MatchString(line+" "+callee) {
				continue
			}
			if !reached[line] {
				t.Errorf("no scenario reaches %s at %s", callee, line)
			} else if !needed[line] && strings.Contains(callee, ".Sync") {
				t.Errorf("no caller needs %s at %s", callee, line)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
