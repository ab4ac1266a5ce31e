package fault

import (
	"fmt"
	"sync/atomic"
)

// Last keeps the outcome of work that is repeated in the background, for a status to show. It is safe for concurrent use.
type Last struct {
	err atomic.Pointer[error]
}

// Keep notes an outcome, with what its failure means, and returns that.
func (l *Last) Keep(meaning string, err error) error {
	if err != nil {
		err = fmt.Errorf("%s: %w", meaning, err)
	}
	l.err.Store(&err)
	return err
}

// Err returns the last failure, or nil if the work has succeeded since.
func (l *Last) Err() error {
	if err := l.err.Load(); err != nil {
		return *err
	}
	return nil
}
