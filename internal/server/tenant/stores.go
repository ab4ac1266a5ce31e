package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	"github.com/lacuna-ledger/lacuna/internal/tiles"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// tieringPause is the longest time between two looks for what can move to the tier.
	tieringPause        = time.Minute
	defaultTieringAfter = 10 * time.Minute
	defaultTieringCache = 1 << 30
	defaultPublishEvery = time.Minute
)

func (s *Set) access() bucket.Access {
	access := s.Config.S3.Access()
	access.Disk = s.Disk
	return access
}

// useTier comes before anything reads content.
func (s *Set) useTier(l *ledger.Ledger, c config.Tiering) error {
	if c.Store == "" {
		return nil
	}
	tier, err := s.access().Open(c.Store)
	if err != nil {
		return err
	}
	return l.UseTier(tier, cmp.Or(int64(c.Cache), defaultTieringCache))
}

func (t *Tenant) startTiering() {
	c := t.config.Tiering
	if c.Store == "" {
		return
	}
	delay := cmp.Or(time.Duration(c.After), defaultTieringAfter)
	t.repeatWrite(tieringFailed, min(delay, tieringPause), func(ctx context.Context) error {
		return t.Ledger.Offload(ctx, time.Now().Add(-delay))
	})
}

func (s *Set) startPublishing(t *Tenant) error {
	c := t.config.Publish
	if c.Store == "" {
		return nil
	}
	to, err := s.access().Open(c.Store)
	if err != nil {
		return err
	}
	t.repeatWrite(publishingFailed, cmp.Or(time.Duration(c.Every), defaultPublishEvery), func(ctx context.Context) error {
		signed, err := t.Witnesses().Checkpoint(ctx, t.Ledger.Size())
		if err != nil {
			return err
		}
		return tiles.Publish(ctx, t.Ledger, to, signed)
	})
	return nil
}

const (
	// followWait is how long a call waits for the snapshot stores to learn of it.
	followWait = 2 * time.Second
	// storeCheckPause is the time between two looks into a configured store that the chain does not record.
	storeCheckPause = time.Minute
)

// startSnapshots gives a tenant its keeper, which scrubs the stores in the chain even if none is configured.
func (s *Set) startSnapshots(t *Tenant) (err error) {
	o := t.config.Snapshots.Options(s.access())
	o.Tenant = t.Name
	o.Log = t.log
	o.MayWrite = func() error { return cmp.Or(t.folder.maySnapshot(), t.confirmLead()) }
	o.Positions = t.Consumers.Positions
	o.CopyAccesses = t.accessCopier()
	if t.lead != nil {
		o.CheckProbe = t.probeMembers
	}
	t.Snapshots, err = snapshot.New(t.Ledger, o)
	if err != nil {
		return err
	}
	t.allowOwnStore()
	t.run(t.Snapshots.RunFollower)
	if t.lead != nil {
		t.repeat(storeUnsettled, t.settleStores)
	}
	t.repeat(storeUnreached, func(ctx context.Context) (time.Duration, error) {
		return storeCheckPause, t.Snapshots.CheckConfigured(ctx)
	})
	t.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), followWait)
		defer cancel()
		_ = t.Snapshots.Follow(ctx) // what a store misses now, it gets after the next start
		return nil
	})
	if every := time.Duration(t.config.Snapshots.Every); every > 0 {
		t.repeat(snapshotFailed, func(ctx context.Context) (time.Duration, error) {
			pause, err := t.Snapshots.CreateIfDue(ctx, every)
			if err != nil {
				return every, err
			}
			return pause, nil
		})
	}
	return nil
}

// Follow is deferred by the calls whose records a restore must not lose. A
// store that is out of reach gets them later, from the follower, and the status says so meanwhile.
func (t *Tenant) Follow(ctx context.Context) {
	if !t.hasDuties() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	t.Snapshots.Hurry(ctx)
}

// unreached says why a target may have facts in backups that no plan can see.
func (t *Tenant) unreached(ctx context.Context, target *lacunav1.ErasureRequest) error {
	// The original may have begun to use the store after the folder was copied.
	if t.folder.doubt() != nil && t.config.Snapshots.Store != "" {
		return errors.New(mayBeCopy.Summary)
	}
	if len(target.GetFacts()) > 0 && !target.GetCascade() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	if err := t.Snapshots.CheckConfigured(ctx); err != nil {
		return err
	}
	later, err := t.Snapshots.Later(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("it is not known whether a snapshot holds facts of this target that a restore lost: %w", err)
	case len(later) > 0:
		return fmt.Errorf("snapshots up to %s hold facts that a restore lost, and no erasure can list those; "+
			"`lacuna snapshot forget` destroys them", later[len(later)-1])
	}
	return nil
}
