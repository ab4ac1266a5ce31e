package consumers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/lacuna-ledger/lacuna/chain"
)

// FileName is the name of the file of positions in a tenant's folder.
const FileName = "positions"

// positions is the file: one line of JSON, and one with its checksum. It can always be done without,
// since each consumer then goes on from its last confirmation, or from the start.
type positions struct {
	// Size and Origin name the chain that the positions are in.
	Size      chain.Seq              `json:"size"`
	Origin    string                 `json:"origin"`
	Consumers map[chain.Seq]progress `json:"consumers"`
	// LastReader is kept in a cluster, whose next leader may have a clock that is behind.
	LastReader uint64 `json:"last_reader,omitempty"`
}

// A SharedFile is the file of positions as all members of a cluster have it.
type SharedFile interface {
	// Read fails with [fs.ErrNotExist] before the first Write.
	Read() ([]byte, error)
	Write([]byte) error
}

func (o Options) read() ([]byte, error) {
	if o.Shared != nil {
		return o.Shared.Read()
	}
	return os.ReadFile(o.Path)
}

func (o Options) write(file []byte) error {
	if o.Shared != nil {
		return o.Shared.Write(file)
	}
	return o.Disk.WriteFile(o.Path, file)
}

func checksumOf(line []byte) []byte { return fmt.Appendf(nil, "%08x\n", crc32.ChecksumIEEE(line)) }

func fileOf(line []byte) []byte { return fmt.Appendf(nil, "%s\n%s", line, checksumOf(line)) }

// PositionsIn returns what [Book.Positions] would of a file, unless that fails its checksum.
func PositionsIn(file []byte) (_ []byte, ok bool) {
	line, checksum, _ := bytes.Cut(file, []byte("\n"))
	if !bytes.Equal(checksum, checksumOf(line)) {
		return nil, false
	}
	return line, true
}

// load returns no positions unless they are sound, and this chain's.
func (b *Book) load() positions {
	saved, err := b.readFile()
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			b.options.Log.Warn("the consumers' positions are lost, so each goes on from its last confirmation", "error", err)
		}
		return positions{}
	}
	return saved
}

func (b *Book) readFile() (saved positions, _ error) {
	file, err := b.options.read()
	if err != nil {
		return saved, err
	}
	line, ok := PositionsIn(file)
	if !ok {
		return saved, fmt.Errorf("%s fails its checksum", b.options.Path)
	}
	if err := json.Unmarshal(line, &saved); err != nil {
		return saved, fmt.Errorf("%s: %w", b.options.Path, err)
	}
	if saved.Origin != b.state.Origin() || saved.Size > b.state.Size() {
		return saved, fmt.Errorf("%s is of another chain, or of a longer one", b.options.Path)
	}
	return saved, nil
}

// Save writes the positions, if any has moved.
func (b *Book) Save(ctx context.Context) error {
	b.saving.Lock()
	defer b.saving.Unlock()
	line, err := b.changedPositions(ctx)
	if line == nil {
		return err
	}
	err = b.options.write(fileOf(line))
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dirty = true
	}
	return err
}

// shareLastReader comes before a reader is told its number, so that no later leader gives a smaller one.
func (b *Book) shareLastReader(ctx context.Context) error {
	if b.options.Shared == nil {
		return nil
	}
	b.mu.Lock()
	b.dirty = true
	b.mu.Unlock()
	return b.Save(ctx)
}

// changedPositions returns nil if none has moved since its last call.
func (b *Book) changedPositions(ctx context.Context) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.dirty {
		return nil, nil
	}
	line, err := b.encode(ctx)
	b.dirty = err != nil
	return line, err
}

// encode needs b.mu to be held.
func (b *Book) encode(ctx context.Context) ([]byte, error) {
	if err := b.catchUp(ctx); err != nil {
		return nil, err
	}
	now := positions{Size: b.size, Origin: b.state.Origin(), Consumers: map[chain.Seq]progress{}}
	if b.options.Shared != nil {
		now.LastReader = b.lastReader
	}
	for seq, c := range b.consumers {
		now.Consumers[seq] = c.progress
	}
	return json.Marshal(now)
}

// Positions returns the positions for a snapshot to keep. It returns nil if there are no
// consumers, or if they cannot be read, which the status reports and which must not cost a backup.
func (b *Book) Positions(ctx context.Context) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	line, err := b.encode(ctx)
	if err != nil || len(b.consumers) == 0 {
		return nil
	}
	return line
}

// RestoredFile returns the file for a ledger that goes on under a new origin, from a snapshot that kept these positions.
func RestoredFile(kept []byte, origin string) ([]byte, error) {
	var saved positions
	if err := json.Unmarshal(kept, &saved); err != nil {
		return nil, fmt.Errorf("the consumers' positions: %w", err)
	}
	saved.Origin = origin
	line, err := json.Marshal(saved)
	return fileOf(line), err
}
