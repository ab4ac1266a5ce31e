// Package fault has the errors that a ledger's callers act on. Beside these, calls
// fail with a [*chain.FieldError] for bad input, and a [*chain.RuleError] for an
// entry that may not come next. No error holds erasable content.
package fault

import (
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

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

// Invalid returns the refusal of a field of a request.
func Invalid(field, problem string) error { return &chain.FieldError{Field: field, Problem: problem} }

// OfDisk makes the failure of a write that left nothing behind match ErrDiskFull or ErrUnavailable.
func OfDisk(err error) error {
	switch {
	case err == nil:
		return nil
	case durable.IsFull(err):
		return fmt.Errorf("%w; erasure goes on, and appends resume when there is room: %w", ErrDiskFull, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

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

// IsErased reports whether err is an [*ErasedError].
func IsErased(err error) bool {
	_, erased := errors.AsType[*ErasedError](err)
	return erased
}

// RestoredError reports a remembered seq that a restore has lost, or may have.
type RestoredError struct {
	// Origin is the ledger's origin now.
	Origin string
	// Resume is the first seq that may stand for another entry than the caller has seen.
	Resume chain.Seq
}

func (e *RestoredError) Error() string {
	return fmt.Sprintf("the ledger was restored, and the seqs from %[1]d on may stand for other entries than before: "+
		"drop what you have from seq %[1]d on, and resume there with the origin %[2]s", e.Resume, e.Origin)
}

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
	damaged, ok := errors.AsType[*DamagedEntryError](err)
	if !ok {
		return 0, false
	}
	return damaged.Seq, true
}
