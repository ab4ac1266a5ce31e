package snapstore

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

func shardOf(letter byte) []byte { return bytes.Repeat([]byte{letter}, 3*durable.BlockSize) }

// A write fails at each of its changes, and so does the write after it. Then the power is cut.
func TestAFailedRewriteLeavesAWholeShard(t *testing.T) {
	for _, fault := range []faultdisk.Fault{{Err: syscall.EIO}, {Err: syscall.EIO, Landed: true}} {
		for first, more := 0, true; more; first++ {
			for second, reached := 0, true; reached; second++ {
				disk, keys := folderWithShard(t)
				more = writeWithFault(t, disk, keys, 'b', first, fault)
				reached = writeWithFault(t, disk, keys, 'c', second, fault)
				if _, err := disk.Lose(faultdisk.Loss{}); err != nil {
					t.Fatal(err)
				}
				got, err := readShard(t.Context(), keys, 0, true)
				if err != nil || len(got) == 0 || got[0] == 0 || !bytes.Equal(got, shardOf(got[0])) || !reached && got[0] != 'c' {
					t.Fatalf("%+v at changes %d and %d left %.8q, %v", fault, first, second, got, err)
				}
			}
		}
	}
}

func TestARewriteLeavesNothingOfEarlierShardsOnTheDrive(t *testing.T) {
	for seed := range uint64(4) {
		for at, reached := 0, true; reached; at++ {
			disk, keys := folderWithShard(t)
			reached = writeWithFault(t, disk, keys, 'b', at, faultdisk.Fault{Stop: true})
			if err := disk.PowerCut(rand.New(rand.NewPCG(seed, uint64(at)))); err != nil {
				t.Fatal(err)
			}
			writeWithFault(t, disk, keys, 'c', -1, faultdisk.Fault{})

			for _, freed := range disk.Freed() {
				if bytes.ContainsAny(freed, "ab") {
					t.Errorf("after a power cut at change %d, free blocks hold an earlier shard", at)
				}
			}
			files, err := os.ReadDir(keys.Path(SecretsFolder))
			if err != nil || len(files) != 1 {
				t.Errorf("after a power cut at change %d, there are the files %v, %v", at, files, err)
			}
		}
	}
}

func TestAReaderSeesAWholeShardWhileItIsRewritten(t *testing.T) {
	keys := bucket.Folder{Dir: t.TempDir()}
	if err := WriteSealedShard(t.Context(), keys, 0, shardOf('a')); err != nil {
		t.Fatal(err)
	}
	read := func(when string) {
		got, err := readShard(t.Context(), keys, 0, true)
		if err != nil || len(got) == 0 || got[0] == 0 || !bytes.Equal(got, shardOf(got[0])) {
			t.Errorf("%s: got %.8q, %v", when, got, err)
		}
	}
	var readers sync.WaitGroup
	writer := keys
	writer.Disk.Intercept = func(op durable.Op, do func() error) error {
		readers.Go(func() { read(fmt.Sprint("during a ", op.Action)) })
		defer read(fmt.Sprint("after a ", op.Action))
		return do()
	}
	if err := WriteSealedShard(t.Context(), writer, 0, shardOf('b')); err != nil {
		t.Error(err)
	}
	readers.Wait()
}

func folderWithShard(t *testing.T) (*faultdisk.Disk, bucket.Folder) {
	dir := t.TempDir()
	disk := faultdisk.New(dir)
	keys := bucket.Folder{Disk: disk.Disk(), Dir: dir}
	writeWithFault(t, disk, keys, 'a', -1, faultdisk.Fault{})
	return disk, keys
}

// writeWithFault reports whether the write came as far as the change that fails.
func writeWithFault(t *testing.T, disk *faultdisk.Disk, keys bucket.Folder, letter byte, at int, fault faultdisk.Fault) (reached bool) {
	t.Helper()
	changes := 0
	disk.Decide(func(op durable.Op) faultdisk.Fault {
		if op.Action == durable.Create {
			earlier, _ := os.ReadFile(op.Path) // most often there is none
			if bytes.ContainsAny(earlier, "ab") {
				t.Errorf("%s is cut to nothing before it was overwritten", op.Path)
			}
		}
		changes++
		if changes-1 != at {
			return faultdisk.Fault{}
		}
		reached = true
		return fault
	})
	defer disk.Decide(nil)
	err := WriteSealedShard(t.Context(), keys, 0, shardOf(letter))
	if err != nil && !reached {
		t.Fatal(err)
	}
	return reached
}
