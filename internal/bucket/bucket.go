// Package bucket keeps named objects in a folder or on an S3-compatible service.
//
// A location is a path, or s3://BUCKET/PREFIX with the optional parameters
// endpoint, region and profile. It never holds credentials, so it can be
// printed, and recorded in a chain.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// Bucket holds objects whose names are paths with slashes. Reading one that is
// not there fails with fs.ErrNotExist.
type Bucket interface {
	// Put durably stores an object, whole or not at all.
	Put(ctx context.Context, name string, content io.Reader, size int64) error
	// Open streams an object, and returns its size.
	Open(ctx context.Context, name string) (io.ReadCloser, int64, error)
	// ReadAt fills p, or fails.
	ReadAt(ctx context.Context, name string, p []byte, offset int64) error
	// List returns the last part of the name of each object directly in a folder.
	List(ctx context.Context, folder string) ([]string, error)
	// Objects is List with each object's size and stamp, in the order of their names.
	Objects(ctx context.Context, folder string) ([]Object, error)
	// Remove succeeds if there is no such object.
	Remove(ctx context.Context, name string) error
	// Sub returns a folder of the bucket.
	Sub(folder string) Bucket
}

// Object is a line of a listing.
type Object struct {
	Name string
	Size int64
	// Stamp changes when the object is written: it is a file's time, or an ETag.
	Stamp string
}

// Access says how locations are reached.
type Access struct {
	// Endpoint and Region serve the locations that name none. They default to
	// AWS_ENDPOINT_URL and AWS_REGION, and then to Amazon's service.
	Endpoint, Region string
	// CredentialsFile is in the format of the AWS command line. Without it,
	// credentials come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
	CredentialsFile string
	// InstanceCredentials asks the cloud's metadata service instead. Nothing else ever does.
	InstanceCredentials bool
	// SoftDeleteOff names the buckets on Google Cloud Storage that the operator declares to keep nothing that is replaced.
	SoftDeleteOff []string

	Disk durable.Disk
}

// IsRemote reports whether a location is a URL rather than a path.
func IsRemote(location string) bool { return strings.Contains(location, "://") }

// Resolve returns a location in the form that means the same under any Access,
// and in any working folder.
func (a Access) Resolve(location string) (string, error) {
	if !IsRemote(location) {
		return filepath.Abs(location)
	}
	at, err := a.parse(location)
	return at.String(), err
}

// Open returns the bucket at a location, without touching it.
func (a Access) Open(location string) (Bucket, error) {
	if !IsRemote(location) {
		return Folder{a.Disk, location}, nil
	}
	at, err := a.parse(location)
	if err != nil {
		return nil, err
	}
	return a.dial(at)
}

// ErrTooLarge reports an object that is longer than any of its kind.
var ErrTooLarge = errors.New("it is longer than the limit")

// Read returns an object of at most limit bytes.
func Read(ctx context.Context, b Bucket, name string, limit int64) ([]byte, error) {
	r, size, err := b.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if size > limit {
		return nil, fmt.Errorf("%s: %w of %d bytes", name, ErrTooLarge, limit)
	}
	data := make([]byte, size)
	_, err = io.ReadFull(r, data)
	return data, err
}

// Write is Put for content that is in memory.
func Write(ctx context.Context, b Bucket, name string, data []byte) error {
	return b.Put(ctx, name, bytes.NewReader(data), int64(len(data)))
}

// Headers are what a service sends with an object.
type Headers struct{ ContentType, CacheControl string }

// Served returns a bucket whose new objects are served with some headers. Files have none.
func Served(b Bucket, h Headers) Bucket {
	s3, ok := b.(*S3)
	if !ok {
		return b
	}
	served := *s3
	served.headers = h
	return &served
}
