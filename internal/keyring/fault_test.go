package keyring_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
)

// A change goes from one home of the root to another, or stays. "plain" is a keyring of format 1.
type change struct{ from, to string }

// An ending is what follows a fault: whether the process goes on, and what then stops it.
type ending struct {
	name                  string
	landed, stop, restart bool
}

var endings = []ending{
	{name: "lost"},
	{name: "landed", landed: true},
	{name: "lost, with a restart", restart: true},
	{name: "killed before it", stop: true, restart: true},
	{name: "killed after it", landed: true, stop: true, restart: true},
	{name: "the power fails", landed: true, stop: true},
}

// Each write, sync and call to the key service fails in turn. Erasures and leases follow, and then the power is cut.
func TestNoFaultInARotationCostsASecretOrBringsOneBack(t *testing.T) {
	for _, c := range []change{
		{"inside", "inside"}, {"service", "service"}, {"folder", "folder"},
		{"inside", "service"}, {"folder", "service"}, {"folder", "inside"}, {"plain", "inside"}, {"plain", "service"},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			t.Parallel()
			for failing, reached := 0, true; reached && !t.Failed(); failing++ {
				for i, e := range endings {
					synctest.Test(t, func(t *testing.T) {
						var err error
						reached, err = c.try(t, failing, e, rand.New(rand.NewPCG(uint64(failing), uint64(i))))
						if err != nil {
							t.Errorf("step %d, %s: %v", failing, e.name, err)
						}
					})
				}
			}
		})
	}
}

func (c change) try(t *testing.T, failing int, e ending, random *rand.Rand) (reached bool, _ error) {
	root := t.TempDir()
	disk := faultdisk.New(root)
	service := new(rootkeytest.Fake)
	folder := rootkey.Folder{Disk: disk.Disk(), Path: filepath.Join(root, "roots")}
	check(disk.Disk().MkdirAll(folder.Path))
	homes := map[string]rootkey.Home{"service": service, "folder": folder}
	r := newRigIn(t, root, disk.Disk(), homes[c.from])
	if c.from == "plain" {
		r.becomeFormat1(300)
	} else {
		check(errors.Join(r.take(300), r.erase(1)))
		r.rotate() // so that pages go both ways
	}
	r.o.Roots.Home = homes[c.to]
	r.reopen()
	copies := []string{r.copy()}
	check(r.erase(2, 200))
	act := func() (err error) {
		if c.from == c.to || r.Status().Configured {
			_, err = r.Rotate(t.Context())
		} else {
			_, err = r.Move(t.Context())
		}
		return err
	}

	steps := 0
	failed := "nothing"
	fails := func(what string) bool {
		steps++
		if steps-1 == failing {
			failed = what
		}
		return steps-1 == failing
	}
	disk.Decide(func(op durable.Op) faultdisk.Fault {
		if !fails(fmt.Sprint(op.Action, " ", filepath.Base(op.Path))) {
			return faultdisk.Fault{}
		}
		return faultdisk.Fault{Err: syscall.EIO, Landed: e.landed, Stop: e.stop}
	})
	service.Decide(func(call rootkeytest.Call) rootkeytest.Fault {
		if disk.Stopped() {
			return rootkeytest.Lost
		}
		if !fails(call.Method) {
			return rootkeytest.Fault{}
		}
		if e.stop {
			disk.Stop()
		}
		return rootkeytest.Fault{Err: rootkeytest.Lost.Err, Landed: e.landed}
	})
	_ = act()
	synctest.Wait()
	disk.Decide(nil)
	service.Decide(nil)

	if err := r.liveOn(disk, e, random, &copies); err != nil {
		return true, fmt.Errorf("after the %s: %w", failed, err)
	}
	err := errors.Join(act(), r.verify(), r.checkTidy())
	if c.from == c.to && c.to != "inside" && r.recoverable(copies...) != nil {
		err = errors.Join(err, fmt.Errorf("the copies give %v", r.recoverable(copies...)))
	}
	if err != nil {
		return true, fmt.Errorf("the next attempt after the %s: %w", failed, err)
	}
	return steps > failing, nil
}

// liveOn uses a keyring without mending it, as a daemon does whose disk is full, and ends with a power cut.
func (r *rig) liveOn(disk *faultdisk.Disk, e ending, random *rand.Rand, copies *[]string) (err error) {
	if e.restart {
		r.close()
		disk.Restart()
		r.Keyring, err = keyring.Open(r.o)
		if err != nil {
			return err
		}
	}
	*copies = append(*copies, r.copy())
	if !disk.Stopped() {
		if err := errors.Join(r.verify(), r.erase(3, 201), r.take([]int{0, 100, 100, 2000}[random.IntN(4)])); err != nil {
			return err
		}
	}
	r.close()
	check(disk.PowerCut(random))
	r.Keyring, err = keyring.Open(r.o)
	if err != nil {
		return err
	}
	if got := r.recoverable(); got != nil {
		return fmt.Errorf("the folder itself gives %v", got)
	}
	return errors.Join(r.verify(), r.Mend(r.t.Context()), r.verify())
}
