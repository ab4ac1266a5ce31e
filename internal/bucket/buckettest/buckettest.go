// Package buckettest runs an S3 service on loopback, behind a proxy that fails on
// demand. It is a small imitation, or SeaweedFS under the build tag outside.
package buckettest

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

const (
	accessKey = "tester"
	secretKey = "a secret of the test's own server"
	region    = "us-east-1"
)

// Fault is what becomes of one request.
type Fault int

// The faults.
const (
	None Fault = iota
	// Fail answers with an error that a client tries again after.
	Fail
	// Refuse answers with one that it does not.
	Refuse
	// Short ends the answer halfway through its body.
	Short
	// Unanswered carries the request out, and then refuses it.
	Unanswered
	// NotFound, Page and Nothing are the answers of a web server that stands where the
	// service should: a 404 with no S3 error in it, a page, and a 200 with no body.
	NotFound
	Page
	Nothing
	// NoObjects answers with a listing of nothing, as another service with an empty bucket would.
	NoObjects
	// TooMany and SlowDown are the two ways in which services ask for fewer requests.
	TooMany
	SlowDown
	// AsGoogle carries the request out, and answers with the header of Google Cloud Storage.
	AsGoogle
)

// Service is an S3 service that ends with the test.
type Service struct {
	Access bucket.Access
	// Client reaches it past the proxy.
	Client *minio.Client

	t       testing.TB
	backend *backend
	decide  atomic.Pointer[func(*http.Request) Fault]
}

// Start starts a service with no buckets.
func Start(t testing.TB) *Service {
	t.Helper()
	s := &Service{t: t, backend: startBackend(t)}
	target := &url.URL{Scheme: "http", Host: s.backend.addr}
	proxy := httptest.NewServer(s.proxy(&httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(target); r.Out.Host = r.In.Host }, // the host is signed
		ErrorLog: log.New(io.Discard, "", 0),
	}))
	t.Cleanup(proxy.Close)

	file := filepath.Join(t.TempDir(), "credentials")
	s.check(os.WriteFile(file, fmt.Appendf(nil, "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", accessKey, secretKey), 0o600))
	s.Access, s.Client = bucket.Access{Endpoint: proxy.URL, Region: region, CredentialsFile: file}, newClient(t, s.backend.addr)
	return s
}

func newClient(t testing.TB, addr string) *minio.Client {
	client, err := minio.New(addr, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (s *Service) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Service) proxy(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault := None
		if decide := s.decide.Load(); decide != nil && *decide != nil {
			fault = (*decide)(r)
		}
		switch fault {
		case None:
			next.ServeHTTP(w, r)
		case AsGoogle:
			w.Header().Set("X-GUploader-UploadID", "an-id")
			next.ServeHTTP(w, r)
		case TooMany:
			answerError(w, http.StatusTooManyRequests, "TooManyRequests")
		case SlowDown:
			answerError(w, http.StatusServiceUnavailable, "SlowDown")
		case Fail:
			answerError(w, http.StatusInternalServerError, "InternalError")
		case Unanswered:
			next.ServeHTTP(httptest.NewRecorder(), r)
			fallthrough
		case Refuse:
			answerError(w, http.StatusForbidden, "AccessDenied")
		case NotFound:
			http.NotFound(w, r)
		case Page:
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			_, _ = io.WriteString(w, "<html><body>Down for maintenance</body></html>")
		case Nothing:
		case NoObjects:
			_, _ = io.WriteString(w, "<ListBucketResult></ListBucketResult>")
		case Short:
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, r)
			maps.Copy(w.Header(), whole.Header())
			w.WriteHeader(whole.Code)
			_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	})
}

func answerError(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
}

// Decide sets the function that picks each request's fault, and may stall it. Nil picks none.
func (s *Service) Decide(decide func(*http.Request) Fault) { s.decide.Store(&decide) }

// Stop ends the service abruptly.
func (s *Service) Stop() { s.backend.stop() }

// Resume starts the service again, with its objects.
func (s *Service) Resume() { s.backend.resume() }

// Bucket makes a bucket, and returns its location.
func (s *Service) Bucket(name string, o minio.MakeBucketOptions) string {
	s.t.Helper()
	s.check(s.Client.MakeBucket(context.Background(), name, o))
	return "s3://" + name
}

// Objects returns everything in a bucket.
func (s *Service) Objects(name string) map[string][]byte {
	s.t.Helper()
	all, ctx := map[string][]byte{}, context.Background()
	for info := range s.Client.ListObjectsIter(ctx, name, minio.ListObjectsOptions{Recursive: true}) {
		s.check(info.Err)
		object, err := s.Client.GetObject(ctx, name, info.Key, minio.GetObjectOptions{})
		s.check(err)
		all[info.Key], err = io.ReadAll(object)
		s.check(err)
	}
	return all
}
