package lacunav1

import (
	"fmt"
	"regexp"
)

// PurposeKey is the metadata, and the HTTP header, in which a caller states its purpose.
const PurposeKey = "lacuna-purpose"

var purposeForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// CheckPurpose says why a text can be on no tenant's list of purposes.
func CheckPurpose(purpose string) error {
	if !purposeForm.MatchString(purpose) {
		return fmt.Errorf(`the purpose %.64q must be 1 to 63 letters, digits, ".", "-" and "_", starting with a letter or a digit`, purpose)
	}
	return nil
}

// The causes of an [AccessGap].
const (
	GapBeforeLog = "before-log"
	GapExpired   = "expired"
	GapCrash     = "crash"
	GapUnwritten = "unwritten"
	GapRestore   = "restore"
	GapLostFacts = "lost-facts"
	GapMissing   = "missing"
	GapDamaged   = "damaged"
	// These two are said of a member of a cluster.
	GapUnreachable = "unreachable"
	GapRemoved     = "removed"
)

// The refusals of an [Access].
const (
	// RefusalUnauthenticated is for a credential that is missing, unknown, expired or revoked.
	RefusalUnauthenticated = "unauthenticated"
	// RefusalDenied is for one that lacks the role, or is another tenant's.
	RefusalDenied = "denied"
	// RefusalPurpose is for a purpose that is not on the tenant's list.
	RefusalPurpose = "purpose"
	// RefusalUnlogged is for a read that had to be durable in the log, which could not be written.
	RefusalUnlogged = "unlogged"
)
