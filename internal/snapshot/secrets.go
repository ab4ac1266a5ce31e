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
)

// A shard is an array of secrets by blob number. It may end early, and zeros are
// no secret. Its size is what a scrub on S3 rewrites for one blob.
type shard uint64

const (
	shardSlots    = 1 << 12
	secretSize    = blobstore.SecretSize
	shardSize     = shardSlots * secretSize
	secretsFolder = "secrets"
	// parallelPuts is how many shards travel to S3 at once.
	parallelPuts = 8
	shardsAtOnce = 4 * parallelPuts
	putGrace     = 10 * time.Second
	// shreddingWait is how long a rewrite waits for a shredding under way in its shard.
	shreddingWait = 5 * time.Second
)

func shardOf(number chain.BlobNumber) shard { return shard(number / shardSlots) }
func (s shard) first() chain.BlobNumber     { return chain.BlobNumber(s) * shardSlots }

func (s shard) name(encrypted bool) string {
	name := fmt.Sprintf("%s/%08d", secretsFolder, s)
	if encrypted {
		name += ".age"
	}
	return name
}

// offset returns where in its shard a blob's secret is.
func offset(number chain.BlobNumber) int { return int(number%shardSlots) * secretSize }

// secretIn returns a blob's secret from its shard, which may end before it.
func secretIn(shard []byte, number chain.BlobNumber) (secret [secretSize]byte) {
	copy(secret[:], shard[min(offset(number), len(shard)):])
	return secret
}

func isZero(shard []byte, number chain.BlobNumber) bool {
	return secretIn(shard, number) == [secretSize]byte{}
}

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

func sameShard(a, b chain.BlobNumber) bool { return shardOf(a) == shardOf(b) }
func adjacent(a, b chain.BlobNumber) bool  { return b == a+1 }

// overwrite changes slots of a folder in place: unlinking a file would leave its
// secrets in free blocks. It writes zeros even over zeros, since an earlier sync
// of those may have failed.
func (v *visit) overwrite(folder bucket.Folder, numbers []chain.BlobNumber, destroy bool) error {
	if !destroy {
		if err := folder.Disk.MkdirAll(folder.Path(secretsFolder)); err != nil {
			return err
		}
	}
	for some := range split(numbers, sameShard) {
		path := folder.Path(shardOf(some[0]).name(false))
		f, err := folder.Disk.Open(path, false)
		if errors.Is(err, fs.ErrNotExist) && destroy {
			continue
		} else if errors.Is(err, fs.ErrNotExist) {
			f, err = folder.Disk.Create(path)
		}
		if err != nil {
			return err
		}
		if err := errors.Join(v.overwriteIn(f, some, destroy), f.Close()); err != nil {
			return err
		}
	}
	if destroy {
		return nil
	}
	return folder.Settle(secretsFolder)
}

func (v *visit) overwriteIn(f *durable.File, numbers []chain.BlobNumber, destroy bool) error {
	secrets := make([]byte, shardSize)
	defer clear(secrets)
	if !destroy {
		v.l.Blobs().ExportSecrets(secrets, shardOf(numbers[0]).first())
		// Only a scrub writes zeros: what the keyring has lost, the store may still have.
		numbers = slices.DeleteFunc(slices.Clone(numbers), func(number chain.BlobNumber) bool { return isZero(secrets, number) })
	}
	for run := range split(numbers, adjacent) {
		n, err := f.WriteAt(secrets[offset(run[0]):][:len(run)*secretSize], int64(offset(run[0])))
		if v.written += int64(n); err != nil {
			return err
		}
	}
	return f.Sync()
}

// rewrite replaces shards on S3 with what the keyring has now. The daemon cannot
// read them back, having only the recipients.
func (v *visit) rewrite(ctx context.Context, shards []shard) error {
	for some := range slices.Chunk(shards, shardsAtOnce) {
		sealed, err := v.encryptAll(ctx, some)
		if err != nil {
			// A damaged keyring calls for a restore, which must know of the erasure.
			return errors.Join(err, v.announce(ctx))
		}
		// They lack what was shredded up to this moment, so that is listed first.
		shredded, err := v.unlistedShredding(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(some, func(s shard) bool { return shredded[s] }) {
			if err := v.announce(ctx); err != nil {
				return err
			}
		}
		if err := v.put(ctx, sealed); err != nil {
			return err
		}
	}
	return nil
}

type sealedShard struct {
	shard
	content []byte
}

func (v *visit) encryptAll(ctx context.Context, shards []shard) (sealed []sealedShard, _ error) {
	recipients, err := parseRecipients(v.own.Recipients)
	if err != nil {
		return nil, err
	}
	for _, s := range shards {
		content, err := v.encrypt(ctx, s, recipients)
		if err != nil {
			return nil, err
		}
		sealed = append(sealed, sealedShard{s, content})
	}
	return sealed, nil
}

func (v *visit) put(ctx context.Context, sealed []sealedShard) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if v.newRecipients {
		if err := v.sign(ctx); err != nil {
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
		v.written += int64(len(s.content))
		group.Go(func() error { return bucket.Write(putting, v.keys, s.name(true), s.content) })
	}
	return group.Wait()
}

// confirmSecrets holds each secret of a shard against the check that the chain has of it.
func (v *visit) confirmSecrets(ctx context.Context, s shard, secrets []byte) error {
	var numbers []chain.BlobNumber
	for number := s.first(); number < (s + 1).first(); number++ {
		if !isZero(secrets, number) {
			numbers = append(numbers, number)
		}
	}
	cited, err := v.l.FindBlobs(ctx, numbers)
	if err != nil {
		return err
	}
	for number, blob := range cited {
		if blobstore.KeyCheck(secretIn(secrets, number)) == blob.KeyCheck {
			continue
		}
		// If the secret opens its blob, the damage is the entry's.
		if _, _, err := v.l.Blobs().NewExporter().Append(nil, number); err != nil {
			return fmt.Errorf("the secret of blob %d of entry %d is damaged in the keyring, and the store may have the last good copy; "+
				"restore from the store, or erase that entry's fact", number, blob.Seq)
		}
	}
	return nil
}

// export returns a shard as the keyring has it, to take the place of the store's.
func (v *visit) export(ctx context.Context, s shard) ([]byte, error) {
	secrets := make([]byte, shardSize)
	for deadline := time.Now().Add(shreddingWait); !v.l.Blobs().ExportSecrets(secrets, s.first()); time.Sleep(shreddingWait / 500) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if time.Now().After(deadline) {
			return nil, fmt.Errorf("the keyring lacks a secret among blobs %d to %d, and the store may have the last copy; "+
				"`lacuna verify --deep` names the fact", s.first(), (s+1).first()-1)
		}
	}
	return secrets, nil
}

func (v *visit) encrypt(ctx context.Context, s shard, recipients []age.Recipient) ([]byte, error) {
	secrets, err := v.export(ctx, s)
	if err != nil {
		return nil, err
	}
	defer clear(secrets)
	if err := v.confirmSecrets(ctx, s, secrets); err != nil {
		return nil, err
	}
	used := (len(bytes.TrimRight(secrets, "\x00")) + secretSize - 1) / secretSize * secretSize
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
	recipients, err := age.ParseRecipients(strings.NewReader(strings.Join(lines, "\n"))) //nolint:staticcheck // which kind of key to use is the operator's choice
	if err != nil {
		return nil, errors.New("snapshots.recipients holds something that is not an age public key (age1…)")
	}
	if _, err := age.Encrypt(io.Discard, recipients...); err != nil {
		return nil, fmt.Errorf("snapshots.recipients: %w", err)
	}
	return recipients, nil
}

// maxCachedShards bounds a secretReader at 8 MiB. Blobs are first cited in
// nearly the order of their numbers, so it needs few.
const maxCachedShards = 64

// A secretReader looks secrets up in a keys half. It belongs to one goroutine.
type secretReader struct {
	keys       bucket.Bucket
	encrypted  bool
	identities []age.Identity
	// blind does not decrypt, and gives each slot that an encrypted shard has room for a stand-in that is not zero.
	blind  bool
	shards map[shard][]byte
}

func (r *secretReader) secret(ctx context.Context, number chain.BlobNumber) (secret [secretSize]byte, err error) {
	s := shardOf(number)
	secrets, ok := r.shards[s]
	if !ok {
		if secrets, err = r.read(ctx, s); err != nil {
			return secret, err
		}
		if r.shards == nil || len(r.shards) == maxCachedShards {
			r.shards = map[shard][]byte{}
		}
		r.shards[s] = secrets
	}
	return secretIn(secrets, number), nil
}

// read gives no secrets for a shard that is missing or damaged, so that each blob in it is named.
func (r *secretReader) read(ctx context.Context, s shard) ([]byte, error) {
	stored, err := bucket.Read(ctx, r.keys, s.name(r.encrypted), int64(maxManifestSize))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bucket.ErrTooLarge) {
		return nil, nil
	} else if err != nil || !r.encrypted {
		return stored, err
	}
	if r.blind {
		return bytes.Repeat([]byte{1}, plainLength(stored)), nil
	}
	if len(r.identities) == 0 {
		return nil, errors.New("the keys half is encrypted: give an age identity with --identity")
	}
	plain, err := age.Decrypt(bytes.NewReader(stored), r.identities...)
	if _, locked := errors.AsType[*age.NoIdentityMatchError](err); locked {
		return nil, fmt.Errorf("%s is not encrypted to any identity that was given", s.name(true))
	} else if err != nil {
		return nil, nil
	}
	secrets, _ := io.ReadAll(plain) // what came before any damage is authenticated
	return secrets, nil
}

// plainLength returns how many bytes of secrets an encrypted shard holds, by
// the layout of age's format, or 0 if it is cut in a place where none can end.
func plainLength(sealed []byte) int {
	const nonceSize, tagSize, chunkSize = 16, 16, 64 << 10
	_, lastLine, _ := bytes.Cut(sealed, []byte("\n--- "))
	_, payload, _ := bytes.Cut(lastLine, []byte("\n"))
	length := len(payload) - nonceSize
	chunks := (length + chunkSize + tagSize - 1) / (chunkSize + tagSize)
	length -= chunks * tagSize
	if length < 0 || length%secretSize != 0 {
		return 0
	}
	return length
}
