// Package raftlog keeps a member's Raft log: in memory for Raft to read, and on disk in two parts.
//
//	base        the state at some index, which stands for the entries up to there
//	journal.N   a frame for each write since, with Raft's hard state and new entries
//
// Frames are numbered, and their count tells an older copy of a folder from the folder. Neither part ever holds a secret.
package raftlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

const baseName = "base"

// Options say where a log is. Only Dir and Member are required.
type Options struct {
	Dir string
	// Member is the id that the frames are checked against.
	Member  uint64
	Disk    durable.Disk
	Reserve *durable.Reserve
	// PeerFrames, if set, returns what the base is to remember of the other members.
	PeerFrames func() map[uint64]uint64
}

// Log is safe for one goroutine that calls Save and Install, beside any that read or call Compact.
type Log struct {
	*raft.MemoryStorage
	options Options
	frames  atomic.Uint64

	// rebasing is held while the base is replaced, and is taken before writing.
	rebasing  sync.Mutex
	baseIndex uint64

	writing sync.Mutex
	journal *journal.Journal
	hard    *raftpb.HardState
	// written has a mark for each frame whose entries may be in memory.
	written []mark
	size    uint64 // of all the frames of this run
}

type mark struct {
	frame, lastIndex uint64
	// size is the log's, with this frame.
	size uint64
}

// Exists reports whether a folder may hold a log.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, baseName))
	return !errors.Is(err, fs.ErrNotExist)
}

// Create makes a log that begins with a snapshot, or with nothing if that is nil.
func Create(o Options, snapshot *raftpb.Snapshot) error {
	if err := journal.Create(o.Disk, o.Dir); err != nil {
		return err
	}
	at := snapshot.GetMetadata()
	return o.writeBase(snapshot, &raftpb.HardState{Term: new(at.GetTerm()), Commit: new(at.GetIndex())}, 0)
}

func (o Options) writeBase(snapshot *raftpb.Snapshot, hard *raftpb.HardState, firstFrame uint64) error {
	base := &clusterv1.Base{FirstFrame: firstFrame}
	if o.PeerFrames != nil {
		base.PeerFrames = o.PeerFrames()
	}
	// These have no field that can fail to encode.
	base.Snapshot, _ = proto.Marshal(snapshot)
	base.HardState, _ = proto.Marshal(hard)
	encoded, _ := proto.Marshal(base)
	encoded = binary.LittleEndian.AppendUint32(encoded, crc32.ChecksumIEEE(encoded))
	return o.Reserve.Retry(func() error { return o.Disk.WriteFile(filepath.Join(o.Dir, baseName), encoded) })
}

func readBase(dir string) (*clusterv1.Base, error) {
	path := filepath.Join(dir, baseName)
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	end := len(file) - crc32.Size
	if end < 0 || binary.LittleEndian.Uint32(file[end:]) != crc32.ChecksumIEEE(file[:end]) {
		return nil, fmt.Errorf("%s is %w", path, fault.ErrDamaged)
	}
	base := new(clusterv1.Base)
	return base, proto.Unmarshal(file[:end], base)
}

// Open recovers a log. It also returns what its base remembers of the other members.
func Open(o Options, readOnly bool) (_ *Log, peerFrames map[uint64]uint64, _ error) {
	base, err := readBase(o.Dir)
	if err != nil {
		return nil, nil, err
	}
	var id chain.LedgerID
	binary.LittleEndian.PutUint64(id[:], o.Member)
	j, frames, err := journal.Open(o.Disk, o.Dir, id, chain.Seq(base.GetFirstFrame()), readOnly)
	if err != nil {
		return nil, nil, err
	}
	l := &Log{MemoryStorage: raft.NewMemoryStorage(), options: o, journal: j, hard: new(raftpb.HardState)}
	err = l.load(base, frames)
	if err == nil && !readOnly {
		// After a kill, the last change to each file may be only in the kernel's cache.
		err = errors.Join(o.Disk.SyncDir(o.Dir), j.Resume(frames))
	}
	if err != nil {
		return nil, nil, errors.Join(err, j.Close())
	}
	return l, base.GetPeerFrames(), nil
}

func (l *Log) load(base *clusterv1.Base, frames []journal.Recovered) error {
	snapshot := new(raftpb.Snapshot)
	if err := errors.Join(proto.Unmarshal(base.GetSnapshot(), snapshot), proto.Unmarshal(base.GetHardState(), l.hard)); err != nil {
		return err
	}
	l.baseIndex = snapshot.GetMetadata().GetIndex()
	if l.baseIndex > 0 {
		if err := l.ApplySnapshot(snapshot); err != nil {
			return err
		}
	}
	l.frames.Store(base.GetFirstFrame())
	for _, frame := range frames {
		saved := new(raftpb.Message)
		if err := proto.Unmarshal(frame.Body(), saved); err != nil {
			return err
		}
		l.hard = &raftpb.HardState{Term: saved.Term, Vote: saved.Vote, Commit: saved.Commit}
		if err := l.keep(saved.GetEntries(), len(frame.Bytes)); err != nil {
			return err
		}
	}
	l.hard.Commit = new(max(l.hard.GetCommit(), l.baseIndex))
	return nil
}

// HardState returns the last that was saved.
func (l *Log) HardState() *raftpb.HardState {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.hard
}

// keep takes a frame into memory. It is called with writing held.
func (l *Log) keep(entries []*raftpb.Entry, frameSize int) error {
	l.size += uint64(frameSize)
	frame := l.frames.Add(1) - 1
	if len(entries) > 0 {
		// A new leader's entries replace some. A base must not keep a frame for those, or a start would bring them back.
		for i := len(l.written) - 1; i >= 0 && l.written[i].lastIndex >= entries[0].GetIndex(); i-- {
			l.written[i].lastIndex = entries[0].GetIndex() - 1
		}
		l.written = append(l.written, mark{frame, entries[len(entries)-1].GetIndex(), l.size})
	}
	return l.Append(entries)
}

// Frames returns how many frames the folder has ever written durably.
func (l *Log) Frames() uint64 { return l.frames.Load() }

// Size returns the bytes that this run has written or found.
func (l *Log) Size() uint64 {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.size
}

// Save takes Raft's new hard state, which may be nil, and entries. With sync set it makes
// them durable. After a failure it must be called again with the same, before anything else.
func (l *Log) Save(hard *raftpb.HardState, entries []*raftpb.Entry, sync bool) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if !raft.IsEmptyHardState(hard) {
		l.hard = hard
	}
	if !sync {
		return nil
	}
	// A frame is the message in which Raft itself describes such a write.
	saved := &raftpb.Message{Term: l.hard.Term, Vote: l.hard.Vote, Commit: l.hard.Commit, Entries: entries}
	encoded := make([]byte, journal.HeaderSize, journal.HeaderSize+proto.Size(saved))
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(encoded, saved)
	if err != nil {
		return err
	}
	if err := l.options.Reserve.Retry(func() error { return l.journal.Reserve(len(encoded)) }); err != nil {
		return err
	}
	number := chain.Seq(l.Frames())
	if err := l.journal.Append(journal.Frame{First: number, Next: number + 1, Bytes: encoded}); err != nil {
		return err
	}
	l.journal.Turn()
	return l.keep(entries, len(encoded))
}

// Install durably replaces the whole log with a snapshot from the leader.
func (l *Log) Install(snapshot *raftpb.Snapshot, hard *raftpb.HardState) error {
	l.rebasing.Lock()
	defer l.rebasing.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	if !raft.IsEmptyHardState(hard) {
		l.hard = hard
	}
	// The hard state may have committed entries that follow the snapshot, and that are not saved yet.
	at := &raftpb.HardState{Term: l.hard.Term, Vote: l.hard.Vote, Commit: snapshot.GetMetadata().Index}
	if err := l.options.writeBase(snapshot, at, l.Frames()); err != nil {
		return err
	}
	l.baseIndex = snapshot.GetMetadata().GetIndex()
	l.written = nil
	l.journal.Release(chain.Seq(l.Frames()))
	return l.ApplySnapshot(snapshot)
}

// Rebase gives up on disk the entries that a snapshot of this member's own stands for. All that they did must
// be durable elsewhere. Up to spare bytes of them stay in memory, for a member that is a little behind.
func (l *Log) Rebase(snapshot *raftpb.Snapshot, spare uint64) error {
	l.rebasing.Lock()
	defer l.rebasing.Unlock()
	index := snapshot.GetMetadata().GetIndex()
	if index < l.baseIndex {
		return nil
	}
	l.writing.Lock()
	firstFrame := l.Frames()
	if i := slices.IndexFunc(l.written, func(m mark) bool { return m.lastIndex > index }); i >= 0 {
		firstFrame = l.written[i].frame
	}
	hard := &raftpb.HardState{Term: l.hard.Term, Vote: l.hard.Vote, Commit: new(index)}
	l.writing.Unlock()
	if err := l.options.writeBase(snapshot, hard, firstFrame); err != nil {
		return err
	}
	l.baseIndex = index
	l.journal.Release(chain.Seq(firstFrame))
	return l.forget(firstFrame, spare)
}

// forget drops from memory the frames before one, but for the last spare bytes of the log.
func (l *Log) forget(before, spare uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	count := 0
	for count < len(l.written) && l.written[count].frame < before && l.size-l.written[count].size >= spare {
		count++
	}
	if count == 0 {
		return nil
	}
	index := l.written[count-1].lastIndex
	l.written = slices.Delete(l.written, 0, count)
	if err := l.Compact(index); !errors.Is(err, raft.ErrCompacted) {
		return err
	}
	return nil
}

// Rest gives back the room of a log that is wholly in its base, and wipes the sealed bytes that it held.
func (l *Log) Rest() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.journal.Rest()
}

// Close does not sync: every frame already is.
func (l *Log) Close() error { return l.journal.Close() }
