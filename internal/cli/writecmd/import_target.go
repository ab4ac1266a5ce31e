package writecmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An ImportTarget is the daemon, and the file of receipts if one was asked for.
type ImportTarget struct {
	Client   *client.Client
	receipts *os.File
	lines    bytes.Buffer
}

func (t *ImportTarget) open(ctx context.Context, conn *connect.Connection, receipts string) (err error) {
	t.Client, err = conn.Connect(ctx)
	if err != nil || receipts == "" {
		return err
	}
	// The file may hold the last copy of an erased fact's salt, so it is never truncated.
	t.receipts, err = os.OpenFile(receipts, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("--receipts: %w", err)
	}
	if t.receiptsAreRegular() {
		return t.receipts.Chmod(0o600)
	}
	return nil
}

// receiptsAreRegular is false for /dev/stdout and the like, whose mode is not ours to change.
func (t *ImportTarget) receiptsAreRegular() bool {
	info, err := t.receipts.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (t *ImportTarget) Begin(ctx context.Context, facts []*client.Fact, after string) func() ([]*client.Receipt, error) {
	var receipts []*client.Receipt
	var early errgroup.Group
	early.Go(func() (err error) {
		receipts, err = t.Client.AppendBatch(ctx, facts, client.After(after))
		return err
	})
	return func() ([]*client.Receipt, error) {
		err := early.Wait()
		// The batch before it was slow, and has landed by now; or else a restore has lost it.
		if errors.Is(err, client.ErrNotFound) && !errors.As(err, new(*client.UploadsLeftError)) {
			receipts, err = t.Client.AppendBatch(ctx, facts, client.After(after))
		}
		if err != nil || t.receipts == nil {
			return receipts, err
		}
		return receipts, t.keep(facts, receipts)
	}
}

// Has asks with a fact that cannot land, since it cites an upload that does not
// exist. A writer's credential cannot read, and learns of ids only by appending.
func (t *ImportTarget) Has(ctx context.Context, id string) (bool, error) {
	probe := &client.Fact{Id: id, Stream: "probe", Type: "probe", PayloadRef: lacunav1.ClaimPrefix + chain.Claim{}.String()}
	_, err := t.Client.Append(ctx, probe)
	switch {
	case errors.Is(err, client.ErrNotFound):
		return false, nil
	case err == nil || errors.Is(err, client.ErrConflict):
		return true, nil
	}
	return false, err
}

// Known asks with a revision that no stream has, which refuses only the facts that are new.
func (t *ImportTarget) Known(ctx context.Context, facts []*client.Fact) ([]*client.Receipt, error) {
	guarded := make([]*client.Fact, len(facts))
	for i, fact := range facts {
		guarded[i] = proto.CloneOf(fact)
		guarded[i].ExpectedRevision = new(uint64(math.MaxUint64))
	}
	receipts, err := t.Client.AppendBatch(ctx, guarded)
	refusal, ok := errors.AsType[*client.Error](err)
	switch {
	case !ok || refusal.Reason != lacunav1.ReasonStaleRevision || errors.As(err, new(*client.UploadsLeftError)):
		return receipts, err
	case refusal.Fact <= 0:
		return nil, nil
	}
	return t.Client.AppendBatch(ctx, guarded[:refusal.Fact])
}

func (t *ImportTarget) keep(facts []*client.Fact, receipts []*client.Receipt) error {
	for i, receipt := range receipts {
		if err := terminal.WriteJSON(&t.lines, present.NewReceiptJSON(facts[i].GetId(), receipt)); err != nil {
			return err
		}
	}
	_, err := t.lines.WriteTo(t.receipts)
	return err
}

func (t *ImportTarget) close() (err error) {
	if t.receipts == nil {
		return nil
	}
	if t.receiptsAreRegular() {
		err = t.receipts.Sync()
	}
	return errors.Join(err, t.receipts.Close())
}
