package simulation

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/rotation"
)

// jumpClock sets a right clock wrong, and mostly a wrong one right.
func (tr *trial) jumpClock() {
	skew := pick(tr.world, []time.Duration{-time.Hour, -time.Minute, time.Minute, time.Hour, 10 * 365 * 24 * time.Hour})
	if tr.skew.Load() != 0 && tr.IntN(4) > 0 {
		skew = 0
	}
	tr.tell("the clock is off by %v", skew)
	tr.skew.Store(int64(skew))
}

// damageLedger spoils a file while the daemon is down, since a mapped file that is cut ends the process.
func (tr *trial) damageLedger() {
	tr.shutDown(pick(tr.world, []ending{stop, stop, kill}))
	data, keys := tr.options().Dir, tr.options().KeysDir
	tr.spoilOneOf(pick(tr.world, []string{
		data + "/blobs/*.pack", data + "/blobs/*.pack", data + "/blobs/locations.*", data + "/blobs/large/*/*", data + "/index/*", keys + "/keyring*",
		keys + "/table.0",
	}))
	tr.recover()
}

func (tr *trial) rotateKeys() {
	tr.tell("rotate")
	_, err := tr.rotator().Rotate(ctx, who, rotation.Alone, true)
	tr.succeeded(err)
}

// damageEntry flips a bit in one entry of any kind, wherever chain.db has a copy of it.
func (tr *trial) damageEntry() {
	seq := chain.Seq(tr.Uint64N(uint64(tr.l.Size())))
	// Erasures are few, and a damaged one is the most at stake.
	if erasures := slices.Collect(tr.l.Past().Erasures(false)); len(erasures) > 0 && tr.IntN(3) == 0 {
		seq = erasures[len(erasures)-1]
	}
	stored, err := tr.l.Stored(seq)
	if !tr.succeeded(err) {
		return
	}
	sound := slices.Clone(stored.Encoded)
	tr.tell("damage entry %d, of kind %s", seq, stored.Kind())
	tr.shutDown(stop)
	path := filepath.Join(tr.options().Dir, "chain.db")
	content, err := os.ReadFile(path)
	tr.must(err)
	tr.harmed = true
	tr.must(os.WriteFile(path, bytes.ReplaceAll(content, sound, tr.flipBit(sound)), 0o600))
	tr.recover()
}

func (tr *trial) damageStore() {
	synctest.Wait()
	store := tr.store().Store
	segments := store + "/data/[0-9a-f]*/*-*"
	if tr.spoilOneOf(pick(tr.world, []string{segments, segments, store + "/data/*/large/*", store + "/keys/secrets/*"})) {
		for _, b := range tr.backups {
			b.promised = false
		}
	}
}

// spoilOneOf removes, cuts or changes one of the files that match, and reports whether there was one.
func (tr *trial) spoilOneOf(pattern string) bool {
	paths, err := filepath.Glob(pattern)
	tr.must(err)
	if len(paths) == 0 {
		return false
	}
	path := pick(tr.world, paths)
	content, err := os.ReadFile(path)
	tr.must(err)
	tr.harmed = true
	name := path[len(tr.root):]
	used := len(bytes.TrimRight(content, "\x00"))
	switch how := tr.IntN(4); {
	case how == 0 || used == 0:
		tr.tell("lose %s", name)
		tr.must(os.Remove(path))
	case how == 1:
		size := tr.IntN(used)
		tr.tell("cut %s to %d", name, size)
		tr.must(os.Truncate(path, int64(size)))
	default:
		tr.tell("flip bits in %s", name)
		for range pick(tr.world, []int{1, 8}) {
			content = tr.flipBit(content)
		}
		before, err := os.Stat(path)
		tr.must(err)
		tr.must(os.WriteFile(path, content, 0o600))
		// A snapshot notices the change by the file's time, whose clock may not have ticked since the last write.
		tr.must(os.Chtimes(path, time.Time{}, before.ModTime().Add(time.Second)))
	}
	return true
}

// flipBit returns a copy with one bit changed. It passes over zeros, which are mostly room that nothing uses.
func (tr *trial) flipBit(content []byte) []byte {
	var used []int
	for i, b := range content {
		if b != 0 {
			used = append(used, i)
		}
	}
	flipped := slices.Clone(content)
	if len(used) > 0 {
		flipped[pick(tr.world, used)] ^= 1 << tr.IntN(8)
	}
	return flipped
}
