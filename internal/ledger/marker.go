package ledger

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// markerName is a file that holds its own inode number. A copy of it gets another
// inode, while a rename keeps it. Device, host and path change in ordinary life,
// so none of them is compared.
const markerName = "marker"

// Marker says whether a ledger's folder is the one that its stores belong to.
type Marker struct {
	// Inode is the number that the file had when it was written.
	Inode uint64 `json:"inode"`
	// Copy is set once an operator has said that the folder is a copy.
	Copy bool `json:"copy"`
	// InDoubt is set if the folder has been copied or moved since, or may have been.
	InDoubt bool `json:"-"`
}

// ReadMarker returns the marker in a ledger's folder. The error is fs.ErrNotExist if there is none.
func ReadMarker(dir string) (Marker, error) {
	path := filepath.Join(dir, markerName)
	encoded, err := os.ReadFile(path)
	if err != nil {
		return Marker{}, err
	}
	var m Marker
	if err := json.Unmarshal(encoded, &m); err != nil {
		return Marker{}, fmt.Errorf("%s is %w: %w", path, fault.ErrDamaged, err)
	}
	inode, err := inodeOf(path)
	m.InDoubt = inode != m.Inode
	return m, err
}

// WriteMarker ends any doubt about a ledger's folder, durably.
func WriteMarker(disk durable.Disk, dir string, isCopy bool) error {
	return disk.Replace(filepath.Join(dir, markerName), func(f *durable.File) error {
		inode, err := inodeOf(f.Name())
		if err != nil {
			return err
		}
		return json.NewEncoder(io.NewOffsetWriter(f, 0)).Encode(Marker{Inode: inode, Copy: isCopy})
	})
}

func inodeOf(path string) (uint64, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return 0, fmt.Errorf("stat %s: %w", path, err)
	}
	return stat.Ino, nil
}
