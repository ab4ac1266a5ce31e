package chain

import "time"

// FirstTime returns when e was first recorded. For a record that a restore repeated, that is before its own time.
func (e *Entry) FirstTime() time.Time {
	if first := e.Record.GetRepeats(); first != nil {
		return time.Unix(0, first.GetRecordedAt()).UTC()
	}
	return e.Time()
}
