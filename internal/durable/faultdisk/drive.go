package faultdisk

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// A node is a file, a folder, or with neither the absence of one.
type node struct {
	file   *file
	folder *folder
}

type file struct {
	synced  []byte
	pending []write
}

type write struct {
	offset   int64
	data     []byte
	truncate bool // to offset
}

func (f *file) apply(op durable.Op) (err error) {
	switch op.Action {
	case durable.Write:
		f.pending = append(f.pending, write{offset: op.Offset, data: slices.Clone(op.Data)})
	case durable.Truncate:
		f.pending = append(f.pending, write{offset: op.Offset, truncate: true})
	case durable.Commit:
		f.synced, err = os.ReadFile(op.Path)
		f.pending = nil
	default:
		f.sync()
	}
	return err
}

func (f *file) sync() {
	for _, w := range f.pending {
		f.synced = w.onto(f.synced)
	}
	f.pending = nil
}

// forget drops the data that a failed sync was to write. Changes of size are
// in the file system's own journal, and stay.
func (f *file) forget() {
	f.pending = slices.DeleteFunc(f.pending, func(w write) bool { return !w.truncate })
}

func (w write) onto(content []byte) []byte {
	end := int(w.offset) + len(w.data)
	if end > len(content) {
		content = append(content, make([]byte, end-len(content))...)
	}
	if w.truncate {
		return content[:end]
	}
	copy(content[w.offset:], w.data)
	return content
}

type folder struct {
	now, synced map[string]node
	pending     [][]link // each lands whole or not at all
}

type link struct {
	name string
	to   node
}

func newFolder() *folder { return &folder{now: map[string]node{}, synced: map[string]node{}} }

func relink(names map[string]node, links []link) {
	for _, l := range links {
		if names[l.name] = l.to; l.to == (node{}) {
			delete(names, l.name)
		}
	}
}

func (f *folder) change(links ...link) {
	relink(f.now, links)
	f.pending = append(f.pending, links)
}

func (f *folder) sync() { f.synced, f.pending = maps.Clone(f.now), nil }

func (f *folder) materialize(path string) error {
	err := os.Mkdir(path, 0o700)
	for name, n := range f.now {
		if err != nil {
			break
		}
		if n.folder != nil {
			err = n.folder.materialize(filepath.Join(path, name))
		} else {
			err = os.WriteFile(filepath.Join(path, name), n.file.synced, 0o600)
		}
	}
	return err
}

// A cut decides what a loss of power leaves.
type cut struct {
	*rand.Rand
	keep float64
}

func (c cut) folder(old *folder) *folder {
	names := maps.Clone(old.synced)
	for _, links := range old.pending {
		if c.Float64() < c.keep {
			relink(names, links)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if n := names[name]; n.folder != nil {
			names[name] = node{folder: c.folder(n.folder)}
		} else {
			names[name] = node{file: c.file(n.file)}
		}
	}
	return &folder{now: names, synced: maps.Clone(names)}
}

// file keeps any subset of the writes, so a later one may land without an
// earlier. A torn one changes some run of its bytes, and no byte outside itself.
func (c cut) file(old *file) *file {
	content := slices.Clone(old.synced)
	for _, w := range old.pending {
		if c.Float64() >= c.keep {
			continue
		}
		if len(w.data) > 0 && c.IntN(3) == 0 {
			from, to := c.IntN(2)*c.IntN(len(w.data)), len(w.data)
			if from == 0 || c.IntN(2) == 0 {
				to = from + c.IntN(len(w.data)-from)
			}
			w.offset, w.data = w.offset+int64(from), w.data[from:to]
		}
		content = w.onto(content)
	}
	return &file{synced: content}
}
