package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	exitFailure  = 1
	exitUsage    = 2
	exitFindings = 3
)

type (
	usageError    struct{ error }
	findingsError struct{ error }
)

// usagef returns an error that exits with status 2.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// findingsf returns an error that exits with status 3: verify or check found something.
func findingsf(format string, args ...any) error { return findingsError{fmt.Errorf(format, args...)} }

// exit reports a command's error, and returns the exit status.
func (a *app) exit(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	a.noticef("lacuna: %s", safeLines(a.explain(err)))
	if errors.As(err, new(usageError)) {
		a.noticef("See `%s --help`.", cmd.CommandPath())
		return exitUsage
	}
	if errors.As(err, new(findingsError)) {
		return exitFindings
	}
	return exitFailure
}

type grpcError interface {
	error
	GRPCStatus() *status.Status
}

// explain gives an error's text without gRPC's framing.
func (a *app) explain(err error) string {
	call, ok := errors.AsType[grpcError](err)
	if !ok {
		return err.Error()
	}
	s := call.GRPCStatus()
	text := strings.Replace(err.Error(), s.String(), s.Message(), 1)
	if s.Code() == codes.Unavailable && len(s.Details()) == 0 && a.client != nil {
		return fmt.Sprintf("no answer from the daemon at %s: %s", a.addr, text)
	}
	return text
}
