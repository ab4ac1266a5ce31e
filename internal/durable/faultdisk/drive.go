package faultdisk

import (
	"maps"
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
	// known says that the file has been synced. Until then even a durable name may lead nowhere.
	known bool
}

type write struct {
	offset   int64
	data     []byte
	truncate bool // to offset
}

func (f *file) apply(op durable.Op) {
	switch op.Action {
	case durable.Write:
		f.pending = append(f.pending, write{offset: op.Offset, data: slices.Clone(op.Data)})
	case durable.Truncate:
		f.pending = append(f.pending, write{offset: op.Offset, truncate: true})
	default:
		f.sync()
	}
}

func (f *file) sync() {
	for _, w := range f.pending {
		f.synced = w.onto(f.synced)
	}
	f.pending, f.known = nil, true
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
