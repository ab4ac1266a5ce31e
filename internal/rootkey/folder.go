package rootkey

import (
	"bytes"
	"context"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/sys/unix"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// Folder is a [Home] that keeps each version in a file named root-ID.VERSION.
// It leaves other files alone. It never makes the folder: a missing one is most likely a volume that is not mounted.
type Folder struct {
	Disk durable.Disk
	Path string
}

// Root implements [Home].
func (f Folder) Root(id ID) Root { return &folderRoot{folder: f, prefix: "root-" + id.String() + "."} }

func (f Folder) String() string { return f.Path }

// CheckWritable lets a daemon learn at its start, and not at its first rotation, that the folder is missing or read-only.
func (f Folder) CheckWritable() error {
	// The dot makes it fail for a file.
	err := unix.Access(f.Path+"/.", unix.R_OK|unix.W_OK|unix.X_OK)
	if err != nil {
		return fmt.Errorf("%w: %s must be a folder that exists and is writable: %w", ErrRefused, f.Path, err)
	}
	return nil
}

// A version's file has its 32 random bytes and their CRC-32 at the start of two blocks, since a whole ledger is lost with them.
const fileSize = durable.BlockSize + chacha20poly1305.KeySize + crc32.Size

func withCheck(key []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clone(key), crc32.ChecksumIEEE(key))
}

type folderRoot struct {
	folder Folder
	prefix string

	mu     sync.Mutex // held for each whole call
	synced Version    // the file of this version is known to have a durable name
}

func (r *folderRoot) String() string { return filepath.Join(r.folder.Path, r.prefix+"*") }

func (r *folderRoot) path(version Version) string {
	return filepath.Join(r.folder.Path, r.prefix+strconv.FormatUint(uint64(version), 10))
}

// call runs one method under the lock, and gives its error a kind and a place.
func (r *folderRoot) call(do func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := do()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrMissing), errors.Is(err, ErrRefused):
		return fmt.Errorf("%s: %w", r, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%s: %w: its folder and files must be readable and writable: %w", r, ErrRefused, err)
	}
	return fmt.Errorf("%s: %w: %w", r, ErrUnavailable, err)
}

func (r *folderRoot) Create(context.Context) error {
	return r.call(func() error {
		_, err := r.versions()
		if errors.Is(err, ErrMissing) {
			return r.write(1)
		}
		return err
	})
}

func (r *folderRoot) Versions(context.Context) (versions Versions, err error) {
	err = r.call(func() error {
		versions, err = r.versions()
		return err
	})
	return versions, err
}

func (r *folderRoot) Wrap(_ context.Context, key []byte) (wrapped Wrapped, err error) {
	err = r.call(func() error {
		versions, err := r.versions()
		if err != nil {
			return err
		}
		aead, err := r.read(versions.Newest)
		if err != nil {
			return err
		}
		// The call that made the file may have ended before it synced the name.
		if r.synced != versions.Newest {
			if err := r.folder.Disk.SyncDir(r.folder.Path); err != nil {
				return err
			}
			r.synced = versions.Newest
		}
		nonce := make([]byte, aead.NonceSize())
		rand.Read(nonce)
		wrapped = Wrapped{Version: versions.Newest, Sealed: aead.Seal(nonce, nonce, key, nil)}
		return nil
	})
	return wrapped, err
}

func (r *folderRoot) Unwrap(_ context.Context, wrapped Wrapped) (key []byte, err error) {
	err = r.call(func() error {
		aead, err := r.read(wrapped.Version)
		if err != nil {
			return err
		}
		if len(wrapped.Sealed) < aead.NonceSize() {
			return fmt.Errorf("%w: the wrapped key is cut short", ErrRefused)
		}
		key, err = aead.Open(nil, wrapped.Sealed[:aead.NonceSize()], wrapped.Sealed[aead.NonceSize():], nil)
		if err != nil {
			return fmt.Errorf("%w: version %d did not wrap this key, or one of the two is damaged", ErrRefused, wrapped.Version)
		}
		return nil
	})
	return key, err
}

func (r *folderRoot) Begin(_ context.Context, after Version) error {
	return r.call(func() error {
		versions, err := r.versions()
		if err != nil || versions.Newest > after {
			return err
		}
		if err := versions.CheckKept(after); err != nil {
			return err
		}
		// A copy of the keys folder may be in use too. Without the lock, one daemon could replace the file that the other had just used.
		lock, err := durable.Lock(r.path(after), false)
		if err != nil {
			return err
		}
		defer lock.Close()
		versions, err = r.versions()
		if err != nil || versions.Newest > after {
			return err
		}
		return r.write(after + 1)
	})
}

func (r *folderRoot) DestroyBefore(_ context.Context, keep Version) error {
	return r.call(func() error {
		if _, err := r.read(keep); err != nil {
			return err
		}
		all, err := r.list()
		if err != nil {
			return err
		}
		return r.destroy(slices.DeleteFunc(all, func(version Version) bool { return version >= keep }))
	})
}

func (r *folderRoot) Destroy(context.Context) error {
	return r.call(func() error {
		all, err := r.list()
		if err != nil {
			return err
		}
		r.synced = 0
		return r.destroy(all)
	})
}

// list returns the versions that have a file, oldest first.
func (r *folderRoot) list() ([]Version, error) {
	entries, err := os.ReadDir(r.folder.Path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%w: there is no folder %s: mount it, or make it if the ledger is new", ErrRefused, r.folder.Path)
	}
	if err != nil {
		return nil, err
	}
	var all []Version
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), r.prefix)
		number, err := strconv.ParseUint(suffix, 10, 64)
		if ours && err == nil {
			all = append(all, Version(number))
		}
	}
	slices.Sort(all)
	return all, nil
}

func (r *folderRoot) versions() (Versions, error) {
	all, err := r.list()
	if err != nil {
		return Versions{}, err
	}
	if len(all) == 0 {
		return Versions{}, ErrMissing
	}
	return Versions{Oldest: all[0], Newest: all[len(all)-1]}, nil
}

func (r *folderRoot) read(version Version) (cipher.AEAD, error) {
	versions, err := r.versions()
	if err != nil {
		return nil, err
	}
	if err := versions.CheckKept(version); err != nil {
		return nil, err
	}
	file, err := os.ReadFile(r.path(version))
	defer clear(file)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && bytes.Equal(file, make([]byte, fileSize)):
		return nil, fmt.Errorf("%w: version %d was destroyed", ErrMissing, version)
	case err != nil:
		return nil, err
	}
	for block := range slices.Chunk(file, durable.BlockSize) {
		key := block[:min(len(block), chacha20poly1305.KeySize)]
		if bytes.HasPrefix(block, withCheck(key)) {
			return chacha20poly1305.NewX(key)
		}
	}
	return nil, fmt.Errorf("%w: the file of version %d is damaged", ErrRefused, version)
}

// write makes a version. A temporary file that it leaves behind holds a key that never wrapped anything.
func (r *folderRoot) write(version Version) error {
	key := make([]byte, chacha20poly1305.KeySize)
	rand.Read(key)
	file := make([]byte, fileSize)
	copy(file, withCheck(key))
	copy(file[durable.BlockSize:], withCheck(key))
	if err := r.folder.Disk.WriteFile(r.path(version), file); err != nil {
		return err
	}
	r.synced = version
	return nil
}

// destroy overwrites each file before it removes it, since a removed file's bytes stay in the drive's free blocks.
// It syncs the folder even if there is no file left, since an earlier call may have ended just before that.
func (r *folderRoot) destroy(versions []Version) error {
	for _, version := range versions {
		if err := r.overwrite(r.path(version)); err != nil {
			return err
		}
		if err := r.folder.Disk.Remove(r.path(version)); err != nil {
			return err
		}
	}
	return r.folder.Disk.SyncDir(r.folder.Path)
}

func (r *folderRoot) overwrite(path string) error {
	file, err := r.folder.Disk.Open(path, false)
	if err != nil {
		return err
	}
	err = file.Zero(0, fileSize)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
