package chain

import "fmt"

// Damage is a kind of finding.
type Damage string

// What a verifier can find. Four need a [Trust] or a key, and the last six the ledger's files.
const (
	DamageMalformed   Damage = "malformed-entry"
	DamageUnsupported Damage = "unsupported-version"
	DamageAltered     Damage = "altered-entry"
	DamageSequence    Damage = "missing-or-misplaced-entry"
	DamageTime        Damage = "time-order"
	DamageRule        Damage = "broken-rule"
	DamageCheckpoint  Damage = "bad-checkpoint"
	DamageRollback    Damage = "rollback"
	DamageFork        Damage = "fork"
	DamageKey         Damage = "changed-key"
	DamageRestored    Damage = "restored"
	DamageIndex       Damage = "damaged-index"
	DamageBlob        Damage = "damaged-blob"
	DamageMissingBlob Damage = "missing-blob"
	DamageSecret      Damage = "surviving-secret"
	DamageStore       Damage = "damaged-store"
	DamageAccessLog   Damage = "damaged-access-log"
)

// Finding is one thing wrong with a ledger. It never holds erasable content.
type Finding struct {
	Seq    Seq    `json:"seq"`
	Damage Damage `json:"damage"`
	Detail string `json:"detail"`
}

func (f Finding) String() string { return fmt.Sprintf("seq %d: %s: %s", f.Seq, f.Damage, f.Detail) }
