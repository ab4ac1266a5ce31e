package chain

import "fmt"

// Damage is a kind of finding.
type Damage string

// What a verifier can find. The last five need the ledger's files.
const (
	DamageMalformed   Damage = "malformed-entry"
	DamageUnsupported Damage = "unsupported-version"
	DamageAltered     Damage = "altered-entry"
	DamageSequence    Damage = "missing-or-misplaced-entry"
	DamageTime        Damage = "time-order"
	DamageRule        Damage = "broken-rule"
	DamageCheckpoint  Damage = "bad-checkpoint"
	DamageIndex       Damage = "damaged-index"
	DamageBlob        Damage = "damaged-blob"
	DamageMissingBlob Damage = "missing-blob"
	DamageSecret      Damage = "surviving-secret"
	DamageStore       Damage = "damaged-store"
)

// Finding is one thing wrong with a ledger. It never holds erasable content.
type Finding struct {
	Seq    Seq
	Damage Damage
	Detail string
}

func (f Finding) String() string { return fmt.Sprintf("seq %d: %s: %s", f.Seq, f.Damage, f.Detail) }
