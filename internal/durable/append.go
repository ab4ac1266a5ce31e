package durable

import (
	"errors"
	"os"
	"path/filepath"
)

// Append adds data, durably, to a file that has this size, and makes the file if
// the size is 0. It never opens the file for anything else, so it works on
// storage that refuses changes. A failure may leave part of the data. The name
// is synced before the first write, so a file that is not empty has a durable one.
func (d Disk) Append(path string, size int64, data []byte) (err error) {
	f := &File{disk: d}
	open := func() (err error) {
		f.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		return err
	}
	if size == 0 {
		err = d.Do(Op{Action: Create, Path: path}, open)
	} else {
		err = open()
	}
	if f.file != nil {
		defer func() { err = errors.Join(err, f.Close()) }()
	}
	if err == nil && size == 0 {
		err = d.SyncDir(filepath.Dir(path))
	}
	if err != nil {
		return err
	}
	if err := d.Do(Op{Action: Write, Path: path, Offset: size, Data: data}, func() error {
		_, err := f.file.Write(data)
		return err
	}); err != nil {
		return err
	}
	return f.Sync()
}
