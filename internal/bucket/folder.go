package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// Folder is a bucket whose objects are files.
type Folder struct {
	Disk durable.Disk
	Dir  string
}

// Path returns the file of an object.
func (f Folder) Path(name string) string { return filepath.Join(f.Dir, filepath.FromSlash(name)) }

// Sub implements [Bucket].
func (f Folder) Sub(folder string) Bucket { return Folder{f.Disk, f.Path(folder)} }

// Put implements [Bucket].
func (f Folder) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	path := f.Path(name)
	if err := errors.Join(ctx.Err(), f.Disk.MkdirAll(filepath.Dir(path))); err != nil {
		return err
	}
	// An earlier leader of a cluster may still have that file open, and must not write into this one's.
	if _, err := os.Stat(path + durable.TempSuffix); err == nil {
		if err := f.Disk.Remove(path + durable.TempSuffix); err != nil {
			return err
		}
	}
	return f.Disk.Replace(path, func(file *durable.File) error {
		n, err := io.Copy(io.NewOffsetWriter(file, 0), content)
		if err == nil && n != size {
			err = fmt.Errorf("write %s: got %d bytes of %d", path, n, size)
		}
		return err
	})
}

// SyncNames makes the names in a folder durable. A process that ended in a Put may have
// left one visible and not synced. The folder's own name was synced before that.
func (f Folder) SyncNames(folder string) error {
	if _, err := os.Stat(f.Path(folder)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return f.Disk.SyncDir(f.Path(folder))
}

// Open implements [Bucket].
func (f Folder) Open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	file, err := os.Open(f.Path(name))
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// CheckMounted fails if the folder itself is not there. It is for a caller that
// has written to it before, and the error does not match fs.ErrNotExist.
func (f Folder) CheckMounted() error {
	_, err := os.Stat(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the folder %s is not there; is it mounted?", f.Dir)
	}
	return err
}

// ReadAt implements [Bucket]. An object counts as missing only in a folder that is there.
func (f Folder) ReadAt(_ context.Context, name string, p []byte, offset int64) error {
	file, err := os.Open(f.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(f.CheckMounted(), err)
	}
	if err != nil {
		return err
	}
	_, err = file.ReadAt(p, offset)
	return errors.Join(err, file.Close())
}

// List implements [Bucket].
func (f Folder) List(_ context.Context, folder string) (names []string, _ error) {
	entries, err := os.ReadDir(f.Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if !entry.IsDir() && !strings.HasSuffix(entry.Name(), durable.TempSuffix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Objects implements [Bucket].
func (f Folder) Objects(ctx context.Context, folder string) (objects []Object, _ error) {
	names, err := f.List(ctx, folder)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		info, err := os.Stat(f.Path(folder + "/" + name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed since it was listed
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, Object{name, info.Size(), strconv.FormatInt(info.ModTime().UnixNano(), 10)})
	}
	return objects, nil
}

// Remove implements [Bucket].
func (f Folder) Remove(_ context.Context, name string) error {
	path := f.Path(name)
	if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := f.Disk.Remove(path); err != nil {
		return err
	}
	return f.Disk.SyncDir(filepath.Dir(path))
}
