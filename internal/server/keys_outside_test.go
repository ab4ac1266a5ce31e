//go:build outside

package server_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func appendDiagnosis(t *testing.T, d *servertest.Daemon, subject string) chain.Seq {
	fact := ledgertest.Fact("clinic", "the diagnosis of "+subject)
	fact.Subjects = []string{subject}
	return chain.Seq(sure(d.Ledger().Append(t.Context(), batchOf(fact))).GetReceipts()[0].GetSeq())
}

func optionsOf(dir datadir.Dir, home rootkey.Home) ledger.Options {
	return ledger.Options{Dir: dir.TenantDir("default"), KeysDir: dir.KeysDir("default"), Tenant: "default", Roots: keyring.Roots{Home: home}}
}

// sealedPayload returns a fact's payload as a folder has it, without its secret.
func sealedPayload(t *testing.T, dir datadir.Dir, home rootkey.Home, seq chain.Seq) blobstore.Copy {
	l := sure(ledger.Open(optionsOf(datadir.Dir{Path: keyringtest.Copy(t, dir.Path)}, home)))
	defer l.Close()
	ref := sure(l.Entry(seq)).Fact.Payload
	envelope, _, err := l.Blobs().NewExporter().Append(nil, ref.Number)
	succeed(t, err)
	return blobstore.Copy{Ref: ref, Envelope: envelope}
}

func TestVaultNoLongerOpensAnEarlierCopyOnceTheKeysAreRotated(t *testing.T) {
	vault := vaulttest.Start(t)
	home := vault.Home(t)
	d := startWithRoot(t, vaulttest.Setting)
	admin := httpAs(t, d, d.AdminToken)
	ada := appendDiagnosis(t, d, "Ada")
	bob := appendDiagnosis(t, d, "Bob")
	d.Stop()
	copied := datadir.Dir{Path: keyringtest.Copy(t, d.Dir.Path)}
	payloads := map[string]blobstore.Copy{"Ada": sealedPayload(t, copied, home, ada), "Bob": sealedPayload(t, copied, home, bob)}
	d.Restart()
	recovers := func(subject string) bool {
		payload := payloads[subject]
		payload.Secret, _ = keyringtest.Gather(t, home, copied.KeysDir("default"), d.Dir.KeysDir("default")).Secret(payload.Ref.BlobID)
		opened, err := payload.Get()
		return err == nil && string(opened.Data) == "the diagnosis of "+subject
	}

	erased := admin.want(http.StatusOK, "POST", "erasures", `{"erasure": {"subject": "Ada", "reason": "asked"}}`)
	erasure := gjson.Get(erased.body, "erasure.seq").Uint()
	if !recovers("Ada") || earlierCopies(admin, erasure) != certificate.CopiesNotRotated {
		t.Fatal("before the rotation the copy must open her content, and the certificate must say so")
	}
	admin.want(http.StatusOK, "POST", "keys/rotate", "{}")
	if recovers("Ada") || earlierCopies(admin, erasure) != certificate.CopiesDead {
		t.Error("after the rotation her content is recovered, or the certificate does not say that it cannot be")
	}
	if !recovers("Bob") {
		t.Error("the search finds nothing even of what is retained")
	}

	// Not even Vault's administrator gets the old version back.
	key := "lacuna/keys/lacuna-" + admin.want(http.StatusOK, "GET", "keys", "").field("root")[:32]
	if _, err := vault.Admin.Logical().Write(key+"/config", map[string]any{"min_decryption_version": 1}); err == nil || recovers("Ada") {
		t.Error("the old version can be brought back")
	}
	if _, err := ledger.Open(optionsOf(copied, home)); !errors.Is(err, rootkey.ErrMissing) {
		t.Errorf("opening the copy gave %v", err)
	}
	d.Restart()
	admin.want(http.StatusOK, "GET", "entries/2/payload", "")
}

func TestASnapshotRestoresAfterVaultHasLostTheKey(t *testing.T) {
	vault := vaulttest.Start(t)
	d := startWithRoot(t, vaulttest.Setting)
	admin := httpAs(t, d, d.AdminToken)
	appendDiagnosis(t, d, "Bob")
	admin.want(http.StatusOK, "POST", "snapshots", "{}")
	key := "lacuna/keys/lacuna-" + admin.want(http.StatusOK, "GET", "keys", "").field("root")[:32]
	d.Stop()
	vault.Write(t, key+"/config", map[string]any{"deletion_allowed": true})
	sure(vault.Admin.Logical().Delete(key))
	if _, err := server.Start(d.Options); !errors.Is(err, rootkey.ErrMissing) || !strings.Contains(err.Error(), "lacuna restore") {
		t.Fatalf("a start without the root gave %v", err)
	}

	d.Options.Data = filepath.Join(t.TempDir(), "restored")
	source := restore.Source{Store: d.Options.Config.Tenants["default"].Snapshots.Store}
	sure(source.Restore(t.Context(), optionsOf(datadir.Dir{Path: d.Options.Data}, vault.Home(t)), restore.Options{}))
	d.Restart()
	admin = httpAs(t, d, d.AdminToken)
	if got := admin.want(http.StatusOK, "GET", "entries/1/payload", "").body; got != "the diagnosis of Bob" {
		t.Errorf("the restored fact reads %q", got)
	}

	// Bob is in the keys of the machine that was lost, too. What comes after the restore is not.
	erased := admin.want(http.StatusOK, "POST", "erasures", `{"erasure": {"subject": "Bob", "reason": "asked"}}`)
	later := appendAndErase(t, d)
	admin.want(http.StatusOK, "POST", "keys/rotate", "{}")
	if earlierCopies(admin, gjson.Get(erased.body, "erasure.seq").Uint()) != certificate.CopiesPartlyDead ||
		earlierCopies(admin, later) != certificate.CopiesDead {
		t.Error("a certificate claims too much, or too little")
	}
}

// A waitLog counts the lines that say why a daemon has not started.
type waitLog struct{ waits atomic.Int64 }

func (w *waitLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("waiting for the key service")) && bytes.Contains(line, []byte("sealed")) {
		w.waits.Add(1)
	}
	return len(line), nil
}

func TestWhileVaultIsSealedARunningDaemonWorksAndAStartingOneWaits(t *testing.T) {
	vault := vaulttest.Start(t)
	d := startWithRoot(t, vaulttest.Setting, rotateQuickly)
	admin := httpAs(t, d, d.AdminToken)
	vault.Seal(t)
	erasure := appendAndErase(t, d)
	waitUntil(t, "the rotation is overdue", func() bool { return admin.want(http.StatusOK, "GET", "keys", "").field("overdue") == "true" })
	d.Stop()

	log := new(waitLog)
	d.Options.Log = slog.New(slog.NewTextHandler(log, nil))
	stopped := make(chan struct{})
	close(stopped)
	impatient := d.Options
	impatient.GiveUp = stopped
	if _, err := server.Start(impatient); !errors.Is(err, rootkey.ErrUnavailable) {
		t.Fatalf("a start that was told to stop gave %v", err)
	}
	started := make(chan struct{})
	go func() {
		defer close(started)
		d.Restart()
	}()
	waitUntil(t, "the daemon says why it waits", func() bool { return log.waits.Load() >= 2 })
	vault.Unseal(t)
	<-started
	awaitCopies(admin, erasure, certificate.CopiesDead)
}

func TestALedgerMovesToVaultAndBack(t *testing.T) {
	vault := vaulttest.Start(t)
	d := startWithRoot(t, "")
	admin := httpAs(t, d, d.AdminToken)
	appendDiagnosis(t, d, "Bob")
	for _, root := range []string{vaulttest.Setting, ""} {
		d.Options.Config.Keys.Root = root
		d.Restart()
		awaitTroubles(admin, "root_misplaced")
		admin.want(http.StatusOK, "POST", "keys/move", "{}")
		d.Restart()
		awaitTroubles(admin)
		admin.want(http.StatusOK, "GET", "entries/1/payload", "")
		inVault := sure(vault.Admin.Logical().List("lacuna/keys")) != nil
		inFolder := sure(filepath.Glob(filepath.Join(d.Dir.KeysDir("default"), "root-*"))) != nil
		if inVault != (root != "") || inFolder == inVault {
			t.Errorf("after a move to %q, Vault has a root: %v, and the folder: %v", root, inVault, inFolder)
		}
	}
}

func TestAMoveReplacesARootThatMayHaveLeftVault(t *testing.T) {
	vault := vaulttest.Start(t)
	d := startWithRoot(t, vaulttest.Setting)
	admin := httpAs(t, d, d.AdminToken)
	for _, setting := range []string{"exportable", "allow_plaintext_backup"} {
		erasure := appendAndErase(t, d)
		id := admin.want(http.StatusOK, "GET", "keys", "").field("root")[:32]
		vault.Write(t, "lacuna/keys/lacuna-"+id+"/config", map[string]any{setting: true})
		admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}")
		if moved := admin.want(http.StatusOK, "POST", "keys/move", "{}"); !strings.Contains(moved.field("root_left"), id) {
			t.Fatalf("with %s set, the move gave %s", setting, moved.body)
		}
		admin.want(http.StatusOK, "POST", "keys/rotate", "{}")
		if copies := earlierCopies(admin, erasure); copies != certificate.CopiesPartlyDead {
			t.Errorf("with %s set, earlier copies are %s", setting, copies)
		}
	}
}

func TestVaultOpensNoEarlierCopyOfAnyMember(t *testing.T) {
	home := vaulttest.Start(t).Home(t)
	c := servertest.StartCluster(t, func(o *server.Options) { o.Config.Keys.Root = vaulttest.Setting })
	checkThatARotationReachesEveryMember(t, c, func(*servertest.Daemon) rootkey.Home { return home })
}
