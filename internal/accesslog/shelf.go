package accesslog

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var errPeerFailed = fmt.Errorf("%w: a member stopped answering while its access log was read", fault.ErrUnavailable)

// A shelf is all of a tenant's log that could be reached at one moment: in this folder, and on other members.
type shelf struct {
	files bucket.Bucket
	// names has every segment, and here those in this folder. Both are sorted.
	names, here []string
	// unwritten has the periods in memory of each member that answered, this one too.
	unwritten map[uint64][]*accesslogv1.Segment
	peers     []listedPeer
}

type listedPeer struct {
	Peer
	// listing is nil if it was removed, or did not answer.
	listing *accesslogv1.Listing
}

// absence returns the cause of a gap in the peer's log, or "" if it has answered.
func (p listedPeer) absence() string {
	switch {
	case p.RemovedAt != 0:
		return lacunav1.GapRemoved
	case p.listing == nil:
		return lacunav1.GapUnreachable
	}
	return ""
}

// gather asks the other members at once. With cut they first close their periods.
func (l *Log) gather(ctx context.Context, cut bool) (*shelf, error) {
	// Memory comes first, as in Listing.
	s := &shelf{files: l.files, unwritten: map[uint64][]*accesslogv1.Segment{l.o.Member.GetId(): l.unwritten()}}
	if l.o.Cluster != nil {
		s.peers = askPeers(ctx, l.o.Cluster.Peers(), cut)
	}
	var err error
	s.here, err = listSegments(ctx, l.files)
	if err != nil {
		return nil, err
	}
	s.names = slices.Clone(s.here)
	for _, p := range s.peers {
		if p.listing != nil {
			s.names = append(s.names, p.listing.GetSegments()...)
			s.unwritten[p.GetId()] = p.listing.GetUnwritten()
		}
	}
	slices.Sort(s.names)
	s.names = slices.Compact(s.names)
	return s, ctx.Err()
}

func askPeers(ctx context.Context, peers []Peer, cut bool) []listedPeer {
	listed := make([]listedPeer, len(peers))
	var asking sync.WaitGroup
	for i, p := range peers {
		listed[i].Peer = p
		if p.RemovedAt != 0 {
			continue
		}
		asking.Go(func() {
			// A failure becomes a gap that names the member.
			listing, err := p.Log.Listing(ctx, cut)
			isForeign := func(name string) bool { return !segmentName.MatchString(name) }
			if err == nil && len(listing.GetUnwritten()) > 0 && !slices.ContainsFunc(listing.GetSegments(), isForeign) {
				listed[i].listing = listing
			}
		})
	}
	asking.Wait()
	return listed
}

func (s *shelf) isHere(name string) bool {
	_, found := slices.BinarySearch(s.here, name)
	return found
}

// unreachable names a member that has not answered, if there is one.
func (s *shelf) unreachable() error {
	for _, p := range s.peers {
		if p.absence() == lacunav1.GapUnreachable {
			return fmt.Errorf("member %s does not answer", p.GetName())
		}
	}
	return nil
}

// absence returns why a member has not answered, or "".
func (s *shelf) absence(member uint64) string {
	for _, p := range s.peers {
		if p.GetId() == member {
			return p.absence()
		}
	}
	return ""
}

// read is readSegment. It turns to the other members for a segment that is not here, or not sound.
func (s *shelf) read(ctx context.Context, name string) (file, error) {
	f, failure := readSegment(ctx, s.files, name)
	if !isGone(failure) && !isDamaged(failure) {
		return f, failure
	}
	for _, p := range s.peers {
		if _, has := slices.BinarySearch(p.listing.GetSegments(), name); !has {
			continue
		}
		encoded, err := p.Log.File(ctx, name)
		if err != nil {
			failure = fmt.Errorf("%w: %s: %s", errPeerFailed, p.GetName(), err.Error())
			continue
		}
		f, err = decodeWhole(encoded)
		if err == nil && nameOf(f.Segment) == name {
			return f, nil
		}
	}
	return file{}, failure
}

// isUnwritten reports whether a segment was written after its member's periods were taken from memory, and so is one of them or later.
func (s *shelf) isUnwritten(segment *accesslogv1.Segment) bool {
	periods := s.unwritten[segment.GetMember().GetId()]
	return len(periods) > 0 && segment.GetFrom() >= periods[0].GetFrom() && lineageOf(segment).Current() == lineageOf(periods[0]).Current()
}

// hasWholeDay reports whether no other segment of a day can turn up.
func (s *shelf) hasWholeDay(d Day) bool {
	periods := s.unwritten[d.member]
	if len(periods) == 0 {
		// Its writer is away, or is no member. Any member may have copies that the others lack.
		return s.unreachable() == nil
	}
	if opened := periods[0].GetOpenedAt(); opened != 0 {
		return opened >= d.end().UnixNano()
	}
	return periods[0].GetTo() >= d.end().UnixNano()
}
