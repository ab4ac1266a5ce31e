package mapping

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
)

// A wrapperWatch spots an input whose objects are not its rows, but hold them. Imported as they
// are, they would make one fact of everybody's rows, which no erasure could take apart.
type wrapperWatch struct {
	fields []*field
	// over is set once the input is known to hold no wrappers.
	over bool

	rows int
	// These are of the first row.
	line int
	list list
	// ignored says that no flag finds a value in it.
	ignored bool
}

// A list is the longest list of objects in a row.
type list struct {
	path   string
	length int
	// inElement leads on from each element to its row, if that is not the element itself.
	inElement string
	// isAll says that the row is nothing but the list's container.
	isAll bool
}

// maxWrapperDepth reaches the likes of data.search.edges.
const maxWrapperDepth = 3

// plainKey is a key that a message may repeat.
var plainKey = regexp.MustCompile(`^[A-Za-z_]{1,32}$`)

func longestList(object gjson.Result, depth int) (longest list) {
	if depth == 0 && object.Get("resourceType").Str == "Bundle" {
		return entriesOf(object)
	}
	members := 0
	object.ForEach(func(key, value gjson.Result) bool {
		members++
		var found list
		switch {
		case !plainKey.MatchString(key.Str):
		case value.IsArray() && value.Get("0").IsObject():
			found = list{path: key.Str, length: int(value.Get("#").Int()), isAll: true}
		case value.IsObject() && depth+1 < maxWrapperDepth:
			found = longestList(value, depth+1)
			found.path = key.Str + "." + found.path
		}
		if found.length > longest.length {
			longest = found
		}
		return true
	})
	longest.isAll = longest.isAll && members == 1
	return longest
}

// entriesOf a FHIR Bundle are the rows themselves only where a fullUrl is all that references can name.
func entriesOf(bundle gjson.Result) list {
	entries := list{path: "entry", length: int(bundle.Get("entry.#").Int()), isAll: true}
	if !strings.HasPrefix(bundle.Get("entry.0.fullUrl").Str, "urn:") {
		entries.inElement = ".#.resource"
	}
	return entries
}

func (w *wrapperWatch) see(r rowfile.Row) {
	if w.over || r.Cells != nil {
		w.over = true
		return
	}
	w.rows++
	found := longestList(gjson.ParseBytes(r.Data), 0)
	if w.rows > 1 {
		isEmpty := found.length == 0 && gjson.GetBytes(r.Data, w.list.path).IsArray()
		w.over = !w.list.isAll || !found.isAll && !isEmpty
		return
	}
	w.line = r.Line
	w.list = found
	w.ignored = true
	w.over = found.length == 0
	readsList := func(p *path) bool { return strings.HasPrefix(p.name+".", found.path+".") }
	for _, f := range w.fields {
		values, _ := f.firstChoice(&row{Row: r}) // the row's own check reports the error
		w.ignored = w.ignored && len(values) == 0
		w.over = w.over || slices.ContainsFunc(f.paths(), readsList)
	}
}

// explain adds to the error of the last row, if that may be a wrapper.
func (w *wrapperWatch) explain(err error) error {
	switch {
	case w.over:
		return err
	case w.list.isAll:
		return w.refusal()
	}
	return fmt.Errorf("%w. If the rows are in the list %q, give --rows %[2]s", err, w.list.path)
}

// verdict refuses objects that are all mere containers, and a single one with several rows of which the flags take no notice.
func (w *wrapperWatch) verdict() error {
	if w.over || !w.list.isAll && (w.list.length < 2 || !w.ignored) {
		return nil
	}
	return rowfile.AtLine(w.line, w.refusal())
}

func (w *wrapperWatch) refusal() error {
	return fmt.Errorf("this looks like a wrapper around the rows in %q; give --rows %[1]s%s for a fact of each, "+
		"or --rows %s for one fact of the whole", w.list.path, w.list.inElement, rowfile.WholeObjects)
}
