package snapshot

import (
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// These have moved.
type (
	Source         = restore.Source
	RestoreOptions = restore.Options
	Restored       = restore.Restored
	Omission       = restore.Omission
	Snapshot       = snapstore.Snapshot
	Store          = snapstore.Store
)

// These have moved.
var (
	IsStore    = restore.IsStore
	ErrDamaged = snapstore.ErrDamaged
)
