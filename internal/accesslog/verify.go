package accesslog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
)

// VerifyAfter runs a deep verification, and then check with the digests that it passed. What check finds is reported and counted too.
func VerifyAfter(
	v chain.Verifier, deep func(chain.Verifier) (audit.DeepSummary, error), check func(*Digests) ([]chain.Finding, error),
) (audit.DeepSummary, error) {
	known := new(Digests)
	v.Inspect = known.Inspect
	summary, err := deep(v)
	if err != nil {
		return summary, err
	}
	findings, err := check(known)
	for _, finding := range findings {
		v.Report(finding)
		summary.Findings++
		summary.Trust = nil
	}
	return summary, err
}

// Verify checks the segments in a tenant's folder, or in the data half of a store, against
// the digests of its chain, and returns what is wrong. A segment that has expired may be gone.
// So may, in the folder of a member, the copies of the other members'.
func Verify(ctx context.Context, files bucket.Bucket, known *Digests, clock func() time.Time) ([]chain.Finding, error) {
	v := &verification{known: known, clock: clock}
	data, crashed, err := readOpenPeriod(ctx, files)
	if err != nil {
		return nil, err
	}
	// Without this, the folder must have every segment.
	open, rest, err := decodeFrame(data)
	if err == nil && len(open.GetLineage()) > 0 && (crashed || len(rest) == 0) {
		v.open = open
	} else if data != nil && !crashed {
		v.find(0, "the file %s, which has its last hour, is not what was written", stoppedName)
	}
	return v.run(ctx, files)
}

// Verify is the function of that name for a log that is open.
func (l *Log) Verify(ctx context.Context, known *Digests) ([]chain.Finding, error) {
	v := &verification{known: known, clock: l.o.Clock, open: l.unwritten()[0]}
	return v.run(ctx, l.files)
}

type verification struct {
	known *Digests
	clock func() time.Time
	// open is the period that follows the folder's own segments. It is nil in a store.
	open     *accesslogv1.Segment
	segments []string
	sums     tallies
	findings []chain.Finding
}

func (v *verification) run(ctx context.Context, files bucket.Bucket) (_ []chain.Finding, err error) {
	v.sums = tallies{}
	v.segments, err = listSegments(ctx, files)
	if err != nil {
		return nil, err
	}
	for _, name := range v.segments {
		f, err := readSegment(ctx, files, name)
		switch {
		case isGone(err): // it has expired meanwhile, or the digest tells
		case isDamaged(err):
			v.sums.of(dayOf(name)).damaged = true
			v.find(v.known.byDay[dayOf(name)].seq, "the segment %s is not what was written", name)
		case err != nil:
			return nil, err
		default:
			sum := v.sums.of(dayOf(name))
			sum.hashes = append(sum.hashes, f.hash()...)
			v.checkPrevious(f.Segment)
		}
	}
	v.checkPrevious(v.open)
	v.checkDigests()
	return v.findings, ctx.Err()
}

// mustHave reports whether a day's segments belong here. A member must have its own, and the one that began the ledger all earlier ones.
func (v *verification) mustHave(d Day) bool {
	own := v.open.GetMember().GetId()
	if own == 0 || d.member == own {
		return true
	}
	isEarlier := d.member == 0 || d.era != eraOf(lineageOf(v.open).Current().Origin())
	return isEarlier && !v.open.GetJoined()
}

func (v *verification) find(seq chain.Seq, format string, args ...any) {
	v.findings = append(v.findings, chain.Finding{Seq: seq, Damage: chain.DamageAccessLog, Detail: "access log: " + fmt.Sprintf(format, args...)})
}

// checkPrevious finds a segment that is gone even if that happened before its day had a digest.
func (v *verification) checkPrevious(s *accesslogv1.Segment) {
	name := s.GetPrevious()
	if !segmentName.MatchString(name) || !v.mustHave(dayOf(name)) || !v.clock().Before(timeOf(s.GetPreviousExpiresAt())) {
		return
	}
	if _, there := slices.BinarySearch(v.segments, name); !there {
		v.find(v.known.byDay[dayOf(name)].seq, "the segment %s is gone, and has not expired", name)
	}
}

func (v *verification) checkDigests() {
	byDay := v.known.byDay
	now := v.clock()
	for _, d := range slices.SortedFunc(maps.Keys(byDay), func(a, b Day) int { return int(byDay[a].seq) - int(byDay[b].seq) }) {
		sum := v.sums.of(d)
		isPartCopy := !v.mustHave(d) && sum.count() < byDay[d].segments
		if sum.damaged || isPartCopy || !sum.contradicts(byDay[d], now) {
			continue
		}
		v.find(byDay[d].seq, "the segments of %s are not those that this entry has the digest of (it counts %d, and there are %d)",
			d.Start.Format(time.DateOnly), byDay[d].segments, sum.count())
	}
}
