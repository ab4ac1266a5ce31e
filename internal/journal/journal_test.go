package journal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

var ledger = chain.LedgerID{1}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func frame(seq chain.Seq, size int) Frame {
	return Frame{seq, seq + 1, append(make([]byte, HeaderSize), bytes.Repeat([]byte{byte(seq)}, size)...)}
}

func create(t testing.TB) (*Journal, string) {
	dir := t.TempDir()
	check(t, Create(durable.Disk{}, dir))
	j, _, err := Open(durable.Disk{}, dir, ledger, 1, false)
	check(t, err)
	t.Cleanup(func() { check(t, j.Close()) })
	return j, dir
}

func write(t testing.TB, j *Journal, r Frame) {
	j.Turn()
	check(t, j.Reserve(len(r.Bytes)))
	check(t, j.Append(r))
}

func recovered(t testing.TB, dir string, id chain.LedgerID, from chain.Seq) (seqs []chain.Seq, _ error) {
	j, frames, err := Open(durable.Disk{}, dir, id, from, true)
	if err != nil {
		return nil, err
	}
	for _, r := range frames {
		if !bytes.Equal(r.Body(), frame(r.First, len(r.Body())).Body()) {
			t.Fatalf("frame %d came back changed", r.First)
		}
		seqs = append(seqs, r.First)
	}
	return seqs, j.Close()
}

func TestFilesAreReusedOnlyOnceReleased(t *testing.T) {
	j, dir := create(t)
	for seq := chain.Seq(1); seq <= 14; seq++ {
		write(t, j, frame(seq, turnSize/2))
		released := chain.Seq(1)
		if seq > 5 { // until then nothing is released, and a file grows past its turn
			released = seq
			j.Release(released)
		}
		if seqs, err := recovered(t, dir, ledger, released); err != nil || len(seqs) != int(seq+1-released) {
			t.Fatalf("after frame %d, recovery from %d gave %v, %v", seq, released, seqs, err)
		}
	}
	if size := j.files[0].size + j.files[1].size; size > 4*turnSize {
		t.Errorf("the files take %d bytes", size)
	}
	check(t, j.Rest())
	if seqs, _ := recovered(t, dir, ledger, 14); len(seqs) != 1 {
		t.Error("Rest dropped a frame that was not released")
	}
	j.Release(15)
	check(t, j.Rest())
	if seqs, err := recovered(t, dir, ledger, 1); seqs != nil || err != nil || j.files[0].size+j.files[1].size > RestingSize {
		t.Errorf("Rest left frames %v, %v", seqs, err)
	}
}

func TestABadFrameIsTornOnlyIfItIsTheLast(t *testing.T) {
	j, dir := create(t)
	const size = 40
	for seq := range chain.Seq(3) {
		write(t, j, frame(seq+1, size))
	}
	path := filepath.Join(dir, fileNames[0])
	sound, err := os.ReadFile(path)
	check(t, err)
	for n := range 3 {
		for i := range HeaderSize + size {
			damaged := slices.Clone(sound)
			damaged[n*alignment+i] ^= 1
			check(t, os.WriteFile(path, damaged, 0o600))
			seqs, err := recovered(t, dir, ledger, 1)
			if n < 2 && !errors.Is(err, ErrDamaged) || n == 2 && (err != nil || len(seqs) != 2) {
				t.Fatalf("byte %d of frame %d: recovered %v, %v", i, n+1, seqs, err)
			}
		}
	}
	check(t, os.WriteFile(path, sound, 0o600))
	if seqs, _ := recovered(t, dir, chain.LedgerID{2}, 1); seqs != nil {
		t.Errorf("another ledger recovered %v", seqs)
	}
}

func FuzzRecover(f *testing.F) {
	j, dir := create(f)
	write(f, j, frame(1, 10))
	write(f, j, frame(2, 600))
	sound, err := os.ReadFile(filepath.Join(dir, fileNames[0]))
	check(f, err)
	f.Add(sound[:3*alignment], uint64(1))
	f.Fuzz(func(t *testing.T, data []byte, from uint64) {
		end := int64(0)
		for _, r := range j.scan(data, 0, chain.Seq(from)) {
			if r.offset < end || r.Next <= chain.Seq(from) || !bytes.HasPrefix(data[r.offset:], r.Bytes) {
				t.Fatalf("recovered entries %d to %d at %d", r.First, r.Next, r.offset)
			}
			end = r.offset + int64(len(r.Bytes))
		}
	})
}
