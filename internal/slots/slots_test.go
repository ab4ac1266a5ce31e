package slots

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// Whoever clears slots goes by what Run gives, so that must be all that the file holds.
func TestRunGivesWhatAFailedWriteLeft(t *testing.T) {
	const width = 4
	for _, landed := range []int{0, width, 3 * width} {
		disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
			if op.Action != durable.Write {
				return do()
			}
			return errors.Join(os.WriteFile(op.Path, op.Data[:landed], 0o600), syscall.ENOSPC)
		}}
		array, err := Open(disk, t.TempDir(), "slots", width, false)
		if err != nil {
			t.Fatal(err)
		}
		written := bytes.Repeat([]byte{7}, 3*width)
		if err := array.Put(0, written); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("the write ended with %v", err)
		}
		if got := array.Run(0, 3); !bytes.Equal(got, written[:landed]) {
			t.Errorf("%d bytes landed, and the array has %v", landed, got)
		}
		if err := array.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
