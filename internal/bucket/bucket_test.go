package bucket_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestS3(t *testing.T) {
	s := buckettest.Start(t)
	b := must(s.Access.Open(s.Bucket("plain", minio.MakeBucketOptions{}) + "/a/b"))
	t.Run("KeepsObjects", func(t *testing.T) { keepsObjects(t, b) })
	t.Run("ResumesShortAnswers", func(t *testing.T) { resumesShortAnswers(t, s, b) })
	t.Run("TellsWhetherItForgets", func(t *testing.T) { tellsWhetherItForgets(t, s) })
	t.Run("AMissingBucketIsNotAMissingObject", func(t *testing.T) {
		gone := must(s.Access.Open("s3://gone"))
		if _, err := bucket.Read(t.Context(), gone, "x", 1); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("read: %v", err)
		}
	})
}

func TestFolder(t *testing.T) { keepsObjects(t, must(bucket.Access{}.Open(t.TempDir()))) }

func keepsObjects(t *testing.T, b bucket.Bucket) {
	ctx := t.Context()
	for name, content := range map[string]string{"d/one": "0123456789", "d/empty": "", "d/deeper/two": "x", "dd/three": "y"} {
		if err := bucket.Write(ctx, b, name, []byte(content)); err != nil {
			t.Fatal(err)
		} else if got := must(bucket.Read(ctx, b, name, 10)); string(got) != content {
			t.Errorf("%s reads %q", name, got)
		}
	}
	if names := must(b.List(ctx, "d")); !slices.Equal(names, []string{"empty", "one"}) || len(must(b.List(ctx, "none"))) > 0 {
		t.Errorf("listed %v", names)
	}
	part := make([]byte, 3)
	if err := b.Sub("d").ReadAt(ctx, "one", part, 7); err != nil || string(part) != "789" {
		t.Errorf("a range reads %q, %v", part, err)
	}
	if _, err := bucket.Read(ctx, b, "d/one", 9); !errors.Is(err, bucket.ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
	if err := b.Put(ctx, "d/one", strings.NewReader("short"), 6); err == nil || len(must(bucket.Read(ctx, b, "d/one", 10))) != 10 {
		t.Errorf("content that is cut short replaced an object: %v", err)
	}
	if err := errors.Join(b.Remove(ctx, "d/one"), b.Remove(ctx, "d/one"), b.Remove(ctx, "none/one")); err != nil {
		t.Error(err)
	}
	if _, err := bucket.Read(ctx, b, "d/one", 10); !errors.Is(err, fs.ErrNotExist) || !errors.Is(b.ReadAt(ctx, "d/one", part, 0), fs.ErrNotExist) {
		t.Errorf("a removed object: %v", err)
	}
}

func resumesShortAnswers(t *testing.T, s *buckettest.Service, b bucket.Bucket) {
	content := make([]byte, 100_000)
	must(rand.NewChaCha8([32]byte{}).Read(content))
	var requests atomic.Int64
	s.Decide(func(r *http.Request) buckettest.Fault {
		if n := requests.Add(1); n == 1 {
			return buckettest.Fail
		} else if r.Method == http.MethodGet && n%8 != 0 {
			return buckettest.Short
		}
		return buckettest.None
	})
	defer s.Decide(nil)
	if err := bucket.Write(t.Context(), b, "long", content); err != nil {
		t.Fatal(err)
	}
	part := make([]byte, 5000)
	err := b.ReadAt(t.Context(), "long", part, 777)
	if err != nil || !bytes.Equal(part, content[777:5777]) || !bytes.Equal(must(bucket.Read(t.Context(), b, "long", 1<<20)), content) {
		t.Errorf("the bytes differ: %v", err)
	}
	s.Decide(func(*http.Request) buckettest.Fault { return buckettest.Short })
	if err := b.ReadAt(t.Context(), "long", part, 0); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("answers that never end: %v", err)
	}
}

func tellsWhetherItForgets(t *testing.T, s *buckettest.Service) {
	s.Bucket("locked", minio.MakeBucketOptions{ObjectLocking: true})
	s.Bucket("versioned", minio.MakeBucketOptions{})
	s.Bucket("suspended", minio.MakeBucketOptions{})
	ctx := t.Context()
	if err := errors.Join(s.Client.EnableVersioning(ctx, "versioned"), s.Client.EnableVersioning(ctx, "suspended"), s.Client.SuspendVersioning(ctx, "suspended")); err != nil {
		t.Fatal(err)
	}
	check := func(name string) error {
		b, _ := must(s.Access.Open("s3://" + name)).(*bucket.S3)
		return b.CheckForgets(ctx)
	}
	for name, want := range map[string]error{"plain": nil, "locked": bucket.ErrKeepsVersions, "versioned": bucket.ErrKeepsVersions, "suspended": bucket.ErrKeepsVersions} {
		if err := check(name); !errors.Is(err, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
	s.Decide(func(*http.Request) buckettest.Fault { return buckettest.Refuse })
	defer s.Decide(nil)
	if check("plain") == nil {
		t.Error("a service that will not say passed")
	}
}

func TestALocationHoldsNoCredentials(t *testing.T) {
	access := bucket.Access{Endpoint: "http://127.0.0.1:1/"}
	const want = "s3://backups/a/b?endpoint=http://127.0.0.1:1&profile=tape"
	if got := must(access.Resolve("s3://backups//a/b/?profile=tape")); got != want || must(bucket.Access{}.Resolve(got)) != want {
		t.Errorf("resolved to %s", got)
	}
	for _, location := range []string{
		"s3://user:MARK@backups/a", "s3://backups/a?secret=MARK", "s3://backups/a?endpoint=http://user:MARK@127.0.0.1:1",
		"https://MARK@127.0.0.1:1/a", "s3://backups/%MARK", "s3:///MARK", "s3://backups?endpoint=MARK",
	} {
		if _, err := access.Resolve(location); err == nil || strings.Contains(err.Error(), "MARK") {
			t.Errorf("%s: %v", location, err)
		}
	}
}

func TestWithoutCredentialsNothingIsAsked(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	if _, err := (bucket.Access{Endpoint: "http://127.0.0.1:1"}).Open("s3://backups"); err == nil || !strings.Contains(err.Error(), "no S3 credentials") {
		t.Errorf("got %v", err)
	}
}

func TestOverlap(t *testing.T) {
	dir, access := t.TempDir(), bucket.Access{Endpoint: "http://127.0.0.1:1"}
	if err := os.Symlink(filepath.Join(dir, "a"), filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	for pair, want := range map[[2]string]bool{
		{dir + "/a", dir + "/link/b"}: true, {dir + "/a", dir + "/ab"}: false, {dir, "s3://backups"}: false,
		{"s3://backups/a", "s3://backups/a/b?profile=p"}: true, {"s3://backups/a", "s3://backups/ab"}: false,
		{"s3://backups/a", "s3://backups/a?endpoint=http://127.0.0.1:2"}: false,
	} {
		if must(access.Overlap(pair[0], pair[1])) != want || must(access.Overlap(pair[1], pair[0])) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}
