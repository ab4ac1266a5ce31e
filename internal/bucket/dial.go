package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	defaultEndpoint = "https://s3.amazonaws.com"
	// silence is how long a connection may carry nothing before its request fails.
	silence = 30 * time.Second
	// attempts is how often one request is made. Callers try again in their own time.
	attempts = 4
)

// An address is an s3:// location.
type address struct {
	endpoint        url.URL
	bucket, prefix  string
	region, profile string
}

// parse quotes nothing in its errors, since a mistaken location may hold a password.
func (a Access) parse(location string) (address, error) {
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "s3" || u.User != nil || u.Fragment != "" || s3utils.CheckValidBucketName(u.Host) != nil {
		return address{}, errors.New("a location is a folder or s3://BUCKET/PREFIX, with no credentials in it")
	}
	query := u.Query()
	for key := range query {
		if key != "endpoint" && key != "region" && key != "profile" {
			return address{}, errors.New("an s3:// location takes only the parameters endpoint, region and profile")
		}
	}
	endpoint, err := url.Parse(cmp.Or(query.Get("endpoint"), a.Endpoint, os.Getenv("AWS_ENDPOINT_URL"), defaultEndpoint))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return address{}, errors.New("an S3 endpoint is https://HOST or http://HOST, with an optional port and nothing else")
	}
	return address{
		endpoint: url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host},
		bucket:   u.Host, prefix: strings.Trim(path.Clean("/"+u.Path), "/"),
		region: query.Get("region"), profile: query.Get("profile"),
	}, nil
}

func (at address) String() string {
	u := url.URL{Scheme: "s3", Host: at.bucket, Path: at.prefix, RawQuery: "endpoint=" + at.endpoint.String()}
	if at.region != "" {
		u.RawQuery += "&region=" + url.QueryEscape(at.region)
	}
	if at.profile != "" {
		u.RawQuery += "&profile=" + url.QueryEscape(at.profile)
	}
	return u.String()
}

func (a Access) credentials(profile string) (*credentials.Credentials, error) {
	switch {
	case a.CredentialsFile != "":
		return credentials.NewFileAWSCredentials(a.CredentialsFile, profile), nil
	case profile != "":
		return nil, errors.New("a location with a profile needs s3.credentials_file")
	case a.InstanceCredentials:
		return credentials.NewIAM(""), nil
	case os.Getenv("AWS_ACCESS_KEY_ID") == "" || os.Getenv("AWS_SECRET_ACCESS_KEY") == "":
		return nil, errors.New("there are no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or s3.credentials_file")
	}
	return credentials.NewEnvAWS(), nil
}

func (a Access) dial(at address) (Bucket, error) {
	creds, err := a.credentials(at.profile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	google := &googleWatch{next: patient{transport()}}
	client, err := minio.NewCore(at.endpoint.Host, &minio.Options{
		Creds: creds, Secure: at.endpoint.Scheme == "https", Region: cmp.Or(at.region, a.Region, os.Getenv("AWS_REGION")),
		Transport: onlyS3{google}, MaxRetries: attempts,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	return &S3{client: client, at: at, google: google, softDeleteOff: slices.Contains(a.SoftDeleteOff, at.bucket)}, nil
}

// transport is shared by every bucket, so that they reuse connections.
var transport = sync.OnceValue(func() http.RoundTripper {
	dialer := net.Dialer{Timeout: silence / 3}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: silence / 2, DisableCompression: true,
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return watched{conn}, nil
		},
	}
})

// A watched connection fails once it falls silent, however long a transfer takes.
type watched struct{ net.Conn }

func (c watched) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c watched) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
