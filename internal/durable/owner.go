package durable

import (
	"io/fs"
	"os"
	"syscall"
)

// ForOwnerOf returns the real disk. If root works on a folder of another user's, whatever
// it makes there or beside it is given to that user, whose daemon could not open it otherwise.
func ForOwnerOf(folder string) Disk {
	info, err := os.Stat(folder)
	if err != nil || os.Geteuid() != 0 { // whoever opens the folder reports what is wrong with it
		return Disk{}
	}
	owner := statOf(info)
	if owner.Uid == 0 {
		return Disk{}
	}
	return Disk{Intercept: func(op Op, do func() error) error {
		if err := do(); err != nil || op.Action != Create && op.Action != Mkdir {
			return err
		}
		return os.Lchown(op.Path, int(owner.Uid), int(owner.Gid))
	}}
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }
