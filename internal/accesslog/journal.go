package accesslog

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
)

const (
	// journalName has the current period while the daemon runs, and stoppedName after a clean stop.
	journalName = "journal"
	stoppedName = "stopped"

	// journalStep is the room that the journal takes ahead. A sync within it changes no size, and needs no free block.
	journalStep = 64 << 10
	// maxJournal is the size at which the journal is written anew, as one frame.
	maxJournal = 16 << 20
)

// A journal is the file of one period: a frame with all of it, and then a frame for each change.
type journal struct {
	files bucket.Folder
	// of is the period that the file has, up to the last change. It is nil after a failure, which may have left anything.
	of        *period
	file      *durable.File
	end, size int64
}

// takesChanges reports whether append may be called for a period.
func (j *journal) takesChanges(p *period) bool { return j.of == p && j.end < maxJournal }

// rewrite replaces the file. A crash leaves the old one or the new one.
func (j *journal) rewrite(p *period, whole *accesslogv1.Segment) error {
	frame, err := encodeFrame(whole)
	if err := errors.Join(err, j.close()); err != nil {
		return err
	}
	path := j.files.Path(pathOf(journalName))
	j.end = int64(len(frame))
	j.size = j.end + journalStep
	if err := j.files.Disk.WriteFile(path, append(frame, make([]byte, journalStep)...)); err != nil {
		return err
	}
	j.file, err = j.files.Disk.Open(path, false)
	if err == nil {
		j.of = p
	}
	return err
}

// append adds a frame. A crash may leave a torn one, which ends the file for a reader.
func (j *journal) append(change *accesslogv1.Segment) error {
	frame, err := encodeFrame(change)
	if err != nil {
		return errors.Join(err, j.close())
	}
	end := j.end + int64(len(frame))
	if end > j.size {
		frame = append(frame, make([]byte, journalStep)...)
		j.size = end + journalStep
	}
	_, err = j.file.WriteAt(frame, j.end)
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		return errors.Join(err, j.close())
	}
	j.end = end
	return nil
}

func (j *journal) close() (err error) {
	if j.file != nil {
		err = j.file.Close()
	}
	j.file = nil
	j.of = nil
	return err
}
