package replicas

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// largePart is the most of a large blob in one message.
const largePart = 256 << 10

// Service returns what answers the other members' fetches.
func (s *Set) Service() clusterv1.ReplicaServiceServer { return service{set: s} }

type service struct {
	clusterv1.UnimplementedReplicaServiceServer
	set *Set
}

// use runs do with a ledger, which is not closed meanwhile.
func (s service) use(named *clusterv1.Ledger, do func(*replica, *ledger.Ledger) error) error {
	r := s.set.getOrAdd(named.GetTenant())
	if !r.served.Load() {
		r.fetching.Lock()
		defer r.fetching.Unlock()
		if _, err := r.open(); err != nil {
			return err
		}
	}
	l := r.ledger.Load()
	if !hasID(l, named.GetId()) {
		return errors.New("the member has another ledger of this name")
	}
	err := do(r, l)
	if errors.Is(err, fault.ErrDamaged) || blobstore.IsLoss(err) {
		// A member that is behind asks only the leader, which now hands over.
		r.damaged.Store(true)
	}
	return err
}

func (s service) GetSigningKey(_ context.Context, req *clusterv1.GetSigningKeyRequest) (*clusterv1.GetSigningKeyResponse, error) {
	response := new(clusterv1.GetSigningKeyResponse)
	return response, s.use(req.GetLedger(), func(_ *replica, l *ledger.Ledger) error {
		response.Key = l.Keys().SigningKey()
		response.Leased = uint64(l.Keys().End())
		return nil
	})
}

func (s service) ReadSecrets(req *clusterv1.ReadSecretsRequest, stream grpc.ServerStreamingServer[clusterv1.ReadSecretsResponse]) error {
	return s.use(req.GetLedger(), func(_ *replica, l *ledger.Ledger) error {
		if uint64(l.Keys().End()) < req.GetNeeded() {
			return errors.New("the member lacks those secrets")
		}
		for first, secrets := range l.Keys().Deliveries(chain.BlobNumber(req.GetFirst())) {
			if err := stream.Send(&clusterv1.ReadSecretsResponse{First: uint64(first), Secrets: secrets}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s service) ReadChain(req *clusterv1.ReadChainRequest, stream grpc.ServerStreamingServer[clusterv1.ReadChainResponse]) error {
	return s.use(req.GetLedger(), func(_ *replica, l *ledger.Ledger) error {
		if uint64(l.Size()) < req.GetTo() {
			return fmt.Errorf("the member has %d of %d entries", l.Size(), req.GetTo())
		}
		return l.Export(stream.Context(), chain.Seq(req.GetFrom()), chain.Seq(req.GetTo()), req.GetWithDamage(),
			func(entries [][]byte, blobs []byte) error {
				return stream.Send(&clusterv1.ReadChainResponse{Entries: entries, Blobs: blobs})
			})
	})
}

// ReadLarge answers DATA_LOSS for a file that is damaged or lost.
func (s service) ReadLarge(req *clusterv1.ReadLargeRequest, stream grpc.ServerStreamingServer[clusterv1.ReadLargeResponse]) error {
	err := s.use(req.GetLedger(), func(r *replica, l *ledger.Ledger) error {
		t, _ := r.standing()
		file, gone, err := l.ExportLarge(stream.Context(), chain.BlobNumber(req.GetNumber()))
		wasSwept := errors.Is(err, fault.ErrNotFound) && req.GetNumber() < t.GetClosed()
		if gone || wasSwept {
			return nil
		}
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.CopyBuffer(largeSender{stream}, struct{ io.Reader }{file}, make([]byte, largePart))
		return err
	})
	if blobstore.IsLoss(err) {
		return status.Error(codes.DataLoss, fmt.Sprintf("the member's file of blob %d: %v", req.GetNumber(), err))
	}
	return err
}

type largeSender struct {
	stream grpc.ServerStreamingServer[clusterv1.ReadLargeResponse]
}

func (s largeSender) Write(p []byte) (int, error) {
	return len(p), s.stream.Send(&clusterv1.ReadLargeResponse{Data: p})
}

func (s service) Prefetch(ctx context.Context, req *clusterv1.PrefetchRequest) (*clusterv1.PrefetchResponse, error) {
	r := s.set.get(req.GetLedger().GetTenant())
	if r == nil || !r.served.Load() {
		return nil, errors.New("the member does not have the tenant yet")
	}
	from := source{set: s.set, member: req.GetFrom(), term: s.set.node.Load().View().Term}
	return new(clusterv1.PrefetchResponse), r.fetchLarge(ctx, from, r.ledger.Load(), chain.BlobNumber(req.GetNumber()))
}
