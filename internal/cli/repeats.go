package cli

import (
	"fmt"
	"time"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// repeatJSON is where a hold or an erasure stood before a restore repeated it.
type repeatJSON struct {
	Origin     string    `json:"origin"`
	Seq        uint64    `json:"seq"`
	RecordedAt time.Time `json:"recorded_at"`
}

func newRepeatJSON(first *entryv1.Repeat) *repeatJSON {
	if first == nil {
		return nil
	}
	return &repeatJSON{first.GetOrigin(), first.GetSeq(), time.Unix(0, first.GetRecordedAt()).UTC()}
}

func describeRepeat(first *entryv1.Repeat) string {
	j := newRepeatJSON(first)
	return fmt.Sprintf("entry %d of %s, at %s, before a restore", j.Seq, j.Origin, j.RecordedAt.Format(time.RFC3339))
}

// noteRepeat ends a table's row, and is empty for a record that no restore repeated.
func noteRepeat(first *entryv1.Repeat) string {
	if first == nil {
		return ""
	}
	return fmt.Sprintf("  [a restore repeated entry %d of %s]", first.GetSeq(), first.GetOrigin())
}
