package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

const (
	// parallelPuts is how many shards travel to S3 at once.
	parallelPuts = 8
	shardsAtOnce = 4 * parallelPuts
	putGrace     = 10 * time.Second
	// shreddingWait is how long a rewrite waits for a shredding under way in its shard.
	shreddingWait = 5 * time.Second
)

// split yields the stretches of numbers in which each is together with the one before.
func split(numbers []chain.BlobNumber, together func(a, b chain.BlobNumber) bool) iter.Seq[[]chain.BlobNumber] {
	return func(yield func([]chain.BlobNumber) bool) {
		for len(numbers) > 0 {
			n := 1
			for n < len(numbers) && together(numbers[n-1], numbers[n]) {
				n++
			}
			if !yield(numbers[:n]) {
				return
			}
			numbers = numbers[n:]
		}
	}
}

func sameShard(a, b chain.BlobNumber) bool { return snapstore.ShardOf(a) == snapstore.ShardOf(b) }
func adjacent(a, b chain.BlobNumber) bool  { return b == a+1 }

// overwrite changes slots of a folder in place: unlinking a file would leave its
// secrets in free blocks. It writes zeros even over zeros, since an earlier sync
// of those may have failed.
func (kw *keysWriter) overwrite(folder bucket.Folder, numbers []chain.BlobNumber, destroy bool) error {
	if !destroy {
		if err := folder.Disk.MkdirAll(folder.Path(snapstore.SecretsFolder)); err != nil {
			return err
		}
	}
	for some := range split(numbers, sameShard) {
		path := folder.Path(snapstore.ShardOf(some[0]).Name(false))
		f, err := folder.Disk.Open(path, false)
		if errors.Is(err, fs.ErrNotExist) && destroy {
			continue
		} else if errors.Is(err, fs.ErrNotExist) {
			f, err = folder.Disk.Create(path)
		}
		if err != nil {
			return err
		}
		if err := errors.Join(kw.overwriteIn(f, some, destroy), f.Close()); err != nil {
			return err
		}
	}
	if destroy {
		return nil
	}
	return folder.SyncNames(snapstore.SecretsFolder)
}

func (kw *keysWriter) overwriteIn(f *durable.File, numbers []chain.BlobNumber, destroy bool) error {
	secrets := make([]byte, snapstore.ShardSize)
	defer clear(secrets)
	if !destroy {
		kw.blobs.ExportSecrets(secrets, snapstore.ShardOf(numbers[0]).First())
		// Only a scrub writes zeros: what the keyring has lost, the store may still have.
		numbers = slices.DeleteFunc(slices.Clone(numbers), func(number chain.BlobNumber) bool { return snapstore.IsZero(secrets, number) })
	}
	for run := range split(numbers, adjacent) {
		n, err := f.WriteAt(secrets[snapstore.Offset(run[0]):][:len(run)*snapstore.SecretSize], int64(snapstore.Offset(run[0])))
		kw.written += int64(n)
		if err != nil {
			return err
		}
	}
	return f.Sync()
}

// rewrite replaces encrypted shards with what the keyring has now. The daemon cannot
// read them back, having only the recipients.
func (kw *keysWriter) rewrite(ctx context.Context, shards []snapstore.Shard) error {
	for some := range slices.Chunk(shards, shardsAtOnce) {
		sealed, err := kw.encryptAll(ctx, some)
		if err != nil {
			// A damaged keyring calls for a restore, which must know of the erasure.
			return errors.Join(err, kw.writeList(ctx))
		}
		// They lack what was shredded up to this moment, so that is listed first.
		shredded, err := kw.unlistedShredding(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(some, func(s snapstore.Shard) bool { return shredded[s] }) {
			if err := kw.writeList(ctx); err != nil {
				return err
			}
		}
		if err := kw.put(ctx, sealed); err != nil {
			return err
		}
	}
	return nil
}

type sealedShard struct {
	snapstore.Shard
	content []byte
}

func (kw *keysWriter) encryptAll(ctx context.Context, shards []snapstore.Shard) (sealed []sealedShard, _ error) {
	recipients, err := parseRecipients(kw.own.Recipients)
	if err != nil {
		return nil, err
	}
	for _, s := range shards {
		content, err := kw.encrypt(ctx, s, recipients)
		if err != nil {
			return nil, err
		}
		sealed = append(sealed, sealedShard{s, content})
	}
	return sealed, nil
}

func (kw *keysWriter) put(ctx context.Context, sealed []sealedShard) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if kw.newRecipients {
		if err := kw.sign(ctx); err != nil {
			return err
		}
	}
	// The shards lack what the manifest lists as shredded, and an interrupted writer may not have synced its name.
	if !kw.signed {
		if err := syncNames(kw.keys, snapstore.ManifestsFolder); err != nil {
			return err
		}
	}
	// A write that is abandoned may land after the scrub that follows it, so one under way gets time to end.
	putting, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(putGrace, abandon) })()
	var group errgroup.Group
	group.SetLimit(parallelPuts)
	for _, s := range sealed {
		kw.written += int64(len(s.content))
		group.Go(func() error { return snapstore.WriteSealedShard(putting, kw.keys, s.Shard, s.content) })
	}
	return group.Wait()
}

// confirmSecrets holds each secret of a shard against the check that the chain has of it.
func (kw *keysWriter) confirmSecrets(ctx context.Context, s snapstore.Shard, secrets []byte) error {
	var numbers []chain.BlobNumber
	for number := s.First(); number < (s + 1).First(); number++ {
		if !snapstore.IsZero(secrets, number) {
			numbers = append(numbers, number)
		}
	}
	cited, err := kw.state.FindBlobs(ctx, numbers)
	if err != nil {
		return err
	}
	for number, blob := range cited {
		if blobstore.KeyCheck(snapstore.SecretIn(secrets, number)) == blob.KeyCheck {
			continue
		}
		// If the secret opens its blob, the damage is the entry's.
		if _, _, err := kw.blobs.NewExporter().Append(nil, number); err != nil {
			return fmt.Errorf("the secret of blob %d of entry %d is damaged in the keyring, and the store may have the last good copy; "+
				"restore from the store, or erase that entry's fact", number, blob.Seq)
		}
	}
	return nil
}

// export returns a shard as the keyring has it, to take the place of the store's.
func (kw *keysWriter) export(ctx context.Context, s snapstore.Shard) ([]byte, error) {
	secrets := make([]byte, snapstore.ShardSize)
	deadline := time.Now().Add(shreddingWait)
	for !kw.blobs.ExportSecrets(secrets, s.First()) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the keyring lacks a secret among blobs %d to %d, and the store may have the last copy; "+
				"`lacuna verify --deep` names the fact", s.First(), (s+1).First()-1)
		}
		time.Sleep(shreddingWait / 500)
	}
	return secrets, nil
}

func (kw *keysWriter) encrypt(ctx context.Context, s snapstore.Shard, recipients []age.Recipient) ([]byte, error) {
	secrets, err := kw.export(ctx, s)
	if err != nil {
		return nil, err
	}
	defer clear(secrets)
	if err := kw.confirmSecrets(ctx, s, secrets); err != nil {
		return nil, err
	}
	used := (len(bytes.TrimRight(secrets, "\x00")) + snapstore.SecretSize - 1) / snapstore.SecretSize * snapstore.SecretSize
	sealed, err := age.EncryptReader(bytes.NewReader(secrets[:used]), recipients...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(sealed)
}

// parseRecipients reads age recipients. Its errors quote none, in case one is an identity.
func parseRecipients(lines []string) ([]age.Recipient, error) {
	if len(lines) == 0 {
		return nil, errors.New("a keys half on S3 is encrypted, and needs at least one age recipient in snapshots.recipients")
	}
	recipients, err := age.ParseRecipients(strings.NewReader(strings.Join(lines, "\n"))) //nolint:staticcheck // the operator chooses
	if err != nil {
		return nil, errors.New("snapshots.recipients holds something that is not an age public key (age1…)")
	}
	if _, err := age.Encrypt(io.Discard, recipients...); err != nil {
		return nil, fmt.Errorf("snapshots.recipients: %w", err)
	}
	return recipients, nil
}
