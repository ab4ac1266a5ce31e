package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
)

// ErrKeepsVersions reports a bucket in which overwriting an object destroys nothing.
var ErrKeepsVersions = errors.New("it would keep old versions of secrets")

// CheckForgets fails if the bucket has, or has had, versioning or object lock.
// A service that has no such feature passes; one that will not say does not, and Google's will not say whether soft delete is on.
func (s *S3) CheckForgets(ctx context.Context) error {
	versioning, err := s.client.GetBucketVersioning(ctx, s.at.bucket)
	if (isGoogle(s.at.endpoint) || s.google.answered.Load()) && !s.softDeleteOff {
		return fmt.Errorf("bucket %s is on Google Cloud Storage, whose soft delete is on by default and cannot be seen from here, so %w; "+
			"run `gcloud storage buckets update gs://%[1]s --clear-soft-delete`, and then list the bucket under s3.soft_delete_off",
			s.at.bucket, ErrKeepsVersions)
	}
	if err != nil && minio.ToErrorResponse(err).StatusCode != http.StatusNotImplemented {
		return s.fail("read the versioning of", "", err)
	}
	lock, _, _, _, err := s.client.GetObjectLockConfig(ctx, s.at.bucket)
	answer := minio.ToErrorResponse(err)
	notConfigured := answer.StatusCode == http.StatusNotFound && answer.Code != minio.NoSuchBucket
	if err != nil && answer.StatusCode != http.StatusNotImplemented && !notConfigured {
		return s.fail("read the object lock of", "", err)
	}
	if versioning.Enabled() || versioning.Suspended() || lock == "Enabled" {
		return fmt.Errorf("bucket %s has versioning or object lock, so %w; give the keys half a bucket that never had either",
			s.at.bucket, ErrKeepsVersions)
	}
	return nil
}

// isGoogle covers the global, regional and private endpoints.
func isGoogle(endpoint url.URL) bool {
	return strings.HasSuffix(strings.ToLower(strings.TrimSuffix(endpoint.Hostname(), ".")), ".googleapis.com")
}

// A googleWatch knows Google Cloud Storage under any other name, such as a proxy's, by a header that it puts on its answers.
type googleWatch struct {
	next     http.RoundTripper
	answered atomic.Bool
}

func (w *googleWatch) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(req)
	if err == nil && resp.Header.Get("X-GUploader-UploadID") != "" {
		w.answered.Store(true)
	}
	return resp, err
}
