package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

// A route is one way by which the code comes to a point. Each is left out by
// itself, so that a sync which is needed cannot hide one of the same name which
// is not. Routes are found anew in each run, and nothing here names one.
type route struct {
	action durable.Action
	// line is the call that asks for the change.
	line string
	// callers are the three functions that led to it. A line within package durable has none.
	callers string
}

func (r route) withinDurable() bool { return r.callers == "" }

func (r route) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s at %s %s", r.action, r.line, r.callers))
}

var durablePath = reflect.TypeFor[durable.Disk]().PkgPath()

// slotsSync only passes a sync on to its files, so the line that asks for it is its caller's.
const slotsSync = "slots.Array.Sync"

// closures matches what the compiler adds to the names of function literals.
var closures = regexp.MustCompile(`[(*)]|(\.func\d+|-range\d+|\.gowrap\d+).*`)

// routesOf returns the routes of the change that is being made: its caller's, and each line of package durable that asks for it.
func routesOf(op durable.Op) (routes []route) {
	if op.Action == faultdisk.SyncPages || op.Action == faultdisk.SyncMeta {
		return []route{{action: op.Action, line: "bbolt"}}
	}
	if !faultdisk.IsSync(op) && !isShredding(op) {
		return nil
	}
	var stack [32]uintptr
	var callers []string
	var callee, line string
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack[:])])
	for more := true; more && len(callers) < 3; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name := closures.ReplaceAllString(frame.Function[strings.LastIndexByte(frame.Function, '/')+1:], "")
		pkg, _, _ := strings.Cut(name, ".")
		switch {
		case pkg == "simulation" && callee != "":
			more = false
		case slices.Contains([]string{"simulation", "faultdisk", "runtime", "sync", "errgroup"}, pkg):
		case strings.HasPrefix(name, "durable.Disk.") || strings.HasPrefix(name, "durable.File.") || name == slotsSync:
			if slices.Contains(bareSyncs, callee) || slices.Contains(syncingChanges, callee) {
				routes = append(routes, route{action: op.Action, line: lineName(frame.File, frame.Line)})
			}
			callee = name[strings.LastIndexByte(name, '.')+1:]
		case len(callers) == 0:
			callers = []string{name}
			line = lineName(frame.File, frame.Line)
		case callers[len(callers)-1] != name:
			callers = append(callers, name)
		}
	}
	if callers == nil {
		return nil // the test's own change
	}
	return append(routes, route{op.Action, line, strings.Join(callers, " < ")})
}

func lineName(path string, line int) string {
	return fmt.Sprintf("%s/%s:%d", filepath.Base(filepath.Dir(path)), filepath.Base(path), line)
}

var (
	// bareSyncs are the methods that only sync, of whatever type.
	bareSyncs = []string{"Sync", "SyncDir", "syncName"}
	// syncingChanges are the methods of [durable.Disk] that make a change and sync it.
	syncingChanges = []string{"MkdirAll", "Rename", "Replace", "WriteFile", "Append"}
)

// outputSyncs is how many syncs lie outside the packages that the simulation runs. They
// are for the output files of `lacuna export`, `verify --trust` and `import --receipts`.
const outputSyncs = 4

// notSabotaged matches the lines whose syncs no job here reaches: those of a cluster's member, which package
// clustersim runs under power cuts, the file of the consumers' positions, and the tests' own.
var notSabotaged = regexp.MustCompile(` at (cluster/|raftlog/|\w+/member\.go|ledgertest/)|WriteFile at (consumers/positions|ledger/restore)\.go`)

// checkEverySyncIsReached holds the routes that were seen against the syncs that the compiler sees.
func checkEverySyncIsReached(t *testing.T, routes map[route]sighting) {
	reached, needed := map[string]bool{}, map[string]bool{}
	for r, seen := range routes {
		reached[r.line] = true
		needed[r.line] = needed[r.line] || excuse(r, seen) == ""
	}
	simulated := strings.Fields(string(goList(t, "-deps", "-test", ".")))
	var outside []string
	for _, call := range findSyncs(t) {
		switch {
		case !slices.Contains(simulated, call.pkg):
			outside = append(outside, call.line)
		case !reached[call.line] && notSabotaged.MatchString(call.method+" at "+call.line):
		case !reached[call.line]:
			t.Errorf("no scenario reaches %s at %s", call.method, call.line)
		case !needed[call.line] && slices.Contains(bareSyncs, call.method):
			t.Errorf("no caller needs %s at %s", call.method, call.line)
		}
	}
	if len(outside) != outputSyncs {
		t.Errorf("the syncs that no simulated disk sees should be the %d of the commands' output, and are %q", outputSyncs, outside)
	}
}

type syncCall struct{ pkg, method, line string }

// findSyncs returns each use in the module of a method that syncs. It goes by types, and so by no name of a variable or a file.
func findSyncs(t *testing.T) (calls []syncCall) {
	type listed struct {
		ImportPath, Dir, Export string
		GoFiles                 []string
		DepOnly                 bool
	}
	exports := map[string]string{}
	files := token.NewFileSet()
	lookup := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	config := types.Config{Importer: importer.ForCompiler(files, "gc", lookup)}
	module, _, _ := strings.Cut(durablePath, "/internal/")

	// A package is listed after those that it imports.
	list := json.NewDecoder(bytes.NewReader(goList(t, "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles,DepOnly", module+"/...")))
	for list.More() {
		var pkg listed
		if err := list.Decode(&pkg); err != nil {
			t.Fatal(err)
		}
		exports[pkg.ImportPath] = pkg.Export
		if pkg.DepOnly || strings.Contains(pkg.ImportPath, "/bench") || strings.Contains(pkg.ImportPath, "/docs/examples/") {
			continue
		}
		var parsed []*ast.File
		for _, name := range pkg.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			parsed = append(parsed, file)
		}
		info := types.Info{Selections: map[*ast.SelectorExpr]*types.Selection{}}
		if _, err := config.Check(pkg.ImportPath, files, parsed, &info); err != nil {
			t.Fatal(err)
		}
		for use, selection := range info.Selections {
			if method, ok := selection.Obj().(*types.Func); ok && syncs(pkg.ImportPath, method) {
				at := files.Position(use.Sel.Pos())
				calls = append(calls, syncCall{pkg.ImportPath, method.Name(), lineName(at.Filename, at.Line)})
			}
		}
	}
	return calls
}

// syncs reports whether a method that a package uses ends in a sync that a test should reach.
func syncs(pkg string, method *types.Func) bool {
	receiver := method.Signature().Recv().Type().String()
	if pkg == durablePath && receiver == "*os.File" {
		return false // the bottom of every sync, whose place the simulated disk takes
	}
	return slices.Contains(bareSyncs, method.Name()) || receiver == durablePath+".Disk" && slices.Contains(syncingChanges, method.Name())
}

func goList(t *testing.T, args ...string) []byte {
	list := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	return out
}
