package tiles

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

const (
	checkpointName    = "checkpoint"
	maxCheckpointSize = 1 << 20
	// parallelPuts is how many files travel at once. A bundle may be 16 MiB.
	parallelPuts = 4
)

// These are as C2SP tlog-tiles asks. They leave out "public", which would let a shared cache keep what needs a credential.
var (
	checkpointHeaders = bucket.Headers{ContentType: "text/plain; charset=utf-8", CacheControl: "no-cache"}
	tileHeaders       = bucket.Headers{ContentType: "application/octet-stream", CacheControl: "max-age=31536000, immutable"}
)

// SignedLog is a Log that can check its entries, and tell its own checkpoints from others.
type SignedLog interface {
	Log
	Key() string
	CheckOwnCheckpoint(chain.Checkpoint) error
	Entries(ctx context.Context, from, to chain.Seq) iter.Seq2[*chain.Entry, error]
}

// Publish brings a bucket up to a checkpoint of the ledger. The checkpoint goes
// last, so a reader finds every tile that it needs, and a failure loses nothing.
func Publish(ctx context.Context, l SignedLog, to bucket.Bucket, signed []byte) error {
	next, err := chain.ReadCheckpoint(signed)
	if err != nil {
		return err
	}
	var last chain.Checkpoint
	published, err := bucket.Read(ctx, to, checkpointName, maxCheckpointSize)
	if err == nil {
		// Overwriting another log's tiles would show its auditors a fork.
		last, err = chain.OpenCheckpoint(published, l.Key())
		if err != nil {
			return errors.New("the location holds the log of another origin; each ledger, and each restore of it, needs one of its own")
		}
		if err := l.CheckOwnCheckpoint(last); err != nil {
			return fmt.Errorf("the published log is left as it is: %w", err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if last.Size > next.Size || bytes.Equal(published, signed) {
		return nil
	}

	// A tile is never written again, so no damaged entry may get into one.
	for _, err := range l.Entries(ctx, last.Size>>height<<height, next.Size) {
		if err != nil {
			return err
		}
	}

	group, putting := errgroup.WithContext(ctx)
	group.SetLimit(parallelPuts)
	for path := range Added(last.Size, next.Size) {
		if putting.Err() != nil {
			break
		}
		group.Go(func() error {
			data, err := Read(putting, l, path)
			if err != nil {
				return err
			}
			return bucket.Write(putting, bucket.Served(to, tileHeaders), path, data)
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	return bucket.Write(ctx, bucket.Served(to, checkpointHeaders), checkpointName, signed)
}
