package durable

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// File is an open file whose changes go through its Disk.
type File struct {
	disk Disk
	file *os.File
}

// Create opens an empty file. Its name is durable only after SyncDir.
func (d Disk) Create(path string) (*File, error) {
	f := &File{disk: d}
	err := d.Do(Op{Action: Create, Path: path}, func() (err error) {
		f.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
		return err
	})
	if err != nil && f.file != nil {
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Open opens a file that exists.
func (d Disk) Open(path string, readOnly bool) (*File, error) {
	flag := os.O_RDWR
	if readOnly {
		flag = os.O_RDONLY
	}
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, err
	}
	return &File{d, file}, nil
}

// Name returns the path that the file was opened with.
func (f *File) Name() string { return f.file.Name() }

// Close does not sync.
func (f *File) Close() error { return f.file.Close() }

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// WriteAt implements [io.WriterAt].
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	err := f.disk.Do(Op{Action: Write, Path: f.Name(), Offset: offset, Data: p}, func() error {
		_, err := f.file.WriteAt(p, offset)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

var zeros [64 << 10]byte

// Zero overwrites a range with zeros, or extends the file with them.
func (f *File) Zero(offset, length int64) error {
	for end := offset + length; offset < end; offset += int64(len(zeros)) {
		if _, err := f.WriteAt(zeros[:min(end-offset, int64(len(zeros)))], offset); err != nil {
			return err
		}
	}
	return nil
}

// Truncate sets the file's size.
func (f *File) Truncate(size int64) error {
	return f.disk.Do(Op{Action: Truncate, Path: f.Name(), Offset: size}, func() error { return f.file.Truncate(size) })
}

// Sync makes what was written durable. After a failure the kernel may have
// dropped the writes, so they must be made again before the next Sync.
func (f *File) Sync() error {
	return f.disk.Do(Op{Action: Sync, Path: f.Name()}, func() error { return syncData(f.file) })
}

// Size returns the file's length.
func (f *File) Size() (int64, error) {
	info, err := f.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Mapping is a read-only view of a file, which sees later writes to it.
// Touching it past the file's end, or after Close, ends the process.
type Mapping []byte

// Map maps the first length bytes, which need not exist yet. It outlives Close.
func (f *File) Map(length int) (Mapping, error) {
	m, err := unix.Mmap(int(f.file.Fd()), 0, length, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return m, nil
}

// Close removes the mapping.
func (m Mapping) Close() error { return unix.Munmap(m) }
