package replicas

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/state"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

var errNoLedger = errors.New("its folder holds no ledger")

// A source is the member that another fetches from, during a term. That is the leader, unless a copy is being mended.
type source struct {
	set          *Set
	member, term uint64
}

// call runs do until it returns, or until a later term has begun.
func (s source) call(ctx context.Context, do func(context.Context, clusterv1.ReplicaServiceClient) error) error {
	conn, err := s.set.options.Dial(s.member)
	if err != nil {
		return err
	}
	ctx, cancel := s.set.node.Load().While(ctx, func(v consensus.View) bool { return v.Term <= s.term })
	defer cancel()
	return do(ctx, clusterv1.NewReplicaServiceClient(conn))
}

func (r *replica) options() ledger.Options {
	o := r.set.options.Host.LedgerOptions(r.name)
	o.Cluster = r
	return o
}

func (r *replica) named(l *ledger.Ledger) *clusterv1.Ledger {
	id := l.ID()
	return &clusterv1.Ledger{Tenant: r.name, Id: id[:]}
}

// open returns the ledger that the folder has. It is called with fetching held.
func (r *replica) open() (*ledger.Ledger, error) {
	if l := r.ledger.Load(); l != nil {
		return l, nil
	}
	o := r.options()
	if ledger.HasLostChain(o) {
		return nil, fmt.Errorf("%w: its chain's file is missing", ledger.ErrUnopened)
	}
	if !ledger.Exists(o.Dir) {
		return nil, errNoLedger
	}
	l, err := r.set.options.Host.OpenLedger(o)
	if err != nil {
		return nil, err
	}
	r.ledger.Store(l)
	return l, nil
}

// fetchAll makes the ledger durably have all that a state says.
func (r *replica) fetchAll(ctx context.Context, from source, t *clusterv1.Tenant) error {
	r.fetching.Lock()
	defer r.fetching.Unlock()
	l, err := r.openOrCreate(ctx, from, t)
	if err != nil {
		return err
	}
	if err := r.fetchSecrets(ctx, from, l, t.GetCited()); err != nil {
		return err
	}
	// A first copy takes the leader's damage too, or one bad sector would keep every new member out.
	isFirst := !r.served.Load()
	if uint64(l.Size()) < t.GetSize() {
		r.mustReopen = isFirst
		if err := r.fetchChain(ctx, from, l, t.GetSize(), isFirst); err != nil {
			return err
		}
	}
	if err := l.Flush(); err != nil || !r.mustReopen {
		return err
	}
	// Opening finds the names that did not come, and the place in the tier.
	if err := r.closeLedger(); err != nil {
		return err
	}
	_, err = r.open()
	return err
}

// openOrCreate replaces a ledger of the same name whose creation was never committed.
func (r *replica) openOrCreate(ctx context.Context, from source, t *clusterv1.Tenant) (*ledger.Ledger, error) {
	l, err := r.open()
	switch {
	case err == nil && hasID(l, t.GetLedger()):
		return l, nil
	case err != nil && !errors.Is(err, errNoLedger):
		return nil, err
	case r.served.Load():
		return nil, errors.New("the leader has another ledger of this name")
	}
	if err := r.discard(); err != nil {
		return nil, err
	}
	err = from.call(ctx, func(ctx context.Context, peer clusterv1.ReplicaServiceClient) error {
		got, err := peer.GetSigningKey(ctx, &clusterv1.GetSigningKeyRequest{Ledger: &clusterv1.Ledger{Tenant: r.name, Id: t.GetLedger()}})
		if err != nil {
			return err
		}
		var exposed chain.BlobNumber
		if had, _ := r.standing(); had != nil {
			exposed = chain.BlobNumber(got.GetLeased())
		}
		return ledger.CreateEmpty(r.options(), ledgerIDOf(t), got.GetKey(), fmt.Sprintf("-%016x", r.set.options.ID), exposed)
	})
	if err != nil {
		return nil, err
	}
	return r.open()
}

// discard is called with fetching held, for a ledger that is not served.
func (r *replica) discard() error {
	if err := r.closeLedger(); err != nil {
		return err
	}
	return ledger.DiscardUnused(r.options(), accesslog.Folder)
}

// fetchSecrets gets all that the leader has, unless the keyring has the slots before needed.
func (r *replica) fetchSecrets(ctx context.Context, from source, l *ledger.Ledger, needed uint64) error {
	first := uint64(l.Keys().End())
	if first >= needed {
		return nil
	}
	return from.call(ctx, func(ctx context.Context, peer clusterv1.ReplicaServiceClient) error {
		stream, err := peer.ReadSecrets(ctx, &clusterv1.ReadSecretsRequest{Ledger: r.named(l), First: first, Needed: needed})
		if err != nil {
			return err
		}
		return each(stream.Recv, func(part *clusterv1.ReadSecretsResponse) error {
			return l.Keys().Deliver(chain.BlobNumber(part.GetFirst()), part.GetSecrets())
		})
	})
}

func (r *replica) fetchChain(ctx context.Context, from source, l *ledger.Ledger, to uint64, withDamage bool) error {
	next := l.Size()
	return from.call(ctx, func(ctx context.Context, peer clusterv1.ReplicaServiceClient) error {
		stream, err := peer.ReadChain(ctx, &clusterv1.ReadChainRequest{Ledger: r.named(l), From: uint64(next), To: to, WithDamage: withDamage})
		if err != nil {
			return err
		}
		return each(stream.Recv, func(part *clusterv1.ReadChainResponse) error {
			for number, sealed := range blobstore.AliasedEnvelopes(part.GetBlobs()) {
				if !blobstore.IsLarge(sealed) {
					continue
				}
				err := r.fetchLarge(ctx, from, l, number)
				if err != nil && (!withDamage || status.Code(err) != codes.DataLoss) {
					return err
				}
			}
			if err := l.AwaitRoom(ctx); err != nil {
				return err
			}
			first := next
			next += chain.Seq(len(part.GetEntries()))
			return l.Receive(first, state.Group{Entries: part.GetEntries(), Blobs: [][]byte{part.GetBlobs()}})
		})
	})
}

// fetchLarge gets the file of a large blob, unless the ledger has it or the cluster has shredded it.
func (r *replica) fetchLarge(ctx context.Context, from source, l *ledger.Ledger, number chain.BlobNumber) error {
	blobs := l.Blobs()
	isDestroyed := func() bool { return number < l.Keys().End() && !blobs.HasSecret(number) }
	_, err, _ := r.files.Do(fmt.Sprint(number), func() (any, error) {
		has, err := blobs.HasChunks(number)
		switch {
		case err != nil || isDestroyed():
			return nil, err
		case has:
			return nil, blobs.KeepChunks(number)
		}
		err = from.call(ctx, func(ctx context.Context, peer clusterv1.ReplicaServiceClient) error {
			return r.receiveLarge(ctx, peer, l, number)
		})
		if err == nil && isDestroyed() { // meanwhile, so nothing else would remove the file
			err = blobs.Abandon([]chain.BlobNumber{number})
		}
		return nil, err
	})
	return err
}

func (r *replica) receiveLarge(ctx context.Context, peer clusterv1.ReplicaServiceClient, l *ledger.Ledger, number chain.BlobNumber) error {
	stream, err := peer.ReadLarge(ctx, &clusterv1.ReadLargeRequest{Ledger: r.named(l), Number: uint64(number)})
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	return l.Blobs().ReceiveChunks(number, func(file io.Writer) error {
		write := func(part *clusterv1.ReadLargeResponse) error {
			_, err := file.Write(part.GetData())
			return err
		}
		if err := write(first); err != nil {
			return err
		}
		return each(stream.Recv, write)
	})
}

// each calls do for every further message of a stream.
func each[Message any](receive func() (Message, error), do func(Message) error) error {
	for {
		message, err := receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := do(message); err != nil {
			return err
		}
	}
}
