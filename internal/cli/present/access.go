package present

import (
	"cmp"

	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var gapCauses = map[string]string{
	lacunav1.GapBeforeLog:   "no record was kept yet",
	lacunav1.GapExpired:     "the record is no longer kept",
	lacunav1.GapCrash:       "the system stopped without warning, and may not have written its last reads down",
	lacunav1.GapUnwritten:   "the record could not be written",
	lacunav1.GapRestore:     "the system was restored from a backup that lacks this period",
	lacunav1.GapLostFacts:   "records that were read then are lost in a restore, and nothing says whom they were about",
	lacunav1.GapMissing:     "the record is missing",
	lacunav1.GapDamaged:     "the record is damaged",
	lacunav1.GapUnreachable: "the machine that has the record does not answer",
	lacunav1.GapRemoved:     "the machine that had the record was taken out of service",
}

// GapCause says in plain words why the access log cannot speak for a period. It follows "since".
func GapCause(gap *lacunav1.AccessGap) string {
	cause := cmp.Or(gapCauses[gap.GetCause()], "it has no record of it")
	if gap.GetMember() == "" {
		return cause
	}
	return cause + " (member " + terminal.Safe(gap.GetMember()) + ")"
}
