package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// RestoredError is a seq or a position that a restore has lost, or may have: the
// ledger uses those seqs again for other entries. The call did nothing.
//
// Drop whatever you took from the entries from Resume on, and go on there with
// Origin. The seqs before Resume are the same under both origins.
type RestoredError struct {
	// Origin is the ledger's origin now.
	Origin string
	Resume uint64
}

func (e *RestoredError) Error() string {
	return fmt.Sprintf("the ledger was restored: drop what you have from seq %d on, and resume there with the origin %s", e.Resume, e.Origin)
}

// Under says which origin the seqs in DerivedFrom and Supersedes came with: the
// Origin of their entries or receipts, and of several the oldest.
//
// Without it they count as being from the first origin that this Client met. So
// once the ledger has been restored under a Client, a link to a seq that may have
// been lost fails with a [*RestoredError], and never names the wrong fact.
func Under(origin string) AppendOption { return func(o *appendOptions) { o.origin = origin } }

// noteOrigin keeps the origin of the first response.
func (c *Client) noteOrigin(origin string) {
	if origin != "" && c.first.Load() == nil {
		c.first.CompareAndSwap(nil, new(origin))
	}
}

// firstOrigin returns "" until the daemon has answered.
func (c *Client) firstOrigin() string {
	if origin := c.first.Load(); origin != nil {
		return *origin
	}
	return ""
}

// assumedOrigin returns the origin of a seq that comes with none. A consumer's handler has been told of every restore before its entry.
func (c *Client) assumedOrigin(ctx context.Context) string {
	if h := handlingOf(ctx); h.client == c {
		return h.position.Origin
	}
	return c.firstOrigin()
}

// originOfLinks returns the origin to send with the facts, which only links need.
func (c *Client) originOfLinks(ctx context.Context, facts []*Fact, given string) (string, error) {
	if given != "" || !slices.ContainsFunc(facts, hasLinks) {
		return given, nil
	}
	// Asking first keeps even a Client's first call from being retried across a restore.
	if c.firstOrigin() == "" {
		if _, err := c.identify(ctx); err != nil {
			return "", err
		}
	}
	return c.assumedOrigin(ctx), nil
}

func hasLinks(fact *Fact) bool { return len(fact.GetDerivedFrom()) > 0 || fact.GetSupersedes() != 0 }

// adviseOrigin adds to the refusal of a call that gave no origin how to give one.
func adviseOrigin(err error, given, how string) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok || given != "" || failure.Reason != lacunav1.ReasonRestored {
		return err
	}
	advised := failure.status.Proto()
	advised.Message += "; this client met the ledger before that, so say which origin the seq came with, by " + how
	failure.status = status.FromProto(advised)
	return err
}
