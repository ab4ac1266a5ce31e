//go:build !outside

package buckettest

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
)

// A backend is as much of S3 as Lacuna uses for objects of one part. It checks no signature.
type backend struct {
	addr    string
	stopped atomic.Bool

	mu      sync.Mutex
	buckets map[string]*imitatedBucket
}

type imitatedBucket struct {
	objects    map[string][]byte
	headers    map[string]http.Header // that each object was put with
	versioning []byte
	locked     bool
}

func startBackend(t testing.TB) *backend {
	b := &backend{buckets: map[string]*imitatedBucket{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.addr = server.Listener.Addr().String()
	return b
}

func (b *backend) stop()   { b.stopped.Store(true) }
func (b *backend) resume() { b.stopped.Store(false) }

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	name, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	b.mu.Lock()
	defer b.mu.Unlock()
	switch bucket := b.buckets[name]; {
	case b.stopped.Load() || err != nil:
		panic(http.ErrAbortHandler)
	case bucket == nil && r.Method == http.MethodPut && key == "":
		locked := r.Header.Get("X-Amz-Bucket-Object-Lock-Enabled") == "true"
		b.buckets[name] = &imitatedBucket{map[string][]byte{}, map[string]http.Header{}, []byte("<VersioningConfiguration/>"), locked}
	case bucket == nil:
		answerError(w, http.StatusNotFound, "NoSuchBucket")
	case key == "":
		bucket.serve(w, r, body)
	default:
		bucket.serveObject(w, r, key, body)
	}
}

func (b *imitatedBucket) serve(w http.ResponseWriter, r *http.Request, body []byte) {
	switch query := r.URL.Query(); {
	case query.Has("versioning") && r.Method == http.MethodPut:
		b.versioning = body
	case query.Has("versioning"):
		_, _ = w.Write(b.versioning)
	case query.Has("object-lock") && b.locked:
		_, _ = io.WriteString(w, "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>")
	case query.Has("object-lock"):
		answerError(w, http.StatusNotFound, "ObjectLockConfigurationNotFoundError")
	default:
		list := "<ListBucketResult>"
		for _, key := range slices.Sorted(maps.Keys(b.objects)) {
			if rest, ok := strings.CutPrefix(key, query.Get("prefix")); ok && (query.Get("delimiter") == "" || !strings.Contains(rest, "/")) {
				object := b.objects[key]
				list += fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size><ETag>%s</ETag></Contents>", key, len(object), etag(object))
			}
		}
		_, _ = io.WriteString(w, list+"</ListBucketResult>")
	}
}

func (b *imitatedBucket) serveObject(w http.ResponseWriter, r *http.Request, key string, body []byte) {
	object, ok := b.objects[key]
	switch {
	case r.Method == http.MethodPut:
		b.objects[key] = body
		b.headers[key] = http.Header{"Content-Type": r.Header["Content-Type"], "Cache-Control": r.Header["Cache-Control"]}
		w.Header().Set("ETag", etag(body))
	case r.Method == http.MethodDelete:
		delete(b.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case !ok:
		answerError(w, http.StatusNotFound, "NoSuchKey")
	default:
		maps.Copy(w.Header(), b.headers[key])
		w.Header().Set("ETag", etag(object))
		http.ServeContent(w, r, "", time.Unix(1, 0), bytes.NewReader(object))
	}
}

func etag(object []byte) string { return fmt.Sprintf(`"%x"`, chain.DigestOf(object)) }
