package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// maxExpiry is how many uploads one expiry entry lists.
const maxExpiry = 900

// expiries knows when to look for expired uploads, and from where.
type expiries struct {
	// turn is held by the one caller that expires uploads, and covers the next two fields.
	turn   sync.Mutex
	oldest chain.Seq // no upload before it is waiting
	// unfinished are the expiries whose shredding failed, perhaps with only sealed bytes left to show it.
	unfinished []chain.Seq

	mu   sync.Mutex
	due  time.Time // zero at start, when any may be
	idle bool      // none is waiting
}

// expect notes a time at which an upload expires.
func (x *expiries) expect(at time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.idle || at.Before(x.due) {
		x.due, x.idle = at, false
	}
}

// begin reports whether an upload may have expired, and leaves it to the caller to say when the next will.
func (x *expiries) begin(now time.Time) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.idle || now.Before(x.due) {
		return false
	}
	x.idle = true
	return true
}

// ResetExpiries is for a member that begins to lead. Other leaders have taken uploads
// meanwhile, and an expiry that this one had linked may never have landed.
func (in *Intake) ResetExpiries() {
	x := &in.expiries
	x.turn.Lock()
	defer x.turn.Unlock()
	x.unfinished = nil
	x.expect(time.Time{})
}

// ExpireUploads shreds the uploads that no fact cited in time. It costs nothing unless one is due.
func (in *Intake) ExpireUploads(ctx context.Context) error {
	x := &in.expiries
	x.turn.Lock()
	defer x.turn.Unlock()
	now := in.o.State.Clock()
	if !x.begin(now) {
		return nil
	}
	var err error
	for more := true; more; {
		more, err = in.expireSome(ctx, now)
	}
	if err != nil {
		x.expect(now.Add(time.Minute))
	}
	return in.ExpiryFailure.Keep("expired uploads are not shredded", err)
}

// expireSome appends at most one expiry, and reports whether to go on.
func (in *Intake) expireSome(ctx context.Context, now time.Time) (more bool, _ error) {
	past := in.o.State.Past()
	expired, err := in.findExpired(ctx, past, now)
	if err == nil && len(expired) > 0 {
		err = in.expire(ctx, past, expired, 0)
	}
	if err == nil {
		err = in.shredUnfinished(ctx)
	}
	return errors.Is(err, fault.ErrStale) || err == nil && len(expired) == maxExpiry, err
}

func (in *Intake) findExpired(ctx context.Context, past *state.Past, now time.Time) (expired []chain.BlobRef, _ error) {
	x := &in.expiries
	noneWaits := true
	for e, err := range in.o.State.RecordsOf(ctx, []chain.Kind{chain.KindUpload}, x.oldest, past.Size()) {
		if err != nil || len(expired) == maxExpiry {
			return expired, cmp.Or(err, past.Err())
		}
		ref := chain.RefFromProto(e.Record.GetUpload().GetBlob())
		until, waits := past.WaitsUntil(ref)
		by, shredded := past.ShreddedBy(ref.Number)
		// An earlier attempt may have failed after its entry.
		if shredded && in.o.Blobs.HasSecret(ref.Number) && past.Is(chain.KindExpiry, by) {
			x.unfinished = append(x.unfinished, by)
		}
		waits = waits && !shredded
		noneWaits = noneWaits && !waits && past.Err() == nil
		switch {
		case noneWaits:
			x.oldest = e.Seq + 1
		case waits && now.Before(until):
			x.expect(until)
		case waits && !slices.Contains(expired, ref):
			expired = append(expired, ref)
		}
	}
	return expired, past.Err()
}

// expire orders uploads shredded, and shreds them. It is stale if an entry since basis has touched one.
func (in *Intake) expire(ctx context.Context, basis *state.Past, uploads []chain.BlobRef, duplicateOf chain.Seq) error {
	expiry := &entryv1.Expiry{DuplicateOf: uint64(duplicateOf)}
	for _, ref := range uploads {
		expiry.Blobs = append(expiry.Blobs, ref.Proto())
	}
	e := &chain.Entry{Principal: chain.Daemon, Record: &entryv1.Record{Kind: &entryv1.Record_Expiry{Expiry: expiry}}}
	submission := &sequencer.Submission{Alone: true, Size: e.MaxSize(), Basis: basis.Size()}
	submission.Link = func(o *sequencer.Overlay) error {
		for _, ref := range uploads {
			if !o.TakeClaim(ref.Claim) || o.IsCited(ref) || o.Shredded(ref.Number) {
				return fault.ErrStale
			}
		}
		_, err := o.Add(e)
		return err
	}
	in.o.Sequencer.Submit(submission)
	if submission.Linked {
		in.expiries.unfinished = append(in.expiries.unfinished, e.Seq)
	}
	if submission.Err != nil {
		return submission.Err
	}
	if err := in.shredUnfinished(ctx); err != nil {
		return err
	}
	return in.o.Records.Reclaim(ctx)
}

// shredUnfinished tries every expiry that has failed so far, since a start repeats only the last.
func (in *Intake) shredUnfinished(ctx context.Context) (failures error) {
	due := slices.Compact(slices.Sorted(slices.Values(in.expiries.unfinished)))
	in.expiries.unfinished = nil
	for _, seq := range due {
		if err := in.o.Records.Shred(ctx, seq); err != nil {
			in.expiries.unfinished = append(in.expiries.unfinished, seq)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// CancelUpload shreds an upload that who made, unless a fact has cited it.
func (in *Intake) CancelUpload(ctx context.Context, who chain.Principal, claim chain.Claim) (cited bool, _ error) {
	past := in.o.State.Past()
	ref, owner, ok := past.Claimed(claim)
	if !ok || ref.Sharing != chain.Own || owner.Principal != who {
		return false, cmp.Or(past.Err(), fmt.Errorf("no upload of yours that is not shared has this claim: %w", fault.ErrNotFound))
	}
	return in.expireNow(ctx, ref, 0)
}

// expireNow shreds an upload before its time, unless a fact has cited it.
func (in *Intake) expireNow(ctx context.Context, upload chain.BlobRef, duplicateOf chain.Seq) (cited bool, _ error) {
	ctx = context.WithoutCancel(ctx)
	in.expiries.turn.Lock()
	defer in.expiries.turn.Unlock()
	for {
		past := in.o.State.Past()
		if past.IsCited(upload) {
			return true, nil
		}
		if past.Shredded(upload.Number) {
			return false, in.shredUnfinished(ctx)
		}
		err := in.expire(ctx, past, []chain.BlobRef{upload}, duplicateOf)
		if errors.Is(err, fault.ErrStale) {
			continue
		}
		if err != nil {
			in.expiries.expect(in.o.State.Clock()) // ExpireUploads finishes an expiry that lands after all
		}
		return false, err
	}
}

// A redundantUpload is one that a retry cited in place of a fact's own content.
type redundantUpload struct {
	claim chain.Claim
	of    chain.Seq
}

// expireRedundant shreds such uploads at once. Left to wait, each would be a
// copy of a fact's content that the fact's erasure knows nothing of.
func (in *Intake) expireRedundant(ctx context.Context, uploads []redundantUpload) {
	for _, u := range uploads {
		past := in.o.State.Past()
		ref, _, ok := past.Claimed(u.claim)
		err := past.Err()
		if ok && ref.Sharing == chain.Own {
			_, err = in.expireNow(ctx, ref, u.of)
		}
		if err != nil {
			in.o.Log.Warn("an upload that repeats a fact may stay until it expires", "fact", u.of, "error", err)
		}
	}
}
