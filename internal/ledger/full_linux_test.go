//go:build outside

package ledger_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

// smallDisk returns a real file system of 48 MiB. The test runs again in a
// process with mounts of its own, so it needs no privilege and leaves no mount.
func smallDisk(t *testing.T) (dir string, inside bool) {
	const variable = "LACUNA_SMALL_DISK"
	if dir = os.Getenv(variable); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=48m"); err != nil {
			t.Fatal(err)
		}
		return dir, true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return "", false
}

// occupy takes every byte that is free, as another program might.
func occupy(t *testing.T, path string) {
	f := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	defer f.Close()
	var err error
	for block := make([]byte, 4096); err == nil; {
		_, err = f.Write(block)
	}
	if !durable.IsFull(err) {
		t.Fatal(err)
	}
}

func TestAFullDiskRefusesFactsAndStillReadsAndErases(t *testing.T) {
	dir, inside := smallDisk(t)
	if !inside {
		return
	}
	other := filepath.Join(dir, "other")
	if err := os.WriteFile(other, make([]byte, 24<<20), 0o600); err != nil {
		t.Fatal(err)
	}
	open := func() *ledger.Ledger {
		reserve := durable.NewReserve(durable.Disk{}, filepath.Join(dir, "reserve"))
		return must(ledger.Open(ledger.Options{Dir: filepath.Join(dir, "data"), KeysDir: filepath.Join(dir, "keys"), Reserve: reserve}))
	}
	content := string(noise(20_000))
	fill := func(l *ledger.Ledger) {
		for {
			size := l.Size()
			if _, err := l.Append(ctx, tester, facts(fact("s", content, "name"))); err != nil {
				if !errors.Is(err, fault.ErrDiskFull) || l.Size() != size || l.Status().Unwritable == nil {
					t.Fatalf("the append that met the full disk gave %v, with status %+v", err, l.Status())
				}
				return
			}
		}
	}
	works := func(l *ledger.Ledger, seq chain.Seq) {
		if string(payload(l, seq).GetData()) != content {
			t.Fatalf("fact %d does not read", seq)
		}
		if erase(t, l, seq); payload(l, seq).GetErased() == nil {
			t.Fatalf("fact %d is not erased", seq)
		}
		ledgertest.Verify(t, l)
	}

	l := open()
	fill(l)
	last := l.Size() - 1
	works(l, last)
	_ = l.Close() // it may have no room to apply its journal

	l = open()
	works(l, 1)
	_ = l.Close()
	if err := os.Remove(other); err != nil {
		t.Fatal(err)
	}

	// Now the disk fills behind the ledger's back, while it is stopped.
	l = open()
	ledgertest.Append(t, l, fact("s", content))
	ledgertest.Close(t, l)
	occupy(t, other)
	l = open()
	works(l, 2)
	fill(l)
	if err := os.Remove(other); err != nil {
		t.Fatal(err)
	}
	flush(t, l)
	ledgertest.Append(t, l, fact("s", "appends resume"))
	ledgertest.Close(t, l)
}
