package tenant

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rotation"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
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
		Origin: t.Ledger.Origin(), Member: t.memberName(),
	}
	firstProtected := t.Rotator.FirstProtected()
	otherIsInside := false
	if t.cluster != nil {
		firstProtected = max(firstProtected, t.cluster.Exposed(t.Name))
	}
	if t.cluster != nil && last != nil {
		firstProtected = max(firstProtected, chain.BlobNumber(last.Record.GetRotation().GetFirstProtectedBlob()))
		otherIsInside = !last.Record.GetRotation().GetOutside()
	}
	status.Warnings = keyWarnings(keys, firstProtected, otherIsInside)
	if keys.Outside {
		status.FirstProtectedBlob = uint64(firstProtected)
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

func keyWarnings(keys keyring.Status, firstProtected chain.BlobNumber, otherIsInside bool) []string {
	switch {
	case keys.Root == "":
		return []string{"The secrets are plain files, so any copy of the keys folder undoes every later erasure."}
	case !keys.Outside:
		return []string{"The root key is in the keys folder. A volume snapshot, a file backup or a disk's old blocks hold it too, " +
			"and undo every later erasure whatever is rotated. Set keys.root to a place that is not copied, and run `lacuna keys move`."}
	case otherIsInside:
		return []string{"At the last rotation a member had its root key in its keys folder, so a copy of that folder undoes every later erasure. " +
			"`lacuna keys status` on each member shows which."}
	case firstProtected > 1: // blobs are numbered from 1
		return []string{fmt.Sprintf("Copies of the keys from before an upgrade, a move of the root, a restore or the loss of a member "+
			"do not need this root. They open the blobs before number %d whatever is rotated, so destroy them by other means.", firstProtected)}
	}
	return nil
}

// RotateKeys rotates now, whether or not anything is due.
func (t *Tenant) RotateKeys(ctx context.Context, by chain.Principal) (*lacunav1.RotateKeysResponse, error) {
	done, err := t.Rotator.Rotate(ctx, by, t.rotateOthers, true)
	if err != nil {
		return nil, keysRefusal("rotate the keys", err)
	}
	t.report(rootFailed, nil)
	status, err := t.KeyStatus()
	through := done.Entry.Record.GetRotation().GetThrough()
	return &lacunav1.RotateKeysResponse{Seq: uint64(done.Entry.Seq), Through: through, Pages: uint64(done.Pages), Status: status}, err
}

// MoveKeys gives a new root to each member that needs one. Such a move stands even if another member keeps it from being recorded.
func (t *Tenant) MoveKeys(ctx context.Context, by chain.Principal) (*lacunav1.MoveKeysResponse, error) {
	own, ownFailure := t.moveOwn(ctx)
	moves, err := t.moveOthers(ctx)
	moves[t.memberName()] = own
	err = errors.Join(ownFailure, err)

	response := new(lacunav1.MoveKeysResponse)
	var moved, left []string
	for _, member := range slices.Sorted(maps.Keys(moves)) {
		if moves[member].GetMoved() {
			moved = append(moved, member)
		}
		if why := moves[member].GetRootLeft(); why != "" {
			left = append(left, ofMember(member, why))
		}
	}
	response.RootLeft = strings.Join(left, "; ")
	if t.cluster != nil {
		response.Members = moved
	}
	if err == nil && len(moved) > 0 {
		var done rotation.Done
		done, err = t.Rotator.Rotate(ctx, by, t.rotateOthers, false)
		if err == nil {
			response.Seq = uint64(done.Entry.Seq)
		}
	}
	if err != nil && len(response.GetMembers()) > 0 {
		said := append([]string{"a new root is in use on " + strings.Join(moved, ", ") + ", and the next rotation records that"}, left...)
		err = fmt.Errorf("%w; %s", err, strings.Join(said, "; "))
	}
	if err != nil {
		return nil, keysRefusal("move the keys", err)
	}
	response.Status, err = t.KeyStatus()
	return response, err
}

// moveOwn leaves a root alone that is sound, the folder's own and in its place.
func (t *Tenant) moveOwn(ctx context.Context) (*clusterv1.MoveKeysResponse, error) {
	failure := t.checkRoot(ctx)
	if failure == nil {
		failure = t.Ledger.Keys().CheckWrap(ctx)
	}
	keys := t.Ledger.Keys().Status()
	if keys.Configured && errors.Is(failure, rootkey.ErrUnavailable) {
		return nil, failure
	}
	response := &clusterv1.MoveKeysResponse{Moved: failure != nil || keys.Shared || !keys.Configured}
	if response.GetMoved() {
		t.log.Info("moving the keys", "from", keys.Root)
		done, err := t.Rotator.MoveOwn(ctx)
		if err != nil {
			return nil, err
		}
		if done.RootLeft != nil {
			response.RootLeft = refusal.ValidText(done.RootLeft.Error())
			t.log.Warn("the move left a root behind", "error", done.RootLeft)
		}
	}
	t.report(rootFailed, nil)
	return response, nil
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
