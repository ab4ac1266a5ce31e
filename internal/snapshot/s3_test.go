package snapshot_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
)

// A cloud is a site whose store is a bucket of its own.
type cloud struct {
	*site
	service  *buckettest.Service
	name     string
	identity *age.HybridIdentity
	options  snapshot.Options
	source   restore.Source
}

func newCloud(t *testing.T, service *buckettest.Service) *cloud {
	c := &cloud{service: service, name: strings.ToLower(filepath.Base(t.Name())), identity: must(age.GenerateHybridIdentity())}
	store := service.Bucket(c.name, minio.MakeBucketOptions{}) + "/tenant"
	c.options = snapshot.Options{Store: store, Access: service.Access, Recipients: []string{c.identity.Recipient().String()}}
	c.source = restore.Source{Store: store, Access: service.Access, Identities: []age.Identity{c.identity}}
	c.site = openSite(t, ledgertest.Options(t), c.options)
	t.Cleanup(func() { service.Decide(nil) })
	return c
}

// decrypted returns the bucket as the holder of the identity sees it.
func (c *cloud) decrypted() map[string][]byte {
	objects := c.service.Objects(c.name)
	for name, object := range objects {
		if strings.HasSuffix(name, ".age") {
			objects[name] = must(io.ReadAll(must(age.Decrypt(bytes.NewReader(object), c.identity))))
		}
	}
	return objects
}

func TestS3(t *testing.T) {
	t.Parallel()
	service := buckettest.Start(t)
	for name, test := range map[string]func(*testing.T, *cloud){
		"KeysAreEncryptedAndScrubbed": keysAreEncryptedAndScrubbed,
		"KeysNeedABucketThatForgets":  keysNeedABucketThatForgets,
		"GoogleNeedsADeclaration":     googleNeedsADeclaration,
		"OneWriteASecond":             oneWriteASecond,
		"FaultsCostNoData":            faultsCostNoData,
		"AnOutageStallsNoAppend":      anOutageStallsNoAppend,
		"NewRecipients":               newRecipients,
		"AScrubSparesLaterSnapshots":  aScrubSparesLaterSnapshots,
	} {
		t.Run(name, func(t *testing.T) { test(t, newCloud(t, service)) })
	}
}

func keysAreEncryptedAndScrubbed(t *testing.T, c *cloud) {
	secrets := c.secrets(append(c.fill(3, 10, "ada"), c.cite(c.upload(false, 0, noise(1, 600_000)), "ada"))...)
	c.fill(9000, 1, "bob")
	c.cite(c.upload(false, 0, noise(2, 600_000)))
	c.snapshot()
	if found(c.service.Objects(c.name), secrets) > 0 || found(c.decrypted(), secrets) != len(secrets) {
		t.Error("the secrets are not there encrypted, and only so")
	}
	var shards atomic.Int64
	c.service.Decide(func(r *http.Request) buckettest.Fault {
		if strings.HasSuffix(r.URL.Path, ".age") {
			shards.Add(1)
		}
		return buckettest.None
	})
	if c.erase(subject("ada")); found(c.decrypted(), secrets) > 0 || shards.Load() != 2 {
		t.Errorf("a secret survives, or %d shards were touched for the subject and the reason", shards.Load())
	}
	verify(t, c.source)
	restoresAs(t, c.source, "", c.site)

	for _, identities := range [][]age.Identity{nil, {must(age.GenerateHybridIdentity())}} {
		locked := restore.Source{Store: c.source.Store, Access: c.source.Access, Identities: identities}
		if _, err := locked.Restore(ctx, ledgertest.Options(t), restore.Options{}); err == nil || !strings.Contains(err.Error(), "identity") || len(findings(locked, false)) > 0 {
			t.Errorf("without the identity: %v", err)
		}
	}
}

func googleNeedsADeclaration(t *testing.T, c *cloud) {
	c.service.Decide(func(*http.Request) buckettest.Fault { return buckettest.AsGoogle })
	s := c.site
	declare := func(buckets ...string) {
		s.close()
		o := c.options
		o.Access.SoftDeleteOff = buckets
		s = openSite(t, s.where, o)
	}
	s.fill(4, 10, "ada", "bob")
	declare("another")
	if _, err := s.Create(ctx, tester, nil); !errors.Is(err, bucket.ErrKeepsVersions) || len(s.Stores())+len(c.service.Objects(c.name)) > 0 {
		t.Errorf("got %v", err)
	}
	declare("another", c.name)
	s.snapshot()
	s.erase(subject("ada"))
	restoresAs(t, c.source, "", s)

	declare()
	if e := s.order(subject("bob")); e.GetComplete() || !strings.Contains(e.GetTrouble(), "s3.soft_delete_off") {
		t.Errorf("without the declaration, the erasure is %v", e)
	}
}

// The imitation is strict: a write that it refuses starts the object's second anew.
func oneWriteASecond(t *testing.T, c *cloud) {
	var written sync.Map
	var refused atomic.Int64
	c.service.Decide(func(r *http.Request) buckettest.Fault {
		if r.Method != http.MethodPut && r.Method != http.MethodDelete {
			return buckettest.None
		}
		last, ok := written.Swap(r.URL.Path, time.Now())
		if !ok || time.Since(last.(time.Time)) >= time.Second {
			return buckettest.None
		}
		return []buckettest.Fault{buckettest.SlowDown, buckettest.TooMany}[refused.Add(1)%2]
	})
	c.fill(4, 10, "ada", "bob")
	c.snapshot()
	c.erase(subject("ada"))
	c.snapshot()
	restoresAs(t, c.source, "", c.site)
	t.Logf("%d writes were refused", refused.Load())
}

func keysNeedABucketThatForgets(t *testing.T, c *cloud) {
	o := c.options
	o.Store = c.service.Bucket("write-once", minio.MakeBucketOptions{ObjectLocking: true})
	s := openSite(t, ledgertest.Options(t), o)
	s.fill(4, 10, "ada", "bob")
	if _, err := s.Create(ctx, tester, nil); !errors.Is(err, bucket.ErrKeepsVersions) || len(s.Stores())+len(c.service.Objects("write-once")) > 0 {
		t.Errorf("got %v", err)
	}
	s.close()
	o.Keys = c.options.Store
	s = openSite(t, s.where, o)
	s.snapshot()
	s.erase(subject("ada"))
	restoresAs(t, restore.Source{Store: o.Store, Keys: o.Keys, Access: o.Access, Identities: c.source.Identities}, "", s)

	check(c.service.Client.EnableVersioning(ctx, c.name))
	if e := s.order(subject("bob")); e.GetComplete() || !strings.Contains(e.GetTrouble(), "versioning") {
		t.Errorf("once the bucket keeps versions, the erasure is %v", e)
	}
}

func faultsCostNoData(t *testing.T, c *cloud) {
	secrets := c.secrets(c.fill(3, 10, "ada")...)
	c.fill(3, 10, "bob")
	c.cite(c.upload(false, 0, noise(1, 600_000)))
	// Each round fails one request, and a later one than the round before.
	for n := int64(1); n < 40; n++ {
		var requests atomic.Int64
		c.service.Decide(func(*http.Request) buckettest.Fault {
			if requests.Add(1) == n {
				return []buckettest.Fault{buckettest.Refuse, buckettest.Unanswered}[n%2]
			}
			return buckettest.None
		})
		if _, err := c.Create(ctx, tester, nil); err == nil && n%8 == 0 {
			c.service.Decide(nil)
			verify(t, c.source)
		}
	}
	var requests atomic.Int64
	c.service.Decide(func(r *http.Request) buckettest.Fault {
		if n := requests.Add(1); n == 3 {
			return buckettest.Fail
		} else if r.Method == http.MethodGet && r.URL.RawQuery == "" && n%3 > 0 {
			return buckettest.Short
		}
		return buckettest.None
	})
	c.snapshot()
	c.erase(subject("ada"))
	if restoresAs(t, c.source, "", c.site); found(c.decrypted(), secrets) > 0 {
		t.Error("a secret survives")
	}
}

func anOutageStallsNoAppend(t *testing.T, c *cloud) {
	secrets := c.secrets(c.fill(3, 10, "ada")...)
	tier := must(c.service.Access.Open("s3://" + c.name + "/tier"))
	check(c.UseTier(tier, 0))
	large := c.cite(c.upload(false, 0, noise(1, 600_000)), "bob")
	check(errors.Join(c.Flush(), c.Blobs().Offload(ctx, time.Now())))
	c.snapshot()

	// The service ends in the middle of the next snapshot.
	var once sync.Once
	c.service.Decide(func(r *http.Request) buckettest.Fault {
		if r.Method == http.MethodPut {
			once.Do(c.service.Stop)
		}
		return buckettest.None
	})
	var failing sync.WaitGroup
	failing.Go(func() {
		if _, err := c.Create(ctx, tester, nil); err == nil {
			t.Error("a snapshot was taken with no service")
		}
	})
	for range 50 {
		c.fill(2, 10, "cy")
	}
	failing.Wait()
	c.service.Decide(func(*http.Request) buckettest.Fault { return buckettest.Refuse })
	c.cite(c.upload(false, 0, noise(2, 20_000)))
	if _, err := must(c.Source()).VerifyDeep(ctx, chain.Verifier{Report: func(f chain.Finding) { t.Error(f) }}); err != nil && !errors.Is(err, blobstore.ErrUnreachable) {
		t.Error(err)
	}
	e, number := c.order(subject("ada")), must(c.Entry(large)).Fact.Payload.Number
	if c.order(subject("bob")); e.GetComplete() || c.Blobs().HasSecret(number) {
		t.Errorf("the erasure is %v, or a tiered blob was not shredded", e)
	}

	c.service.Resume()
	c.service.Decide(nil)
	if c.awaitCompletion(e.GetSeq()); found(c.decrypted(), secrets) > 0 {
		t.Error("a secret survives")
	}
	check(errors.Join(c.Flush(), c.Blobs().Offload(ctx, time.Now())))
	c.snapshot()
	restoresAs(t, c.source, "", c.site)
}

func newRecipients(t *testing.T, c *cloud) {
	c.fill(5000, 1, "ada")
	c.snapshot()
	c.close()
	next := must(age.GenerateHybridIdentity())
	c.options.Recipients, c.source.Identities = []string{next.Recipient().String()}, []age.Identity{next}
	s := openSite(t, c.where, c.options)
	s.erase(facts(2))
	both := c.source
	both.Identities = []age.Identity{c.identity, next}
	verify(t, both)
	s.snapshot()
	s.close()
	s = openSite(t, c.where, snapshot.Options{Access: c.service.Access})
	s.erase(facts(1))
	verify(t, c.source)
}

func aScrubSparesLaterSnapshots(t *testing.T, c *cloud) {
	secrets := c.secrets(c.fill(2, 10, "ada")...)
	early := c.snapshot()
	secrets = append(secrets, c.secrets(c.fill(2, 10, "bob")...)...)
	late := c.snapshot()
	c.close()
	r, _ := restoreSite(t, c.source, restore.Options{Snapshot: early.ID}, c.options)
	r.fill(2, 10, "cy")
	r.snapshot()
	e := r.order(subject("ada"))
	if e.GetComplete() || !strings.Contains(e.GetTrouble(), late.ID) {
		t.Errorf("the erasure is %v", e)
	}
	verify(t, c.source)
	check(r.Forget(ctx, tester, late.ID))
	if r.awaitCompletion(e.GetSeq()); found(c.decrypted(), secrets) > 0 {
		t.Error("a secret survives")
	}
	verify(t, c.source)
	restoresAs(t, c.source, "", r)
}
