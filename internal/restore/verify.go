package restore

import (
	"context"
	"errors"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// Verify checks every snapshot in a store, and if deep every blob and secret.
// The summary, and what v is told to trust, are of the newest snapshot. Without
// deep it checks that each is there, and needs no identity; nor does a copy of
// the data half need a keys half then.
func (s Source) Verify(ctx context.Context, v chain.Verifier, deep bool) (audit.DeepSummary, error) {
	verifySnapshots := func(v chain.Verifier) (summary audit.DeepSummary, err error) {
		err = s.verify(ctx, v, deep, &summary)
		return summary, err
	}
	summary, err := accesslog.VerifyAfter(v, verifySnapshots, func(known *accesslog.Digests) ([]chain.Finding, error) {
		data, err := snapstore.OpenHalf(s.Access, s.Store, snapstore.DataHalf)
		if err != nil {
			return nil, err
		}
		return accesslog.Verify(ctx, data, known, time.Now)
	})
	if errors.Is(err, snapstore.ErrDamaged) {
		v.Report(chain.Finding{Damage: chain.DamageStore, Detail: err.Error()})
		summary.Findings++
		err = nil
	}
	if summary.Findings > 0 {
		summary.Trust = nil
	}
	return summary, err
}

func (s Source) verify(ctx context.Context, v chain.Verifier, deep bool, total *audit.DeepSummary) error {
	data, newest, err := s.newest(ctx)
	if err != nil {
		return err
	}
	for i, h := range newest {
		r, err := s.read(ctx, data, h, deep)
		if err != nil {
			return err
		}
		r.earlier, err = earlierSnapshots(ctx, data, h)
		if err != nil {
			return err
		}
		if !deep && !v.Quick {
			if err := r.checkPresence(ctx); err != nil {
				return err
			}
		}
		summary, err := r.verify(ctx, v)
		if err == nil && r.blobs != nil && !deep {
			err = r.blobs.presence.conclude(ctx, s)
		}
		if err == nil && deep && i == 0 {
			err = r.keys.survivors(ctx, r.find)
		}
		if err != nil {
			return err
		}
		if i == 0 {
			total.Summary = summary
			total.Findings = 0
			v = chain.Verifier{Report: v.Report}
		}
		total.Findings += r.findings
		if deep {
			total.Blobs += r.blobs.opened
		}
	}
	return nil
}

func earlierSnapshots(ctx context.Context, data bucket.Bucket, newest *snapstore.Heading) (earlier []*snapstore.Heading, _ error) {
	ids, err := snapstore.ListSnapshots(ctx, data)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if id.Era == newest.Era() && id.Size < newest.Head.Size {
			h, err := snapstore.ReadSnapshot(ctx, data, id)
			if err != nil {
				return nil, err
			}
			earlier = append(earlier, h)
		}
	}
	return earlier, nil
}
