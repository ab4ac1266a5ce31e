package snapstore

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// In a folder, an encrypted shard cannot be changed in place, and a plain replacement would leave
// the old one in free blocks, for whoever has the identity. So the new one passes through two more names:
//
//	SHARD.age.part   is being written, and nobody reads it
//	SHARD.age.next   is whole and counts, while SHARD.age is overwritten
const (
	partSuffix = ".part"
	nextSuffix = ".next"
)

// WriteSealedShard durably replaces an encrypted shard, and leaves nothing of the old one or of an interrupted write.
func WriteSealedShard(ctx context.Context, keys bucket.Bucket, s Shard, content []byte) error {
	folder, ok := keys.(bucket.Folder)
	if !ok {
		return bucket.Write(ctx, keys, s.Name(true), content)
	}
	disk := folder.Disk
	path := folder.Path(s.Name(true))
	if err := disk.MkdirAll(folder.Path(SecretsFolder)); err != nil {
		return err
	}
	if err := finishInterrupted(folder, path); err != nil {
		return err
	}
	if err := writeSynced(disk, path+partSuffix, content); err != nil {
		return err
	}
	if err := disk.Rename(path+partSuffix, path+nextSuffix); err != nil {
		return err
	}
	return promoteNext(disk, path)
}

func finishInterrupted(folder bucket.Folder, path string) error {
	_, partErr := os.Stat(path + partSuffix)
	_, nextErr := os.Stat(path + nextSuffix)
	for _, err := range []error{partErr, nextErr} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if partErr == nil {
		if err := zeroFile(folder.Disk, path+partSuffix); err != nil {
			return err
		}
		// An earlier leader of a cluster may still have it open.
		if err := folder.Disk.Remove(path + partSuffix); err != nil {
			return err
		}
	}
	if nextErr != nil {
		return nil
	}
	// The name may not be durable yet, and is about to be that of the only copy.
	if err := folder.SyncNames(SecretsFolder); err != nil {
		return err
	}
	return promoteNext(folder.Disk, path)
}

func promoteNext(disk durable.Disk, path string) error {
	if err := zeroFile(disk, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return disk.Rename(path+nextSuffix, path)
}

// writeSynced leaves the file after a failure, where the next write finds it and overwrites it.
func writeSynced(disk durable.Disk, path string, content []byte) error {
	file, err := disk.Create(path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, 0)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func zeroFile(disk durable.Disk, path string) error {
	file, err := disk.Open(path, false)
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err == nil {
		err = file.Zero(0, size)
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// readShard returns a shard as it is stored. A daemon may overwrite an encrypted
// file while it is read, so that is read until it gives the same bytes twice.
func readShard(ctx context.Context, keys bucket.Bucket, s Shard, encrypted bool) ([]byte, error) {
	name := s.Name(encrypted)
	if _, ok := keys.(bucket.Folder); !ok || !encrypted {
		return bucket.Read(ctx, keys, name, int64(maxManifestSize))
	}
	var previous []byte
	for ctx.Err() == nil {
		stored, err := bucket.Read(ctx, keys, name+nextSuffix, int64(maxManifestSize))
		if errors.Is(err, fs.ErrNotExist) {
			stored, err = bucket.Read(ctx, keys, name, int64(maxManifestSize))
		}
		if err != nil || previous != nil && bytes.Equal(stored, previous) {
			return stored, err
		}
		previous = stored
	}
	return nil, ctx.Err()
}
