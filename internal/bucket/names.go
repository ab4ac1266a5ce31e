package bucket

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"
)

// HasName reports whether an object or a folder at the top of a location has a name that matches.
func (a Access) HasName(ctx context.Context, location string, matches func(name string) bool) (bool, error) {
	b, err := a.Open(location)
	if err != nil {
		return false, err
	}
	if s3, ok := b.(*S3); ok {
		return s3.hasName(ctx, matches)
	}
	entries, err := os.ReadDir(location)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return matches(entry.Name()) }) {
		return true, nil
	}
	return false, err
}

func (s *S3) hasName(ctx context.Context, matches func(name string) bool) (bool, error) {
	prefix := s.key("")
	if prefix != "" {
		prefix += "/"
	}
	for object := range s.client.ListObjectsIter(ctx, s.at.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return false, s.fail("list", "", object.Err)
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(object.Key, prefix), "/")
		if matches(name) {
			return true, nil
		}
	}
	return false, ctx.Err() // a listing that is cancelled just ends
}
