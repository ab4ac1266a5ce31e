package ledger

import (
	"encoding/binary"
	"fmt"
	"log/slog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// essentialRoom is the part of the journal that facts leave for erasures.
const essentialRoom = journal.RestingSize / 2

// journalLog is the [sequencer.Log] of a single daemon. The body of each frame in its journal is:
//
//	4 bytes   the size of the next part, little-endian
//	          the group's sealed blobs
//	          for each entry, its size in 2 bytes and then the entry
type journalLog struct {
	journal *journal.Journal
	reserve *durable.Reserve
	state   *state.State
	log     *slog.Logger
	failing bool
}

const frameOverhead = journal.HeaderSize + 4

func (j *journalLog) MakeRoom(size int, essential bool) error {
	if size == 0 {
		return nil
	}
	if essential {
		return fault.OfDisk(j.reserve.Retry(func() error { return j.journal.Reserve(frameOverhead + size) }))
	}
	err := j.journal.Reserve(frameOverhead + size + essentialRoom)
	j.reserve.Spend(err)
	return fault.OfDisk(err)
}

// Commit writes the whole frame again after a failure, since the kernel may have dropped it.
func (j *journalLog) Commit(g state.Group) (state.Group, error) {
	frame := encodeGroup(j.state.Size(), g)
	err := j.journal.Append(frame)
	if err != nil && !j.failing {
		j.log.Error("the journal failed; writes are refused until it works again", "error", err)
	}
	j.failing = err != nil
	if err != nil {
		j.reserve.Spend(err)
		return state.Group{}, err
	}
	j.journal.Turn()
	return decodeGroup(frame)
}

func encodeGroup(first chain.Seq, g state.Group) journal.Frame {
	frame := make([]byte, frameOverhead, frameOverhead+g.Size()+2*len(g.Entries))
	for _, sealed := range g.Blobs {
		frame = append(frame, sealed...)
	}
	binary.LittleEndian.PutUint32(frame[journal.HeaderSize:], uint32(len(frame)-frameOverhead))
	for _, encoded := range g.Entries {
		frame = binary.LittleEndian.AppendUint16(frame, uint16(len(encoded)))
		frame = append(frame, encoded...)
	}
	return journal.Frame{First: first, Next: first + chain.Seq(len(g.Entries)), Bytes: frame}
}

// decodeGroup returns a group that shares the frame's memory.
func decodeGroup(frame journal.Frame) (state.Group, error) {
	damaged := func() (state.Group, error) {
		return state.Group{}, fmt.Errorf("%w: its frame of entry %d holds no group", journal.ErrDamaged, frame.First)
	}
	body := frame.Body()
	if len(body) < 4 || int(binary.LittleEndian.Uint32(body)) > len(body)-4 {
		return damaged()
	}
	split := 4 + int(binary.LittleEndian.Uint32(body))
	g := state.Group{Blobs: [][]byte{body[4:split]}}
	for rest := body[split:]; len(rest) > 0; {
		if len(rest) < 2 || int(binary.LittleEndian.Uint16(rest)) > len(rest)-2 {
			return damaged()
		}
		end := 2 + int(binary.LittleEndian.Uint16(rest))
		g.Entries = append(g.Entries, rest[2:end:end])
		rest = rest[end:]
	}
	if len(g.Entries) == 0 || chain.Seq(len(g.Entries)) != frame.Next-frame.First {
		return damaged()
	}
	return g, nil
}
