package tiles_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	objects "github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/tiles"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestPublishPutsTheCheckpointLastAndOverNoOtherLog(t *testing.T) {
	l, to := ledgertest.New(t), objects.Folder{Dir: t.TempDir()}
	publish := func(l *ledger.Ledger, to objects.Bucket, grow int) ([]byte, error) {
		facts := make([]*lacunav1.NewFact, grow)
		for i := range facts {
			facts[i] = ledgertest.Fact("s", "x")
		}
		ledgertest.Append(t, l, facts...)
		signed, _, err := l.Checkpoint()
		return signed, errors.Join(err, tiles.Publish(t.Context(), l, to, signed))
	}
	published := func(want []byte) {
		t.Helper()
		if got, _ := os.ReadFile(to.Path("checkpoint")); !bytes.Equal(got, want) {
			t.Errorf("the checkpoint is %q", got)
		}
	}
	first, err := publish(l, to, 300)
	failing := objects.Folder{Dir: to.Dir, Disk: durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		if strings.Contains(op.Path, filepath.Join("entries", "001")) {
			return errors.New("refused")
		}
		return do()
	}}}
	if _, failure := publish(l, failing, 300); err != nil || failure == nil {
		t.Fatal(err, failure)
	}
	published(first)

	last, err := publish(l, to, 1)
	if err := errors.Join(err, tiles.Publish(t.Context(), l, to, first)); err != nil {
		t.Fatal(err)
	}
	if _, err := publish(ledgertest.New(t), to, 1); err == nil {
		t.Error("another ledger published over it")
	}
	published(last)
	for path := range tiles.Added(0, l.Size()) {
		want, err := tiles.Read(t.Context(), l, path)
		if got, _ := os.ReadFile(to.Path(path)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs: %v", path, err)
		}
	}
}

func TestAServiceServesEachPublishedFileWithItsHeaders(t *testing.T) {
	service := buckettest.Start(t)
	to, openErr := service.Access.Open(service.Bucket("logs", minio.MakeBucketOptions{}))
	l := ledgertest.New(t)
	signed, _, err := l.Checkpoint()
	if err := errors.Join(openErr, err, tiles.Publish(t.Context(), l, to, signed)); err != nil {
		t.Fatal(err)
	}
	const forEver = "application/octet-stream | max-age=31536000, immutable"
	for path, want := range map[string]string{
		"checkpoint": "text/plain; charset=utf-8 | no-cache", "tile/0/000.p/1": forEver, "tile/entries/000.p/1": forEver,
	} {
		info, err := service.Client.StatObject(t.Context(), "logs", path, minio.StatObjectOptions{})
		if got := info.ContentType + " | " + info.Metadata.Get("Cache-Control"); err != nil || got != want {
			t.Errorf("%s: got %q, %v", path, got, err)
		}
	}
}
