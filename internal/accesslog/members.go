package accesslog

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
)

// Membership says whose log it is in a cluster. It is zero for a single daemon.
type Membership struct {
	Member *accesslogv1.Member
	// Joined says that the ledger began on another member.
	Joined  bool
	Cluster Cluster
}

// Cluster is what a log needs of the other members. Neither method waits.
type Cluster interface {
	// Peers returns them, and those that were removed.
	Peers() []Peer
	// LedUntil returns when another member last took the lead from this one, or 0.
	LedUntil() int64
}

// A Peer is another member.
type Peer struct {
	*accesslogv1.Member
	// RemovedAt is 0 while it is a member. Only then does it have a Log.
	RemovedAt int64
	Log       Remote
}

// Remote is a [Log] on another machine.
type Remote interface {
	Listing(ctx context.Context, cut bool) (*accesslogv1.Listing, error)
	File(ctx context.Context, name string) ([]byte, error)
}

// Listing tells another member what this log has. With cut it first closes the current period.
func (l *Log) Listing(ctx context.Context, cut bool) (*accesslogv1.Listing, error) {
	// What cannot be written is among the unwritten, and Failure says why.
	if cut {
		_ = l.Cut()
	} else {
		_ = l.Flush()
	}
	// Memory comes first: what leaves it meanwhile is then in the folder too, and not in neither.
	unwritten := l.unwritten()
	segments, err := listSegments(ctx, l.files)
	return &accesslogv1.Listing{Segments: segments, Unwritten: unwritten}, err
}

// File returns a segment for another member, or nil if it is gone or damaged.
func (l *Log) File(ctx context.Context, name string) ([]byte, error) {
	if !segmentName.MatchString(name) {
		return nil, fmt.Errorf("%.64q is not the name of a segment", name)
	}
	f, err := readSegment(ctx, l.files, name)
	if isGone(err) || isDamaged(err) {
		return nil, nil
	}
	return f.encoded, err
}

// Lead comes before this member's first answer as the leader, with all leads up to its own. With nil it ends that.
func (l *Log) Lead(leads []*accesslogv1.Lead) {
	began := l.o.Began[len(l.o.Began)-1].UnixNano()
	var inEra []*accesslogv1.Lead
	for _, lead := range leads {
		if lead.GetTo() == 0 || lead.GetTo() > began {
			lead = proto.CloneOf(lead)
			lead.From = max(lead.GetFrom(), began)
			inEra = append(inEra, lead)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leads = inEra
}

// closeAfterLead puts all of a lead that has ended into segments. The others can
// then copy them, and a later crash or loss of this member leaves no gap in it.
func (l *Log) closeAfterLead() {
	if l.o.Cluster == nil {
		return
	}
	until := l.o.Cluster.LedUntil()
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.advance()
	if l.current.head.GetFrom() < until && until <= now {
		l.closeEarly(true)
	}
}

// Collect copies the segments that only other members have, so that they outlive any one machine.
// With cut those first close their periods. It reports whether every member answered.
func (l *Log) Collect(ctx context.Context, known *Digests, cut bool) (fromAll bool, _ error) {
	all, err := l.gather(ctx, cut)
	if err != nil {
		return false, err
	}
	for _, name := range all.names {
		if all.isHere(name) {
			continue
		}
		f, err := all.read(ctx, name)
		switch {
		case errors.Is(err, errPeerFailed):
			return false, nil
		case isGone(err), err == nil && l.hasExpired(name, f, known):
			continue
		case err == nil:
			err = bucket.Write(ctx, l.files, pathOf(name), f.encoded)
		}
		if err != nil {
			return false, err
		}
	}
	return len(all.peers) > 0 && all.unreachable() == nil, nil
}
