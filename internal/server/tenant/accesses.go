package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// accessUpkeepPause is the time between two looks for days to digest, and for segments that have expired.
const accessUpkeepPause = 10 * time.Minute

func (t *Tenant) accessRetention() time.Duration {
	return cmp.Or(time.Duration(t.config.AccessLog.Retention), accesslog.DefaultRetention)
}

// openAccessLog comes before the tenant takes any call.
func (s *Set) openAccessLog(t *Tenant) (err error) {
	o := accesslog.Options{
		Dir: s.Dir.TenantDir(t.Name), Disk: s.Disk, Retention: t.accessRetention(), New: t.Ledger.Size() == 1,
		Lineage: t.Ledger.Lineage(), Now: t.Ledger.Now, Clock: t.Ledger.Clock, Membership: t.accessMembership(),
	}
	for _, era := range erasOf(t.Ledger.State) {
		// An era whose first entry is damaged may have begun at any time.
		o.Began = append(o.Began, cmp.Or(era.Began, time.Unix(0, 0)))
	}
	t.Accesses, err = accesslog.Open(o)
	if err != nil {
		return err
	}
	t.run(t.Accesses.Run)
	if t.cluster != nil {
		s.startCollecting(t)
	}
	t.onClose(func() error {
		if err := t.Accesses.Close(); err != nil {
			t.log.Error("the access log could not be closed, so its answers will name a gap", "error", err)
		}
		return nil
	})
	return nil
}

// accessCopier returns what puts the access log into snapshots.
func (t *Tenant) accessCopier() func(context.Context, bucket.Bucket) error {
	backup := t.Accesses.NewBackup()
	return func(ctx context.Context, data bucket.Bucket) error {
		known, err := accesslog.ReadDigests(ctx, t.Ledger.State)
		if err != nil {
			return err
		}
		return backup.CopyTo(ctx, data, known)
	}
}

// startAccessUpkeep starts the job that appends each day's digest, and removes what has expired.
func (s *Set) startAccessUpkeep(t *Tenant) {
	// The last process may have ended between the folder and the stores.
	born := erasOf(t.Ledger.State)[0].Began
	storesAreDue := t.Ledger.Clock().Sub(born) > t.accessRetention()
	t.repeat(accessUpkeepFailed, func(ctx context.Context) (time.Duration, error) {
		known, err := accesslog.ReadDigests(ctx, t.Ledger.State)
		if err != nil {
			return accessUpkeepPause, err
		}
		removed, expiry := t.Accesses.Expire(ctx, known)
		digest := t.Accesses.Digest(ctx, known, func(digest *entryv1.AccessDigest) error {
			// The reserve is for erasures, and a digest can wait for room.
			if err := s.Reserve.Hold(); err != nil {
				return err
			}
			record := &entryv1.Record{Kind: &entryv1.Record_AccessDigest{AccessDigest: digest}}
			_, err := t.Ledger.Record(ctx, chain.Daemon, records.Draft{Record: record})
			return err
		})
		var inStores error
		storesAreDue = storesAreDue || removed > 0
		if storesAreDue && t.folder.maySnapshot() == nil {
			inStores = t.Snapshots.ChangeDataHalves(ctx, func(data bucket.Bucket) error {
				_, err := t.Accesses.ExpireIn(ctx, data, known)
				return err
			})
			storesAreDue = inStores != nil
		}
		return accessUpkeepPause, errors.Join(expiry, digest, inStores)
	})
}

// CheckPurpose refuses a stated purpose that is not on the tenant's list, and does not repeat it.
func (t *Tenant) CheckPurpose(purpose string) error {
	listed := t.config.AccessLog.Purposes
	switch {
	case slices.Contains(listed, purpose):
		return nil
	case len(listed) == 0:
		return fault.Invalid("purpose", fmt.Sprintf("cannot be stated, since tenants.%s.access_log.purposes lists none", t.Name))
	}
	return fault.Invalid("purpose", "must be one of: "+strings.Join(listed, ", "))
}

// ForStrangers returns the tenant whose access log counts the callers that were not believed: the default one, or else the first.
func (s *Set) ForStrangers() *Tenant {
	if t := s.Get(datadir.DefaultTenant); t != nil && t.Failure == nil {
		return t
	}
	for _, t := range s.All() {
		if t.Failure == nil {
			return t
		}
	}
	return nil
}
