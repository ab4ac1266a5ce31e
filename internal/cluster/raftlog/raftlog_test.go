package raftlog_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A model is what a log must hold.
type model struct {
	term, vote, commit uint64
	// terms has that of each entry, by its index. There is no entry 0.
	terms  []uint64
	frames uint64
}

func (m model) last() uint64 { return uint64(len(m.terms) - 1) }

func (m model) hard() *raftpb.HardState {
	return &raftpb.HardState{Term: new(m.term), Vote: new(m.vote), Commit: new(m.commit)}
}

func (m model) snapshot() *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(m.commit), Term: new(m.terms[m.commit])}}
}

// step makes a change of the kinds that Raft does, and returns the model after it.
func (m model) step(random *rand.Rand, l *raftlog.Log) (model, error) {
	m.terms = slices.Clone(m.terms)
	switch choice := random.IntN(10); {
	case choice == 0:
		m.term++
		m.commit = m.last() + 5
		m.terms = append(m.terms, slices.Repeat([]uint64{m.term}, 5)...)
		return m, l.Install(m.snapshot(), m.hard())
	case choice < 4 && m.commit > 0:
		if err := l.Rebase(m.snapshot(), random.Uint64N(2000)); err != nil {
			return m, err
		}
		return m, l.Rest()
	case choice < 7: // another leader replaces some of what is not committed
		m.term++
		m.vote = random.Uint64N(4)
		m.terms = m.terms[:m.commit+1+random.Uint64N(m.last()-m.commit+1)]
	}
	last := m.last() + 1 + random.Uint64N(6)
	err := m.extend(l, last, m.commit+random.Uint64N(last-m.commit+1))
	return m, err
}

// extend saves entries of the model's term, up to an index.
func (m *model) extend(l *raftlog.Log, last, commit uint64) error {
	var entries []*raftpb.Entry
	for m.last() < last {
		m.terms = append(m.terms, m.term)
		entries = append(entries, &raftpb.Entry{Index: new(m.last()), Term: new(m.term), Data: make([]byte, 300)})
	}
	m.commit = commit
	m.frames++
	return l.Save(m.hard(), entries, true)
}

func (m model) compare(l *raftlog.Log) error {
	first, _ := l.FirstIndex()
	last, _ := l.LastIndex()
	hard := l.HardState()
	if last != m.last() || hard.GetTerm() != m.term || hard.GetVote() != m.vote || hard.GetCommit() != m.commit || l.Frames() != m.frames {
		return fmt.Errorf("the log ends at %d with %v after %d frames, want %+v", last, hard, l.Frames(), m)
	}
	if first > last {
		return nil
	}
	entries, err := l.Entries(first, last+1, math.MaxUint64)
	for _, e := range entries {
		if e.GetTerm() != m.terms[e.GetIndex()] {
			return fmt.Errorf("entry %d is of term %d, want %+v", e.GetIndex(), e.GetTerm(), m)
		}
	}
	return err
}

func TestAfterAPowerCutTheLogIsAsBeforeOrAfterItsLastChange(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		dir := t.TempDir()
		disk := faultdisk.New(dir)
		options := raftlog.Options{Dir: dir, Member: 7, Disk: disk.Disk()}
		must(t, raftlog.Create(options, nil))
		before := model{term: 1, terms: []uint64{0}}
		var after model
		l, _, err := raftlog.Open(options, false)
		must(t, err)
		must(t, l.Save(before.hard(), nil, true))
		before.frames++
		for range 40 {
			left := random.IntN(30)
			disk.Decide(func(durable.Op) faultdisk.Fault {
				left--
				return faultdisk.Fault{Stop: left < 0, Landed: random.IntN(2) == 0}
			})
			for !disk.Stopped() {
				after, err = before.step(random, l)
				if err == nil {
					before = after
				}
			}
			disk.Decide(nil)
			must(t, l.Close())
			must(t, disk.PowerCut(random))
			l, _, err = raftlog.Open(options, false)
			must(t, err)
			if after.compare(l) == nil {
				before = after
			} else if err := before.compare(l); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		must(t, l.Close())
	}
}

func TestEntriesThatWereReplacedStayGoneWhereverTheBaseIs(t *testing.T) {
	const length = 4
	for kept := range uint64(length) {
		for last := kept + 1; last <= length; last++ {
			for base := uint64(1); base <= last; base++ {
				options := raftlog.Options{Dir: t.TempDir(), Member: 7}
				options.Disk = faultdisk.New(options.Dir).Disk()
				must(t, raftlog.Create(options, nil))
				l, _, err := raftlog.Open(options, false)
				must(t, err)
				m := model{term: 1, terms: []uint64{0}}
				must(t, m.extend(l, length, 0))
				m.term = 2
				m.terms = m.terms[:kept+1]
				must(t, m.extend(l, last, base))
				must(t, errors.Join(l.Rebase(m.snapshot(), 0), l.Close()))
				l, _, err = raftlog.Open(options, false)
				must(t, err)
				must(t, errors.Join(m.compare(l), l.Close()))
			}
		}
	}
}

func TestADamagedBaseIsRefused(t *testing.T) {
	options := raftlog.Options{Dir: t.TempDir(), Member: 7}
	must(t, raftlog.Create(options, model{commit: 1, terms: []uint64{0, 1}}.snapshot()))
	path := filepath.Join(options.Dir, "base")
	sound, err := os.ReadFile(path)
	must(t, err)
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, sound[:i]} {
			must(t, os.WriteFile(path, damaged, 0o600))
			if _, _, err := raftlog.Open(options, true); !errors.Is(err, fault.ErrDamaged) {
				t.Fatalf("%x opens with %v", damaged, err)
			}
		}
	}
}
