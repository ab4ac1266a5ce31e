package tenant

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// verifications is what a tenant's deep verifications have found. It is
// kept in a file, so that no restart makes damage look mended.
type verifications struct {
	disk durable.Disk
	path string

	mu   sync.Mutex
	last *lacunav1.Verification
	// unfinished says why the last pass broke off, and unsaved why the file is behind.
	unfinished, unsaved error
	// passes counts those that have begun, and foundDuring is that count at the latest finding.
	passes, foundDuring int
}

type verificationFile struct {
	Last       json.RawMessage `json:"last,omitempty"`
	Unfinished string          `json:"unfinished,omitempty"`
}

func loadVerifications(disk durable.Disk, path string) *verifications {
	r := &verifications{disk: disk, path: path}
	if err := r.load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.unfinished = fmt.Errorf("what it found is not known: read %s: %w", path, err)
	}
	return r
}

func (r *verifications) load() error {
	encoded, err := os.ReadFile(r.path)
	if err != nil {
		return err
	}
	var file verificationFile
	if err := json.Unmarshal(encoded, &file); err != nil {
		return err
	}
	if file.Unfinished != "" {
		r.unfinished = errors.New(file.Unfinished)
	}
	if file.Last == nil {
		return nil
	}
	last := new(lacunav1.Verification)
	if err := protojson.Unmarshal(file.Last, last); err != nil {
		return err
	}
	r.last = last
	return nil
}

func (r *verifications) save() (err error) {
	var file verificationFile
	if r.unfinished != nil {
		file.Unfinished = r.unfinished.Error()
	}
	if r.last != nil {
		file.Last, err = protojson.Marshal(r.last)
		if err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return r.disk.WriteFile(r.path, append(encoded, '\n'))
}

// outcome returns nil until a pass has ended or has found something.
func (r *verifications) outcome() *lacunav1.Verification {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

func (r *verifications) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.unfinished, r.unsaved)
}

// begin returns the number of a new pass.
func (r *verifications) begin() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passes++
	return r.passes
}

// found takes the findings of a pass so far, since it may go on for days. They never replace more.
func (r *verifications) found(sofar *lacunav1.Verification) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.foundDuring = r.passes
	if sofar.GetFindingCount() > r.last.GetFindingCount() {
		r.last = sofar
		r.unsaved = r.save()
	}
}

// finished takes the outcome of a pass. It clears only findings that were made
// before it began: it may have passed a place before the damage came.
func (r *verifications) finished(pass int, outcome *lacunav1.Verification) {
	r.mu.Lock()
	defer r.mu.Unlock()
	overlapped := r.foundDuring >= pass
	if !overlapped || outcome.GetFindingCount() > 0 {
		r.last = outcome
	}
	r.unfinished = nil
	r.unsaved = r.save()
}

func (r *verifications) brokeOff(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unfinished = cause
	r.unsaved = r.save()
}
