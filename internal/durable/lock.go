package durable

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gofrs/flock"
)

// ErrLocked reports a folder that another process has open.
var ErrLocked = errors.New("another lacuna process is using it")

// Lock takes a folder for this process, or shares it with other readers. It
// writes nothing, and the lock ends with the process.
func Lock(dir string, readOnly bool) (io.Closer, error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	try := lock.TryLock
	if readOnly {
		try = lock.TryRLock
	}
	if ok, err := try(); err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%s: %w", dir, ErrLocked)
	}
	return lock, nil
}
