package ledger

import (
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Beside these, calls fail with a *chain.FieldError for bad input and a
// *chain.RuleError for an entry that may not come next. No error holds erasable content.
var (
	// ErrNotFound reports a seq or a claim that the ledger does not have.
	ErrNotFound = errors.New("not found")
	// ErrConflict reports an id that belongs to a different fact.
	ErrConflict = errors.New("the id is taken by a different fact")
	// ErrStale reports a decision that later entries have overtaken.
	ErrStale = errors.New("the ledger has changed")
	// ErrDamaged reports stored bytes that are not what was written.
	ErrDamaged = errors.New("damaged")
	// ErrDiskFull reports a write that was refused, and left nothing.
	ErrDiskFull = errors.New("the disk is full")
	// ErrUnavailable reports a disk that is failing. The write may yet land.
	ErrUnavailable = errors.New("the ledger cannot write")
)

// FactError says which fact of a batch was refused.
type FactError struct {
	Index int
	Err   error
}

func (e *FactError) Error() string { return fmt.Sprintf("facts[%d]: %v", e.Index, e.Err) }
func (e *FactError) Unwrap() error { return e.Err }

// RevisionError reports a stream that is not where a fact expected it.
type RevisionError struct {
	Stream           string
	Expected, Actual uint64
}

func (e *RevisionError) Error() string {
	return fmt.Sprintf("expected_revision: stream %q is at revision %d, not %d", e.Stream, e.Actual, e.Expected)
}

// ErasedError reports content that an erasure removed.
type ErasedError struct {
	Erasure chain.Seq
}

func (e *ErasedError) Error() string { return fmt.Sprintf("removed by erasure %d", e.Erasure) }

func invalid(field, problem string) error { return &chain.FieldError{Field: field, Problem: problem} }

// DamagedEntryError reports a stored entry that fails its check. It matches ErrDamaged.
type DamagedEntryError struct {
	Seq   chain.Seq
	Cause error
}

func (e *DamagedEntryError) Error() string {
	return fmt.Sprintf("entry %d is damaged (%v); `lacuna verify` shows the extent", e.Seq, e.Cause)
}

func (e *DamagedEntryError) Unwrap() error { return ErrDamaged }

// DamagedSeq returns the entry that err reports as damaged, if it does.
func DamagedSeq(err error) (chain.Seq, bool) {
	if err == nil {
		return 0, false
	}
	damaged, ok := errors.AsType[*DamagedEntryError](err)
	if !ok {
		return 0, false
	}
	return damaged.Seq, true
}
