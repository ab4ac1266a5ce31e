package faultdisk

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
)

// PowerCut replaces the files with what a drive might hold, and restarts. No file may be open.
func (d *Disk) PowerCut(random *rand.Rand) error {
	// Often nearly everything is lost, or nearly nothing, so the odds vary by cut.
	return d.cut(chance{random, []float64{0, 0.2, 0.5, 0.9}[random.IntN(4)]})
}

// Loss is one exact outcome of a power cut. The zero value loses all that was not synced.
type Loss struct {
	// KeepNames has a bit for each change to a folder that was not synced, in a fixed order.
	KeepNames uint64
	// KeepLastWrite lets the last write to each file land, without those before it.
	KeepLastWrite bool
	// KeepFiles lets a file that was never synced be there, if empty.
	KeepFiles bool
}

// Lose is PowerCut with a chosen outcome. It returns how many bits of KeepNames had a meaning.
func (d *Disk) Lose(loss Loss) (names int, _ error) {
	c := &choice{Loss: loss, firstBit: map[*folder]int{}}
	d.mu.Lock()
	c.number(d.top)
	d.mu.Unlock()
	err := d.cut(c)
	return c.names, err
}

// A cut decides what a loss of power leaves.
type cut interface {
	keepsName(in *folder, change int) bool
	// landed returns what reached the drive of a file's unsynced writes, and whether the file itself did.
	landed(pending []write) (_ []write, exists bool)
}

func (d *Disk) cut(c cut) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopped, d.top = false, d.top.after(c)
	if err := os.RemoveAll(d.root); err != nil {
		return err
	}
	return d.top.materialize(d.root)
}

func (f *folder) after(c cut) *folder {
	names := maps.Clone(f.synced)
	for i, links := range f.pending {
		if c.keepsName(f, i) {
			relink(names, links)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if n := names[name]; n.folder != nil {
			names[name] = node{folder: n.folder.after(c)}
		} else if landed, exists := c.landed(n.file.pending); exists || n.file.known {
			left := &file{synced: slices.Clone(n.file.synced), pending: landed}
			left.sync()
			names[name] = node{file: left}
		} else {
			delete(names, name)
		}
	}
	return &folder{now: names, synced: maps.Clone(names)}
}

type choice struct {
	Loss
	names    int
	firstBit map[*folder]int
}

// number gives each change its bit, also in a folder whose own name may be lost.
func (c *choice) number(f *folder) {
	if _, done := c.firstBit[f]; done || f == nil {
		return
	}
	c.firstBit[f], c.names = c.names, c.names+len(f.pending)
	for _, names := range []map[string]node{f.now, f.synced} {
		for _, name := range slices.Sorted(maps.Keys(names)) {
			c.number(names[name].folder)
		}
	}
}

func (c *choice) keepsName(in *folder, change int) bool {
	return c.KeepNames>>(c.firstBit[in]+change)&1 == 1
}

func (c *choice) landed(pending []write) ([]write, bool) {
	if !c.KeepLastWrite {
		return nil, c.KeepFiles
	}
	return pending[max(0, len(pending)-1):], true
}

type chance struct {
	*rand.Rand
	keep float64
}

func (c chance) keepsName(*folder, int) bool { return c.Float64() < c.keep }

// landed keeps any subset of the writes, so a later one may land without an
// earlier. A torn one changes some run of its bytes, and no byte outside itself.
func (c chance) landed(pending []write) (landed []write, exists bool) {
	for _, w := range pending {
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
		landed = append(landed, w)
	}
	return landed, len(landed) > 0 || c.IntN(2) == 0
}
