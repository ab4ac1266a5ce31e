package bucket_test

import (
	"errors"
	"io/fs"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
)

func TestAWebServersAnswerIsNeitherSuccessNorAbsence(t *testing.T) {
	service, ctx := buckettest.Start(t), t.Context()
	b := must(service.Access.Open(service.Bucket("plain", minio.MakeBucketOptions{})))
	s3, _ := b.(*bucket.S3)
	calls := map[string]func() error{
		"read":   func() error { _, err := bucket.Read(ctx, b, "d/x", 100); return err },
		"range":  func() error { return b.ReadAt(ctx, "d/x", make([]byte, 4), 0) },
		"list":   func() error { _, err := b.List(ctx, "d"); return err },
		"write":  func() error { return bucket.Write(ctx, b, "d/x", []byte("content")) },
		"remove": func() error { return b.Remove(ctx, "d/x") },
		"check":  func() error { return s3.CheckForgets(ctx) },
	}
	for name, fault := range map[string]buckettest.Fault{"404": buckettest.NotFound, "page": buckettest.Page, "nothing": buckettest.Nothing} {
		service.Decide(func(*http.Request) buckettest.Fault { return fault })
		for verb, call := range calls {
			if err := call(); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s, answered with %s: %v", verb, name, err)
			}
		}
	}
}

func TestAFolderThatIsNotMountedIsNotAMissingObject(t *testing.T) {
	b := bucket.Folder{Dir: filepath.Join(t.TempDir(), "origin")}
	if err := b.ReadAt(t.Context(), "x", make([]byte, 1), 0); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
