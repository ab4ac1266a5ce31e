package ledger

import (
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

// journalLog is the [sequencer.Log] of a single daemon. The body of each frame in its journal is a group.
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
	frame := make([]byte, journal.HeaderSize, journal.HeaderSize+g.EncodedSize())
	return journal.Frame{First: first, Next: first + chain.Seq(len(g.Entries)), Bytes: g.Append(frame)}
}

// decodeGroup returns a group that shares the frame's memory.
func decodeGroup(frame journal.Frame) (state.Group, error) {
	g, ok := state.DecodeGroupAliased(frame.Body())
	if !ok || chain.Seq(len(g.Entries)) != frame.Next-frame.First {
		return state.Group{}, fmt.Errorf("%w: its frame of entry %d holds no group", journal.ErrDamaged, frame.First)
	}
	return g, nil
}
