package server_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

const quickly = config.Duration(10 * time.Millisecond)

func statusJSON(c httpCaller) gjson.Result {
	return gjson.Parse(c.want(http.StatusOK, "GET", "status", "").body)
}

// awaitTroubles waits until the status has exactly these troubles, and the metric agrees.
func awaitTroubles(c httpCaller, kinds ...string) {
	c.t.Helper()
	slices.Sort(kinds)
	waitUntil(c.t, fmt.Sprint("the troubles are ", kinds), func() bool {
		var listed, measured []string
		for _, kind := range statusJSON(c).Get("troubles.#.kind").Array() {
			listed = append(listed, kind.String())
		}
		for line := range strings.Lines(c.want(http.StatusOK, "GET", "/metrics", "").body) {
			if strings.HasPrefix(line, "lacuna_trouble{") && strings.HasSuffix(line, " 1\n") {
				measured = append(measured, strings.Split(line, `"`)[1])
			}
		}
		slices.Sort(listed)
		slices.Sort(measured)
		return slices.Equal(listed, kinds) && slices.Equal(measured, kinds)
	})
}

// A breakableFolder holds a tenant's stores, and refuses every change while it is broken.
type breakableFolder struct {
	path   string
	broken atomic.Bool
}

func (b *breakableFolder) intercept(op durable.Op, do func() error) error {
	if b.broken.Load() && strings.HasPrefix(op.Path, b.path) {
		return syscall.EIO
	}
	return do()
}

func TestAJobThatFailsShowsUntilItWorks(t *testing.T) {
	t.Parallel()
	for kind, configure := range map[string]func(c *config.Tenant, path string){
		"tiering":    func(c *config.Tenant, path string) { c.Tiering = config.Tiering{Store: path, After: quickly} },
		"publishing": func(c *config.Tenant, path string) { c.Publish = config.Publish{Store: path, Every: quickly} },
		"snapshots":  func(c *config.Tenant, path string) { c.Snapshots = config.Snapshots{Store: path, Every: quickly} },
		"deletion_ledger": func(c *config.Tenant, path string) {
			c.DeletionLedger = config.DeletionLedger{Path: path, Retention: config.Duration(time.Hour)}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			outside := &breakableFolder{path: filepath.Join(t.TempDir(), "outside")}
			outside.broken.Store(true)
			var tenant config.Tenant
			configure(&tenant, outside.path)
			d := servertest.Start(t, func(o *server.Options) {
				o.Disk.Intercept = outside.intercept
				o.Config.Tenants = map[string]config.Tenant{"default": tenant}
			})
			d.Damaged = kind == "tiering" // the check at the end has no tier
			sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
			d.Restart() // which closes the pack

			admin := httpAs(t, d, d.AdminToken)
			awaitTroubles(admin, kind)
			wantText(t, statusJSON(admin).Get("troubles.0.cause").String(), "input/output error")
			seen := statusJSON(httpAs(t, d, d.Token(writerRole))).Get("troubles.0")
			if seen.Get("kind").String() != kind || seen.Get("cause").String() != "" {
				t.Errorf("a writer sees %s", seen)
			}
			outside.broken.Store(false)
			awaitTroubles(admin)
		})
	}
}

func TestARecordThatAStoreLacksShows(t *testing.T) {
	t.Parallel()
	outside := &breakableFolder{path: filepath.Join(t.TempDir(), "outside")}
	d := servertest.Start(t, func(o *server.Options) {
		o.Disk.Intercept = outside.intercept
		o.Config.Tenants = map[string]config.Tenant{"default": {Snapshots: config.Snapshots{Store: outside.path}}}
	})
	admin := httpAs(t, d, d.AdminToken)
	d.Token(readerRole)
	admin.want(http.StatusOK, "POST", "snapshots", "{}")
	awaitTroubles(admin)

	outside.broken.Store(true)
	admin.want(http.StatusOK, "POST", "tokens/revoke", `{"name": "token-1"}`)
	wantText(t, statusJSON(admin).Get("troubles").Raw, "store_behind", "revocation")
	d.Restart()
	awaitTroubles(admin, "store_behind")
	outside.broken.Store(false)
	awaitTroubles(admin)
}

func TestRecordedTimeThatIsAheadShows(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	d := servertest.Start(t, func(o *server.Options) {
		o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	admin := httpAs(t, d, d.AdminToken)
	ahead.Store(int64(400 * 24 * time.Hour))
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	ahead.Store(0)
	awaitTroubles(admin, "clock_ahead")
	if lead := statusJSON(admin).Get("clock_lead_seconds").Int(); lead < 399*86400 {
		t.Errorf("the lead is %d s", lead)
	}
	wantText(t, admin.do("GET", "/metrics", "").body, `lacuna_clock_lead_seconds{tenant="default"} 3.45`)
}

// damagePacks changes the last byte of each pack, and returns what undoes that. The daemon must be stopped.
func damagePacks(t *testing.T, d *servertest.Daemon) (mend func()) {
	packs := map[string][]byte{}
	for _, path := range sure(filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "blobs", "*.pack"))) {
		packs[path] = sure(os.ReadFile(path))
		damaged := slices.Clone(packs[path])
		if end := len(strings.TrimRight(string(damaged), "\x00")); end > 0 {
			damaged[end-1] ^= 1
		}
		succeed(t, os.WriteFile(path, damaged, 0o600))
	}
	return func() {
		for path, sound := range packs {
			succeed(t, os.WriteFile(path, sound, 0o600))
		}
	}
}

func TestFindingsStayUntilAPassClearsThem(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	admin := httpAs(t, d, d.AdminToken)
	admin.want(http.StatusOK, "POST", "facts", `{"facts": [{"stream": "s", "type": "t", "subjects": ["ada"]}]}`)
	d.Stop()
	mend := damagePacks(t, d)
	d.Restart()
	admin.want(http.StatusOK, "POST", "verification", "{}")
	found := statusJSON(admin).Get("verification")
	if found.Get("finding_count").Int() == 0 {
		t.Fatalf("found %s", found)
	}
	d.Restart()
	if kept := statusJSON(admin).Get("verification"); kept.Get("@ugly").Raw != found.Get("@ugly").Raw {
		t.Errorf("after a restart %s has become %q", found, kept)
	}
	awaitTroubles(admin, "unread_names")
	wantText(t, admin.do("GET", "/metrics", "").body, `lacuna_unread_names{tenant="default"} 1`)

	d.Stop()
	mend()
	d.Restart()
	admin.want(http.StatusOK, "POST", "verification", "{}")
	d.Restart()
	if cleared := statusJSON(admin).Get("verification"); cleared.Get("finding_count").Int() != 0 || cleared.Get("size").Int() == 0 {
		t.Errorf("after a clean pass: %q", cleared)
	}

	// A record that cannot be read is not one without findings.
	d.Stop()
	succeed(t, os.WriteFile(filepath.Join(d.Dir.TenantDir("default"), "verification.json"), []byte("{"), 0o600))
	d.Restart()
	awaitTroubles(admin, "verification")
}

// startOnS3 runs a daemon whose only fact has moved to the tier.
func startOnS3(t *testing.T) (*servertest.Daemon, *buckettest.Service) {
	s3 := buckettest.Start(t)
	bulk := s3.Bucket("bulk", minio.MakeBucketOptions{})
	tenant := config.Tenant{Tiering: config.Tiering{Store: bulk + "/tier", After: quickly}, Publish: config.Publish{Store: bulk + "/log", Every: quickly}}
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.S3 = config.S3{Endpoint: s3.Access.Endpoint, Region: s3.Access.Region, CredentialsFile: s3.Access.CredentialsFile}
		o.Config.Tenants = map[string]config.Tenant{"default": tenant}
	})
	d.Damaged = true // the check at the end has no tier
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	d.Restart()
	waitUntil(t, "the pack has moved and the log is published", func() bool {
		packs := sure(filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "blobs", "*.pack")))
		// The pack with the stream's name stays.
		return len(packs) == 1 && strings.Contains(string(s3.Objects("bulk")["log/checkpoint"]), "\n2\n")
	})
	return d, s3
}

func TestAPassThatCouldNotFinishShows(t *testing.T) {
	t.Parallel()
	d, _ := startOnS3(t)
	configured := d.Options.Config.Tenants
	d.Options.Config.Tenants = nil // so the tier is out of reach
	d.Restart()
	admin := httpAs(t, d, d.AdminToken)
	admin.do("POST", "verification", "{}")
	awaitTroubles(admin, "verification")
	d.Restart()
	awaitTroubles(admin, "verification")

	d.Options.Config.Tenants = configured
	d.Restart()
	admin.want(http.StatusOK, "POST", "verification", "{}")
	awaitTroubles(admin)
}

func TestTheDaemonsOwnTroublesShow(t *testing.T) {
	t.Parallel()
	issuer, d := startRotatingIssuer(t, 20*time.Millisecond)
	key := newSigningKey()
	issuer.publish(key)
	clerk := httpAs(t, d, issuer.sign(key, nil))
	clerk.want(http.StatusOK, "GET", "status", "")
	issuer.down.Store(true)
	awaitTroubles(httpAs(t, d, d.AdminToken), "oidc")
	clerk.want(http.StatusOK, "GET", "status", "")

	s := startSecured(t)
	_, admin := s.as(issueCertificate(&s.authority, "billing"))
	admin.token = s.AdminToken
	renewed := issueCertificate(&s.authority, "the renewed one")
	writePEM(t, s.files.Cert, "CERTIFICATE", renewed.Leaf.Raw)
	awaitTroubles(admin, "tls")
	writePEM(t, s.files.Key, "PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(renewed.PrivateKey)))
	awaitTroubles(admin)
}

func TestAConfiguredTenantWhoseFolderIsGoneShows(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, func(o *server.Options) { o.Config.Tenants = map[string]config.Tenant{"lending": {}} })
	d.CreateTenant("lending")
	admin := httpAs(t, d, d.AdminToken)
	awaitTroubles(admin)
	d.Stop()
	succeed(t, os.RemoveAll(d.Dir.TenantDir("lending")))
	d.Restart()
	wantText(t, statusJSON(admin).Get("troubles").Raw, "tenant_missing", "lending")
}
