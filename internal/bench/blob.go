package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	blobMiB = 16
	// A run writes at most blobsARun, to spare the disk's space, and reads among blobsToRead.
	blobsARun   = 48
	blobsToRead = 4
)

// nextBlob is valid until the next call, and differs from every blob before it.
func (b *bench) nextBlob() []byte {
	if b.blob == nil {
		b.blob = workload.Blob(b.workload.Seed, blobMiB*mib, b.textBlobs)
	}
	binary.BigEndian.PutUint64(b.blob, binary.BigEndian.Uint64(b.blob)+1)
	return b.blob
}

// writeBlobs has one caller store blob after blob.
func writeBlobs[S any](write func(S, context.Context, []byte) error) trial[S] {
	return func(ctx context.Context, b *bench, store S) (sample, error) {
		b.nextBlob()
		one := func(ctx context.Context) (int, error) { return blobMiB, write(store, ctx, b.nextBlob()) }
		return b.load(ctx, []call{one}, blobsARun)
	}
}

// writeBlob uploads through the Go client, and appends the fact that cites the blob.
func (l *ledger) writeBlob(ctx context.Context, blob []byte) error {
	upload, err := l.Client.Upload(ctx, bytes.NewReader(blob), client.UploadOptions{})
	if err != nil {
		return err
	}
	l.blobs = append(l.blobs, upload.GetClaim())
	fact := l.nextFact()
	fact.Payload = nil
	fact.PayloadRef = lacunav1.ClaimPrefix + hex.EncodeToString(upload.GetClaim())
	_, err = l.appendFact(ctx, fact)
	return err
}

func (t *table) writeBlob(ctx context.Context, blob []byte) error {
	return t.Appender()(ctx, []workload.Event{{Stream: "blobs", Payload: blob}})
}

// writePlainBlobs is the disk's rate: each blob is added to one file, and synced.
func writePlainBlobs(ctx context.Context, b *bench, _ *ledger) (sample, error) {
	file, err := os.Create(b.newPath("blobs"))
	if err != nil {
		return sample{}, err
	}
	s, err := writeBlobs(func(file *os.File, _ context.Context, blob []byte) error {
		_, err := file.Write(blob)
		return errors.Join(err, file.Sync())
	})(ctx, b, file)
	return s, errors.Join(err, file.Close(), os.Remove(file.Name()))
}

func readLedgerBlobs(ctx context.Context, b *bench, l *ledger) (sample, error) {
	for len(l.blobs) < blobsToRead {
		if err := l.writeBlob(ctx, b.nextBlob()); err != nil {
			return sample{}, err
		}
	}
	var content bytes.Buffer
	return b.readBlobs(ctx, func(ctx context.Context, i uint64) (int, error) {
		content.Reset()
		err := l.Client.Download(ctx, l.blobs[i], &content)
		return content.Len(), err
	})
}

func readTableBlobs(ctx context.Context, b *bench, t *table) (sample, error) {
	for t.Len() < blobsToRead {
		if err := t.writeBlob(ctx, b.nextBlob()); err != nil {
			return sample{}, err
		}
	}
	return b.readBlobs(ctx, t.Read)
}

// readBlobs has one caller fetch whole blobs into memory.
func (b *bench) readBlobs(ctx context.Context, read func(context.Context, uint64) (int, error)) (sample, error) {
	one := func(ctx context.Context) (int, error) {
		size, err := read(ctx, rand.Uint64N(blobsToRead))
		if err == nil && size != blobMiB*mib {
			err = fmt.Errorf("a blob of %d MiB came back as %d bytes", blobMiB, size)
		}
		return blobMiB, err
	}
	return b.load(ctx, []call{one}, unlimited)
}
