package tenant

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// KeyStatus is for an admin, since it names the root's home. It waits for no key service.
func (t *Tenant) KeyStatus() (*lacunav1.GetKeyStatusResponse, error) {
	last, err := t.Rotator.Last()
	if err != nil {
		return nil, err
	}
	w, err := t.waitingForRotation()
	if err != nil {
		return nil, err
	}
	keys := t.Ledger.Keys().Status()
	status := &lacunav1.GetKeyStatusResponse{
		Root: refusal.ValidText(keys.Root), RootVersion: uint64(keys.Version), Outside: keys.Outside, Configured: keys.Configured,
		Shared: keys.Shared, DueErasures: w.Erasures, RotateAfterSeconds: uint64(t.schedule.after.Seconds()),
		Warnings: t.keyWarnings(keys), Origin: t.Ledger.Origin(),
	}
	if keys.Outside {
		status.FirstProtectedBlob = uint64(t.Rotator.FirstProtected())
	}
	if last != nil {
		status.LastRotation = uint64(last.Seq)
		status.RotatedAt = timestamppb.New(last.Time())
	}
	if w.Oldest != 0 {
		status.DueAt = timestamppb.New(w.deadline)
		status.Overdue = t.schedule.now().After(w.deadline)
	}
	for _, trouble := range TroublesOf(t.keyChecks(), true) {
		status.Troubles = append(status.Troubles, fmt.Sprintf("%s: %s (%s)", trouble.GetKind(), trouble.GetSummary(), trouble.GetCause()))
	}
	return status, nil
}

func (t *Tenant) keyWarnings(keys keyring.Status) []string {
	switch {
	case keys.Root == "":
		return []string{"The secrets are plain files, so any copy of the keys folder undoes every later erasure."}
	case !keys.Outside:
		return []string{"The root key is in the keys folder. A volume snapshot, a file backup or a disk's old blocks hold it too, " +
			"and undo every later erasure whatever is rotated. Set keys.root to a place that is not copied, and run `lacuna keys move`."}
	case t.Rotator.FirstProtected() > 1: // blobs are numbered from 1
		return []string{fmt.Sprintf("Copies of the keys from before an upgrade, a move of the root or a restore do not need this root. "+
			"They open the blobs before number %d whatever is rotated, so destroy them by other means.", t.Rotator.FirstProtected())}
	}
	return nil
}

// RotateKeys rotates now, whether or not anything is due.
func (t *Tenant) RotateKeys(ctx context.Context, by chain.Principal) (*lacunav1.RotateKeysResponse, error) {
	done, err := t.Rotator.Rotate(ctx, by)
	if err != nil {
		return nil, keysRefusal("rotate the keys", err)
	}
	t.report(rootFailed, nil)
	status, err := t.KeyStatus()
	through := done.Entry.Record.GetRotation().GetThrough()
	return &lacunav1.RotateKeysResponse{Seq: uint64(done.Entry.Seq), Through: through, Pages: uint64(done.Pages), Status: status}, err
}

// MoveKeys leaves a root alone that is sound, the folder's own and in its place.
func (t *Tenant) MoveKeys(ctx context.Context, by chain.Principal) (*lacunav1.MoveKeysResponse, error) {
	response := new(lacunav1.MoveKeysResponse)
	failure := t.checkRoot(ctx)
	if failure == nil {
		failure = t.Ledger.Keys().CheckWrap(ctx)
	}
	keys := t.Ledger.Keys().Status()
	if keys.Configured && errors.Is(failure, rootkey.ErrUnavailable) {
		return nil, keysRefusal("move the keys", failure)
	}
	if failure != nil || keys.Shared || !keys.Configured {
		t.log.Info("moving the keys", "from", keys.Root)
		done, err := t.Rotator.Move(ctx, by)
		if err != nil {
			return nil, keysRefusal("move the keys", err)
		}
		response.Seq = uint64(done.Entry.Seq)
		if done.RootLeft != nil {
			response.RootLeft = refusal.ValidText(done.RootLeft.Error())
			t.log.Warn("the move left a root behind", "error", done.RootLeft)
		}
	}
	t.report(rootFailed, nil)
	var err error
	response.Status, err = t.KeyStatus()
	return response, err
}

// keysRefusal lets an admin see why the keys or their root failed, where other unknown errors go only to the log.
func keysRefusal(what string, err error) error {
	message := refusal.ValidText(fmt.Sprintf("%s: %v", what, err))
	_, known := refusal.Classify(err)
	switch {
	case known, errors.Is(err, context.Canceled):
		return err
	case durable.IsFull(err):
		return refusal.New(codes.ResourceExhausted, lacunav1.ReasonDiskFull, message)
	}
	return refusal.New(codes.FailedPrecondition, lacunav1.ReasonKeys, message)
}
