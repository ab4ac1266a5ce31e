package tenant

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

const (
	// A member that does not list its log in listingWait counts as unreachable. segmentWait bounds one file.
	listingWait = 5 * time.Second
	segmentWait = time.Minute
)

func (t *Tenant) accessMembership() accesslog.Membership {
	if t.cluster == nil {
		return accesslog.Membership{}
	}
	return accesslog.Membership{Member: logMember(t.cluster.Self()), Joined: t.Ledger.IsFetched(), Cluster: otherLogs{t.cluster, t.Name}}
}

func logMember(m *clusterv1.Member) *accesslogv1.Member {
	return &accesslogv1.Member{Id: m.GetId(), Name: m.GetName()}
}

// leadAccesses tells the log who has led, for as long as the tenant has its duties.
func (t *Tenant) leadAccesses() {
	var leads []*accesslogv1.Lead
	for _, lead := range t.cluster.Leads() {
		member := &accesslogv1.Member{Id: lead.GetMember(), Name: lead.GetName()}
		leads = append(leads, &accesslogv1.Lead{Member: member, From: lead.GetFrom(), To: lead.GetTo()})
	}
	t.Accesses.Lead(leads)
	t.onClose(func() error {
		t.Accesses.Lead(nil)
		return nil
	})
}

// startCollecting starts the job that copies the other members' segments, and removes those that have expired.
func (s *Set) startCollecting(t *Tenant) {
	retry := firstRetry
	t.repeat(accessCopiesFailed, func(ctx context.Context) (time.Duration, error) {
		known, err := accesslog.ReadDigests(ctx, t.Ledger.State)
		if err != nil {
			return accessUpkeepPause, err
		}
		var expiry error
		// The leader's own upkeep does this, and learns by it that the stores are due.
		if now := s.Get(t.Name); now == nil || !now.hasDuties() {
			_, expiry = t.Accesses.Expire(ctx, known)
		}
		// The reserve is for erasures.
		if err := s.Reserve.Hold(); err != nil {
			return accessUpkeepPause, errors.Join(expiry, err)
		}
		fromAll, err := t.Accesses.Collect(ctx, known, false)
		if !fromAll {
			pause := retry
			retry = min(2*retry, accessUpkeepPause)
			return pause, errors.Join(expiry, err)
		}
		retry = firstRetry
		return accessUpkeepPause, errors.Join(expiry, err)
	})
}

// BeforeRemoval copies the other members' access logs, so that one which still answers takes none of it away.
func (h *Host) BeforeRemoval(ctx context.Context) {
	var copying sync.WaitGroup
	for _, t := range h.set.All() {
		copying.Go(func() {
			known, err := accesslog.ReadDigests(ctx, t.Ledger.State)
			if err == nil {
				_, err = t.Accesses.Collect(ctx, known, true)
			}
			t.report(accessCopiesFailed, err)
		})
	}
	copying.Wait()
}

// otherLogs is the cluster as one tenant's access log sees it.
type otherLogs struct {
	cluster *cluster.Cluster
	tenant  string
}

func (o otherLogs) Peers() (peers []accesslog.Peer) {
	members, removed := o.cluster.Members()
	for _, m := range members {
		if m.GetId() != o.cluster.Self().GetId() {
			peers = append(peers, accesslog.Peer{Member: logMember(m), Log: otherLog{o, m.GetId()}})
		}
	}
	for _, m := range removed {
		peers = append(peers, accesslog.Peer{Member: logMember(m), RemovedAt: m.GetRemovedAt()})
	}
	return peers
}

func (o otherLogs) LedUntil() int64 {
	for _, lead := range slices.Backward(o.cluster.Leads()) {
		if lead.GetMember() == o.cluster.Self().GetId() && lead.GetTo() != 0 {
			return lead.GetTo()
		}
	}
	return 0
}

type otherLog struct {
	otherLogs
	member uint64
}

func (o otherLog) Listing(ctx context.Context, cut bool) (*accesslogv1.Listing, error) {
	conn, err := o.cluster.Dial(o.member)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, listingWait)
	defer cancel()
	listed, err := clusterv1.NewTenantServiceClient(conn).ListSegments(ctx, &clusterv1.ListSegmentsRequest{Tenant: o.tenant, Cut: cut})
	return listed.GetListing(), err
}

func (s peerService) ListSegments(ctx context.Context, req *clusterv1.ListSegmentsRequest) (*clusterv1.ListSegmentsResponse, error) {
	t, err := s.tenant(req.GetTenant())
	if err != nil {
		return nil, err
	}
	listing, err := t.Accesses.Listing(ctx, req.GetCut())
	return &clusterv1.ListSegmentsResponse{Listing: listing}, err
}

func (o otherLog) File(ctx context.Context, name string) ([]byte, error) {
	conn, err := o.cluster.Dial(o.member)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, segmentWait)
	defer cancel()
	read, err := clusterv1.NewTenantServiceClient(conn).ReadSegment(ctx, &clusterv1.ReadSegmentRequest{Tenant: o.tenant, Name: name})
	return read.GetFile(), err
}

func (s peerService) ReadSegment(ctx context.Context, req *clusterv1.ReadSegmentRequest) (*clusterv1.ReadSegmentResponse, error) {
	t, err := s.tenant(req.GetTenant())
	if err != nil {
		return nil, err
	}
	file, err := t.Accesses.File(ctx, req.GetName())
	return &clusterv1.ReadSegmentResponse{File: file}, err
}
