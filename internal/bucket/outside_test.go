//go:build outside

package bucket_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
)

func TestAnObjectOfSeveralPartsGoesIntoALockedBucket(t *testing.T) {
	s := buckettest.Start(t)
	b := must(s.Access.Open(s.Bucket("locked", minio.MakeBucketOptions{ObjectLocking: true})))
	content := must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 40<<20)))
	if err := b.Put(t.Context(), "pack", struct{ io.Reader }{bytes.NewReader(content)}, int64(len(content))); err != nil {
		t.Fatal(err)
	}
	const offset = 16<<20 - 500 // across two parts
	part := make([]byte, 1000)
	err := b.ReadAt(t.Context(), "pack", part, offset)
	if err != nil || !bytes.Equal(part, content[offset:][:1000]) || !bytes.Equal(must(bucket.Read(t.Context(), b, "pack", 1<<30)), content) {
		t.Errorf("the bytes differ: %v", err)
	}
}
