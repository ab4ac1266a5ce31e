package cmdline

import "fmt"

// The exit statuses, besides 0.
const (
	ExitFailure  = 1
	ExitUsage    = 2
	ExitFindings = 3
)

// A UsageError exits with status 2.
type UsageError struct{ error }

// A FindingsError exits with status 3.
type FindingsError struct{ error }

// Usagef returns an error that exits with status 2.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Findingsf returns an error that exits with status 3: verify or check found something.
func Findingsf(format string, args ...any) error { return FindingsError{fmt.Errorf(format, args...)} }
