package tenant

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	errNewInode = errors.New("its marker file is not the one that was written")
	errCopy     = errors.New("this folder is a copy, and leaves the original's stores alone")
)

// A folder knows whether a tenant's files are the original, which alone may write
// to the tenant's stores and witnesses. Two writers would ruin each other's work.
type folder struct {
	path  string
	state atomic.Pointer[folderState]

	adopting sync.Mutex
	// adopted is closed when a doubt ends.
	adopted chan struct{}
}

type folderState struct {
	// doubt says why the folder may be a copy. It is nil once the folder is adopted.
	doubt  error
	isCopy bool
	// noSnapshots says why a copy may not write to the configured snapshot store. It is nil if that store is its own.
	noSnapshots error
}

func (f *folder) doubt() error { return f.state.Load().doubt }
func (f *folder) isCopy() bool { return f.state.Load().isCopy }

// mayWrite says why nothing outside the folder may be changed.
func (f *folder) mayWrite() error {
	state := f.state.Load()
	switch {
	case state.doubt != nil:
		return errors.New(mayBeCopy.Summary)
	case state.isCopy:
		return errCopy
	}
	return nil
}

// maySnapshot is mayWrite for snapshot stores, since a copy may have one of its own.
func (f *folder) maySnapshot() error {
	if state := f.state.Load(); state.doubt == nil && state.isCopy {
		return state.noSnapshots
	}
	return f.mayWrite()
}

// readMarker comes before every part that writes outside the folder.
func (s *Set) readMarker(t *Tenant) {
	t.folder.path = s.Dir.TenantDir(t.Name)
	t.folder.adopted = make(chan struct{})
	state := &folderState{noSnapshots: errCopy}
	marker, err := ledger.ReadMarker(t.folder.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// The folder is older than markers. A full disk must not keep it from serving erasures.
		t.report(markerFailed, ledger.WriteMarker(s.Disk, t.folder.path, false))
	case err != nil:
		state.doubt = err
	case marker.InDoubt:
		state.doubt = errNewInode
	}
	state.isCopy = marker.Copy
	t.folder.state.Store(state)
	if state.doubt != nil {
		t.log.Error(mayBeCopy.Summary, "error", state.doubt)
	}
}

// allowOwnStore lets a copy take snapshots if the configured store is not the original's.
func (t *Tenant) allowOwnStore() {
	state := *t.folder.state.Load()
	if !state.isCopy {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, storeWait)
	defer cancel()
	state.noSnapshots = nil
	if err := t.Snapshots.CheckSeparate(ctx); err != nil {
		state.noSnapshots = fmt.Errorf("%w; restart it with an empty store of its own: %w", errCopy, err)
	}
	t.folder.state.Store(&state)
}

// Adopt ends the doubt of each tenant that has one. After a failure it can be repeated for the rest.
func (s *Set) Adopt(ctx context.Context, by chain.Principal, req *lacunav1.AdoptRequest) (*lacunav1.AdoptResponse, error) {
	if req.GetMoved() == req.GetCopy() {
		return nil, &chain.FieldError{Field: "moved", Problem: "or copy must be set, and not both"}
	}
	if req.GetCopy() && s.cluster != nil {
		return nil, &chain.FieldError{Field: "copy", Problem: "cannot be set for a member of a cluster; `lacuna restore --from` its folder makes a ledger of its own"}
	}
	response := new(lacunav1.AdoptResponse)
	anyCopy := false
	for _, t := range s.All() {
		if t.Failure != nil {
			response.Notices = append(response.Notices, fmt.Sprintf("tenant %s did not open, and was left as it is", t.Name))
			continue
		}
		adopted, err := s.adopt(ctx, by, t, req.GetCopy())
		if err != nil {
			return nil, fmt.Errorf("adopt tenant %s: %w", t.Name, err)
		}
		if adopted {
			response.Tenants = append(response.Tenants, t.Name)
		}
		if t.folder.isCopy() && t.deletions != nil {
			response.Notices = append(response.Notices, fmt.Sprintf("tenant %s: %v", t.Name, errDeletionLedgerOfOriginal))
		}
		anyCopy = anyCopy || t.folder.isCopy()
	}
	switch {
	case len(response.Tenants) > 0 || anyCopy == req.GetCopy():
		return response, nil
	case anyCopy:
		return nil, refusal.New(codes.FailedPrecondition, lacunav1.ReasonNotInDoubt, "this folder was adopted as a copy, which is for good; "+
			"to put it in the original's place, `lacuna restore` a snapshot of either")
	}
	return nil, refusal.New(codes.FailedPrecondition, lacunav1.ReasonNotInDoubt,
		"this folder is the original, as far as its markers show, so nothing was changed")
}

// adopt reports whether the tenant was in doubt.
func (s *Set) adopt(ctx context.Context, by chain.Principal, t *Tenant, asCopy bool) (bool, error) {
	t.folder.adopting.Lock()
	defer t.folder.adopting.Unlock()
	state := *t.folder.state.Load()
	if state.doubt == nil {
		return false, nil
	}
	if asCopy {
		// The stores go first: a crash in between leaves the doubt, and never a copy with the original's stores in force.
		if err := t.Snapshots.RetireAll(ctx, by, "this folder was adopted as a copy"); err != nil {
			return false, err
		}
		// So does the root, for the same reason.
		if err := t.Rotator.Detach(ctx, by); err != nil {
			return false, keysRefusal("give the copy a root key of its own", err)
		}
		state.isCopy = true
		state.noSnapshots = fmt.Errorf("%w; restart it with an empty store of its own", errCopy)
	}
	err := ledger.WriteMarker(s.Disk, t.folder.path, state.isCopy)
	if s.Reserve.Spend(err) {
		err = ledger.WriteMarker(s.Disk, t.folder.path, state.isCopy)
	}
	if err != nil {
		return false, err
	}
	state.doubt = nil
	t.folder.state.Store(&state)
	close(t.folder.adopted)
	t.log.Info("the folder was adopted", "copy", state.isCopy)
	t.Follow(ctx)
	return true, nil
}
