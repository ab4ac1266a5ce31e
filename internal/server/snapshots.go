package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	snapshotsPage = 100
	maxStores     = 1000
	// followWait is how long a call waits for the snapshot stores to learn of it.
	followWait = 2 * time.Second
	// storeCheckPause is the time between two looks into a configured store that the chain does not record.
	storeCheckPause = time.Minute
)

// startSnapshots gives a tenant its keeper, which scrubs the stores in the chain even if none is configured.
func (s *Server) startSnapshots(t *tenant) (err error) {
	o := t.config.Snapshots.Options(s.access())
	o.Tenant = t.name
	o.Log = t.log
	o.MayWrite = t.folder.maySnapshot
	if t.snapshots, err = snapshot.New(t.ledger, o); err != nil {
		return err
	}
	t.allowOwnStore()
	t.run(t.snapshots.RunFollower)
	t.repeat(storeUnreached, func(ctx context.Context) (time.Duration, error) {
		return storeCheckPause, t.snapshots.CheckConfigured(ctx)
	})
	t.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), followWait)
		defer cancel()
		_ = t.snapshots.Follow(ctx) // what a store misses now, it gets after the next start
		return nil
	})
	if every := time.Duration(t.config.Snapshots.Every); every > 0 {
		t.repeat(snapshotFailed, func(ctx context.Context) (time.Duration, error) {
			pause, err := t.snapshots.CreateIfDue(ctx, every)
			if err != nil {
				return every, err
			}
			return pause, nil
		})
	}
	return nil
}

// follow is deferred by the calls whose records a restore must not lose. A
// store that is out of reach gets them later, from the follower, and the status says so meanwhile.
func (t *tenant) follow(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	t.snapshots.Hurry(ctx)
}

// unreached says why a target may have facts in backups that no plan can see.
func (t *tenant) unreached(ctx context.Context, target *lacunav1.ErasureRequest) error {
	// The original may have begun to use the store after the folder was copied.
	if t.folder.doubt() != nil && t.config.Snapshots.Store != "" {
		return errors.New(mayBeCopy.summary)
	}
	if len(target.GetFacts()) > 0 && !target.GetCascade() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	if err := t.snapshots.CheckConfigured(ctx); err != nil {
		return err
	}
	switch later, err := t.snapshots.Later(ctx); {
	case err != nil:
		return fmt.Errorf("it is not known whether a snapshot holds facts of this target that a restore lost: %w", err)
	case len(later) > 0:
		return fmt.Errorf("snapshots up to %s hold facts that a restore lost, and no erasure can list those; "+
			"`lacuna snapshot forget` destroys them", later[len(later)-1])
	}
	return nil
}

// storeError lets an admin see why a store failed, where other unknown errors go only to the log.
func storeError(err error) error {
	if _, known := classify(err); known || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return refuse(codes.FailedPrecondition, lacunav1.ReasonStore, err.Error())
}

func snapshotOf(s snapshot.Snapshot) *lacunav1.Snapshot {
	return &lacunav1.Snapshot{Id: s.ID, Size: uint64(s.Size), TakenAt: timestamppb.New(s.Time), Origin: s.Origin}
}

func storeOf(s snapshot.Store) *lacunav1.SnapshotStore {
	return &lacunav1.SnapshotStore{Seq: uint64(s.Seq), Keys: s.Keys, Data: s.Data, Retired: uint64(s.Retired)}
}

func (adminService) CreateSnapshot(_ *lacunav1.CreateSnapshotRequest, stream lacunav1.AdminService_CreateSnapshotServer) error {
	c := callOf(stream.Context())
	created, err := c.tenant.snapshots.Create(stream.Context(), c.Principal, func(done, all chain.Seq) {
		_ = stream.Send(&lacunav1.CreateSnapshotResponse{Copied: uint64(done), Size: uint64(all)}) // a caller that has gone ends the context
	})
	if err != nil {
		return storeError(err)
	}
	return stream.Send(&lacunav1.CreateSnapshotResponse{
		Copied: uint64(created.Size), Size: uint64(created.Size), Snapshot: snapshotOf(created.Snapshot),
		Written: uint64(created.Written), Damaged: uint64(created.Damaged),
	})
}

func (adminService) ListSnapshots(ctx context.Context, req *lacunav1.ListSnapshotsRequest) (*lacunav1.ListSnapshotsResponse, error) {
	snapshots, more, err := callOf(ctx).tenant.snapshots.List(ctx, req.GetAfter(), snapshotsPage)
	resp := &lacunav1.ListSnapshotsResponse{More: more}
	for _, s := range snapshots {
		resp.Snapshots = append(resp.Snapshots, snapshotOf(s))
	}
	return resp, storeError(err)
}

func (adminService) ForgetSnapshot(ctx context.Context, req *lacunav1.ForgetSnapshotRequest) (*lacunav1.ForgetSnapshotResponse, error) {
	c := callOf(ctx)
	if err := chain.ValidateText("id", req.GetId()); err != nil {
		return nil, err
	}
	return new(lacunav1.ForgetSnapshotResponse), storeError(c.tenant.snapshots.Forget(ctx, c.Principal, req.GetId()))
}

func (adminService) ListStores(ctx context.Context, _ *lacunav1.ListStoresRequest) (*lacunav1.ListStoresResponse, error) {
	resp, stores := new(lacunav1.ListStoresResponse), callOf(ctx).tenant.snapshots.Stores()
	for _, s := range stores[max(len(stores)-maxStores, 0):] {
		resp.Stores = append(resp.Stores, storeOf(s))
	}
	return resp, nil
}

func (adminService) RetireStore(ctx context.Context, req *lacunav1.RetireStoreRequest) (*lacunav1.RetireStoreResponse, error) {
	c := callOf(ctx)
	if req.GetReason() == "" {
		return nil, &chain.FieldError{Field: "reason", Problem: "is required"}
	}
	defer c.tenant.follow(ctx)
	store, err := c.tenant.snapshots.Retire(ctx, c.Principal, req.GetStore(), req.GetReason())
	return &lacunav1.RetireStoreResponse{Store: storeOf(store)}, err
}
