package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
)

// S3 is a prefix of a bucket on an S3-compatible service.
type S3 struct {
	client  *minio.Core
	at      address
	headers Headers
	// google tells whether the service has answered as Google Cloud Storage does.
	google        *googleWatch
	softDeleteOff bool
}

func (s *S3) key(name string) string { return path.Join(s.at.prefix, name) }

// fail tells a missing object from a missing bucket, which is a store out of reach.
func (s *S3) fail(verb, name string, err error) error {
	if err == nil {
		return nil
	} else if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		err = errors.New(err.Error()) // of a credentials file or a connection, and not of the object
	}
	return fmt.Errorf("%s s3://%s/%s: %w", verb, s.at.bucket, s.key(name), err)
}

// Sub implements [Bucket].
func (s *S3) Sub(folder string) Bucket {
	sub := *s
	sub.at.prefix = s.key(folder)
	return &sub
}

// Put implements [Bucket]. The service checks what it received against a digest.
func (s *S3) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	info, err := s.client.Client.PutObject(ctx, s.at.bucket, s.key(name), content, size, minio.PutObjectOptions{
		SendContentMd5: true, DisableContentSha256: true, ContentType: s.headers.ContentType, CacheControl: s.headers.CacheControl,
	})
	if err == nil && info.ETag == "" {
		err = s.confirm(ctx, name, size)
	}
	return s.fail("write", name, err)
}

// confirm asks after an object whose write was answered without the usual ETag.
func (s *S3) confirm(ctx context.Context, name string, size int64) error {
	info, err := s.client.StatObject(ctx, s.at.bucket, s.key(name), minio.StatObjectOptions{})
	if err != nil || info.ETag == "" || info.Size != size {
		return errNotS3
	}
	return nil
}

// Open implements [Bucket].
func (s *S3) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	body, info, _, err := s.client.GetObject(ctx, s.at.bucket, s.key(name), minio.GetObjectOptions{})
	if err != nil {
		return nil, 0, s.fail("read", name, err)
	} else if info.ETag == "" {
		return nil, 0, errors.Join(s.fail("read", name, errNotS3), body.Close())
	} else if info.Size < 0 {
		return nil, 0, errors.Join(s.fail("read", name, errors.New("the service gave no length")), body.Close())
	}
	return &download{s: s, ctx: ctx, name: name, etag: info.ETag, body: body, end: info.Size}, info.Size, nil
}

// ReadAt implements [Bucket].
func (s *S3) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	d := &download{s: s, ctx: ctx, name: name, offset: offset, end: offset + int64(len(p))}
	_, err := io.ReadFull(d, p)
	return errors.Join(err, d.Close())
}

// A download reads a range of an object, and asks for the rest when an answer is cut short.
type download struct {
	s           *S3
	ctx         context.Context
	name, etag  string
	body        io.ReadCloser
	offset, end int64
}

func (d *download) Read(p []byte) (int, error) {
	if d.offset == d.end {
		return 0, io.EOF
	}
	for range attempts {
		if d.body == nil {
			if err := d.request(); err != nil {
				return 0, d.s.fail("read", d.name, err)
			}
		}
		n, err := d.body.Read(p[:min(int64(len(p)), d.end-d.offset)])
		d.offset += int64(n)
		if n > 0 || err == nil {
			return n, nil
		}
		if err := errors.Join(d.Close(), d.ctx.Err()); err != nil {
			return 0, err
		}
	}
	return 0, d.s.fail("read", d.name, errors.New("the answer was cut short again and again"))
}

func (d *download) request() error {
	var o minio.GetObjectOptions
	err := o.SetRange(d.offset, d.end-1)
	if d.etag != "" {
		err = errors.Join(err, o.SetMatchETag(d.etag))
	}
	if err != nil {
		return err
	}
	body, info, header, err := d.s.client.GetObject(d.ctx, d.s.at.bucket, d.s.key(d.name), o)
	if err != nil {
		return err
	}
	if info.ETag == "" {
		return errors.Join(errNotS3, body.Close())
	}
	whole := d.offset == 0 && info.Size == d.end
	if !whole && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.offset)) {
		return errors.Join(errors.New("the service answered with another range"), body.Close())
	}
	d.body = body
	return nil
}

func (d *download) Close() (err error) {
	if d.body != nil {
		err = d.body.Close()
		d.body = nil
	}
	return err
}

// List implements [Bucket].
func (s *S3) List(ctx context.Context, folder string) (names []string, _ error) {
	objects, err := s.Objects(ctx, folder)
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names, err
}

// Objects implements [Bucket].
func (s *S3) Objects(ctx context.Context, folder string) (objects []Object, _ error) {
	prefix := s.key(folder) + "/"
	for object := range s.client.ListObjectsIter(ctx, s.at.bucket, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, s.fail("list", folder, object.Err)
		}
		name, inFolder := strings.CutPrefix(object.Key, prefix)
		if !inFolder {
			return nil, s.fail("list", folder, errors.New("the answer lists another folder"))
		}
		if name != "" && !strings.Contains(name, "/") {
			objects = append(objects, Object{name, object.Size, object.ETag})
		}
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
	return objects, ctx.Err() // a listing that is cancelled just ends
}

// Remove implements [Bucket].
func (s *S3) Remove(ctx context.Context, name string) error {
	err := s.fail("remove", name, s.client.RemoveObject(ctx, s.at.bucket, s.key(name), minio.RemoveObjectOptions{}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
