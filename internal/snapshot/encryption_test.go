package snapshot_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// encryptedFolder returns how to write and how to read a new store.
func encryptedFolder(t *testing.T) (snapshot.Options, restore.Source) {
	identity := must(age.GenerateHybridIdentity())
	store := filepath.Join(t.TempDir(), "store")
	options := snapshot.Options{Store: store, Recipients: []string{identity.Recipient().String()}}
	return options, restore.Source{Store: store, Identities: []age.Identity{identity}}
}

// withIdentity returns a store's files as the holder of the identity sees them.
func withIdentity(source restore.Source) map[string][]byte {
	files := filesUnder(source.Store)
	for name, content := range files {
		if strings.Contains(name, ".age") {
			files[name] = must(io.ReadAll(must(age.Decrypt(bytes.NewReader(content), source.Identities...))))
		}
	}
	return files
}

func TestAnEncryptedFolderIsScrubbedAndRestores(t *testing.T) {
	options, source := encryptedFolder(t)
	s := openSite(t, ledgertest.Options(t), options)
	secrets := s.secrets(s.fill(3, 10, "ada")...)
	s.fill(5000, 1, "bob")
	s.snapshot()
	held := s.secrets(s.fill(1, 10, "cy")...)
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "cy"})
	if found(withIdentity(source), secrets) != len(secrets) {
		t.Error("the identity does not open the secrets")
	}

	s.erase(subject("ada"))
	if found(withIdentity(source), secrets) > 0 || found(withIdentity(source), held) == 0 {
		t.Error("a secret survives, or that of the held name is missing")
	}
	if found(filesUnder(source.Store), append(s.secrets(10, 4000), held...)) > 0 {
		t.Error("a secret is there in plain")
	}
	verify(t, source)
	restoresAs(t, source, "", s)

	locked := restore.Source{Store: source.Store}
	_, err := locked.Restore(ctx, ledgertest.Options(t), restore.Options{})
	if err == nil || !strings.Contains(err.Error(), "--identity") || len(findings(locked, false)) > 0 {
		t.Errorf("without the identity: %v", err)
	}

	check(os.Truncate(filepath.Join(source.Store, "keys/secrets/00000000.age"), 5000))
	s.snapshot()
	verify(t, source)
}

func TestAFolderStaysPlainOrEncrypted(t *testing.T) {
	for refusal, beginsEncrypted := range map[string]bool{"are not encrypted": false, "set snapshots.recipients": true} {
		t.Run(refusal, func(t *testing.T) {
			before, source := encryptedFolder(t)
			after := snapshot.Options{Store: before.Store}
			if !beginsEncrypted {
				before, after = after, before
			}
			wantRefusal := func(s *site) {
				t.Helper()
				_, err := s.Create(ctx, tester, nil)
				if err == nil || !strings.Contains(err.Error(), refusal) {
					t.Errorf("the snapshot gave %v", err)
				}
			}
			s := openSite(t, ledgertest.Options(t), before)
			secrets := s.secrets(s.fill(3, 10, "ada")...)
			s.fill(3, 10, "bob")
			s.snapshot()
			s.close()

			s = openSite(t, s.where, after)
			wantRefusal(s)
			s.erase(subject("ada"))
			if found(withIdentity(source), secrets) > 0 {
				t.Error("a secret survives")
			}
			verify(t, source)
			s.close()

			// Nor does a restore, a retirement or the loss of the manifests make it a new store.
			s, _ = restoreSite(t, source, restore.Options{}, after)
			wantRefusal(s)
			must(s.Retire(ctx, tester, source.Store, "to switch"))
			wantRefusal(s)
			check(os.RemoveAll(filepath.Join(source.Store, "keys/manifests")))
			wantRefusal(s)
			s.close()

			after.Store = filepath.Join(t.TempDir(), "new")
			source.Store = after.Store
			s = openSite(t, s.where, after)
			s.snapshot()
			restoresAs(t, source, "", s)
		})
	}
}

func TestAnEncryptedFolderTakesNewRecipients(t *testing.T) {
	options, source := encryptedFolder(t)
	s := openSite(t, ledgertest.Options(t), options)
	s.fill(4, 10, "ada", "bob")
	s.snapshot()
	s.close()
	next, nextSource := encryptedFolder(t)
	options.Recipients = next.Recipients
	source.Identities = nextSource.Identities
	s = openSite(t, s.where, options)
	s.snapshot()
	restoresAs(t, source, "", s)
}

func TestAnEncryptedFolderSparesLaterSnapshots(t *testing.T) {
	options, source := encryptedFolder(t)
	s := openSite(t, ledgertest.Options(t), options)
	secrets := s.secrets(s.fill(2, 10, "ada")...)
	early := s.snapshot()
	secrets = append(secrets, s.secrets(s.fill(2, 10, "bob")...)...)
	late := s.snapshot()
	s.close()
	// As a write that was interrupted leaves it.
	shard := filepath.Join(source.Store, "keys/secrets/00000000.age")
	check(os.WriteFile(shard+".part", must(os.ReadFile(shard)), 0o600))

	s, _ = restoreSite(t, source, restore.Options{Snapshot: early.ID}, options)
	e := s.order(subject("ada"))
	if e.GetComplete() || !strings.Contains(e.GetTrouble(), late.ID) {
		t.Errorf("the erasure is %v", e)
	}
	verify(t, source)
	check(s.Forget(ctx, tester, late.ID))
	s.awaitCompletion(e.GetSeq())
	if found(withIdentity(source), secrets) > 0 {
		t.Error("a secret survives")
	}
	restoresAs(t, source, "", s)
}
