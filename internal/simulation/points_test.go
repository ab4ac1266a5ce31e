package simulation

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

// A point names a sync, or the overwriting of secrets, by what it does to which
// kind of file, and by the job. So it keeps its name wherever its code moves.
type point struct{ change, job string }

func (p point) String() string { return p.change + " in " + p.job }

// The jobs that are not scenarios.
const (
	firstStart = "first start"
	randomRun  = "a random run"
	accessLog  = "an access log"
)

// covered lists the points at which a sync in shared code does nothing that another does not. The
// line that makes it cannot go, since leaving it out for some other caller is noticed.
var covered = map[point]string{
	{"sync of the name data/tenants/T/journal.N", "restore"}: beforeTheMarkerGoes,
	{"sync of the name data/tenants/T/chain.db", "restore"}:  beforeTheMarkerGoes,
	{"sync of the name data/tenants/T/marker", "restore"}:    beforeTheMarkerGoes,
	{"sync of the name data/tenants/T/index", "restore"}:     beforeTheMarkerGoes,

	{"sync of the name data/tenants/T/marker", "create"}:       "the chain's file comes next, and syncs the same folder",
	{"sync of the name data/tenants/T/journal.N", "create"}:    "the file `marker` comes before the chain's file, and syncs the same folder",
	{"sync of the name data/tenants/T/creating", "create"}:     "making the folder of the blobs comes next, and syncs the same folder",
	{"sync of the name data/tenants/T/chain.db", "reindex"}:    "the old file is as good until the start that follows, which syncs the folder",
	{"sync of the name data/tenants/T/blobs/N.pack", "recall"}: "the tier keeps the pack until its records are durable in another",

	{"sync of the name store/data/N", "snapshot again"}: byTheManifest,
	{"sync of the name store/data/N/large", "snapshot"}: "the segment comes next, and syncs the same folder; after a cut in between, the next snapshot copies the blob again",
	{"sync of the name store/keys/secrets", "snapshot"}: byTheManifest,

	{"sync of the name store/keys/secrets", "follow new names"}:    byTheManifest,
	{"sync of the name store/keys/secrets", "snapshot, encrypted"}: byTheManifest,

	{"sync of the name store/keys/secrets/N.age", "erase, encrypted"}: "the shard counts under its last name too, until the next write syncs the same folder",

	{"sync of a new data/daemon.json", firstStart}:    "after a power cut nobody holds its lock, so it is not read",
	{"sync of the name data/daemon.json", firstStart}: "after a power cut no daemon serves, and the file means nothing",
	{"sync of the name data/admin.token", firstStart}: byTheFirstTenant,
	{"sync of the name .", firstStart}:                byTheFirstTenant,
	{"sync of the name data/tenants", firstStart}:     "with the keys in the data folder, making the folders of keys and blobs syncs the same",
}

// coveredIfOnly is the same for points that needed syncs share. It excuses a route that has no other point.
var coveredIfOnly = map[point]string{
	{"sync of data/tenants/T/blobs/locations.N", "mend"}: "a mended location that is lost is torn as before, and is mended again",
}

const (
	beforeTheMarkerGoes = "nothing relies on it while the restore's marker is there, and a later step of the restore syncs the same"
	byTheManifest       = "nothing relies on it before a manifest is written, which syncs the same folder first"
	byTheFirstTenant    = "making the first tenant syncs the same folder before the daemon serves"
)

// excuse returns why a route's syncs may be left out unnoticed, if they may.
func excuse(r route, seen sighting) string {
	if r.withinDurable() {
		return ""
	}
	for p := range seen.points {
		if covered[p] != "" {
			return covered[p]
		}
		if len(seen.points) == 1 {
			return coveredIfOnly[p]
		}
	}
	return ""
}

func (s sighting) isIn(job string) bool {
	for p := range s.points {
		if p.job == job {
			return true
		}
	}
	return false
}

func (s sighting) onlyIn(job string) bool {
	for p := range s.points {
		if p.job != job {
			return false
		}
	}
	return true
}

// isShredding reports whether a change overwrites secrets in a keyring.
func isShredding(op durable.Op) bool {
	return op.Action == durable.Write && strings.HasPrefix(filepath.Base(op.Path), "keyring") && len(bytes.Trim(op.Data, "\x00")) == 0
}

// nameOf returns the name of a change, or "" if it is no point.
func (w *world) nameOf(op durable.Op) string {
	switch {
	case isShredding(op):
		return "shredding of " + w.kindOf(op.Path)
	case op.For != "":
		return "sync of the name " + w.kindOf(op.For)
	case op.Action == durable.Sync && strings.HasSuffix(op.Path, durable.TempSuffix):
		return "sync of a new " + w.kindOf(op.Path)
	case op.Action == durable.Sync || op.Action == durable.SyncDir:
		return "sync of " + w.kindOf(op.Path)
	case faultdisk.IsSync(op):
		return string(op.Action)
	}
	return ""
}

var (
	// numbers matches the counters, dates and hashes in a path.
	numbers = regexp.MustCompile(`\b[0-9a-f]+(-[0-9a-f]+)*\b|\d+`)
	tenants = regexp.MustCompile(`\b(t|default)(/|$)`)
	lives   = regexp.MustCompile(`^life-\d+/`)
)

// kindOf returns a path within the world, with N for each number and T for the tenant.
func (w *world) kindOf(path string) string {
	path = strings.TrimPrefix(path+"/", w.root+"/")
	path = strings.TrimSuffix(path, "/")
	path = strings.TrimSuffix(path, durable.TempSuffix)
	path = lives.ReplaceAllString(path, "")
	path = tenants.ReplaceAllString(path, "T$2")
	path = numbers.ReplaceAllStringFunc(path, func(number string) string {
		if number == "db" {
			return number
		}
		return "N"
	})
	return filepath.Clean(path)
}

func TestEachCoveredPointExists(t *testing.T) {
	exists := map[point]bool{}
	for _, seen := range takeSurvey(t, false) {
		for p := range seen.points {
			exists[p] = true
		}
	}
	for p := range covered {
		if !exists[p] {
			t.Errorf("%v is listed as covered, and does not happen", p)
		}
	}
}
