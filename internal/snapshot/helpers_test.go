package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	ctx    = context.Background()
	tester = ledgertest.Tester
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func noise(seed, size int) []byte {
	return must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}), int64(size))))
}

// A site is a ledger with its keeper and eraser, as a daemon has them.
type site struct {
	t *testing.T
	*ledger.Ledger
	*snapshot.Keeper
	eraser   *erasure.Eraser
	registry *holds.Registry
	where    ledger.Options
}

func newSite(t *testing.T) (*site, restore.Source) {
	store := filepath.Join(t.TempDir(), "store")
	return openSite(t, ledgertest.Options(t), snapshot.Options{Store: store}), restore.Source{Store: store}
}

func openSite(t *testing.T, where ledger.Options, o snapshot.Options) *site {
	o.Tenant = "test"
	s := &site{t: t, Ledger: must(ledger.Open(where)), where: where}
	s.Keeper = must(snapshot.New(s.Ledger, o))
	s.registry = holds.New(s.State, s.Writer)
	s.eraser = erasure.Start(s.State, s.Writer, erasure.Options{Copies: s.Keeper, Retry: 5 * time.Millisecond})
	t.Cleanup(s.close)
	return s
}

func (s *site) close() {
	if s.eraser != nil {
		s.eraser.Close()
		s.eraser = nil
		ledgertest.Close(s.t, s.Ledger)
	}
}

// fill appends facts about the subjects in turn, and returns their seqs.
func (s *site) fill(count, size int, subjects ...string) []chain.Seq {
	facts := make([]*lacunav1.NewFact, count)
	for i := range facts {
		subject := subjects[i%len(subjects)]
		facts[i] = ledgertest.Fact("about-"+fmt.Sprint(i%len(subjects)), string(noise(int(s.Size())+i, size)), subject)
	}
	return ledgertest.Append(s.t, s.Ledger, facts...)
}

func (s *site) upload(shared bool, ttl time.Duration, content []byte) chain.Claim {
	return chain.Claim(must(s.Upload(ctx, tester, shared, ttl, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})).GetClaim())
}

func (s *site) cite(claim chain.Claim, subjects ...string) chain.Seq {
	fact := &lacunav1.NewFact{Stream: "uploads", Type: "noted", PayloadRef: lacunav1.ClaimPrefix + claim.String(), Subjects: subjects}
	return ledgertest.Append(s.t, s.Ledger, fact)[0]
}

func (s *site) snapshot() snapshot.Created {
	s.t.Helper()
	created, err := s.Create(ctx, tester, nil)
	if err != nil || created.Damaged > 0 {
		s.t.Fatalf("snapshot: %v, with %d damaged", err, created.Damaged)
	}
	return created
}

// order returns an erasure, whether or not it completed.
func (s *site) order(req *lacunav1.ErasureRequest) *lacunav1.Erasure {
	req.Reason = "case 41"
	return must(s.eraser.Erase(ctx, tester, req, "")).GetErasure()
}

func (s *site) erase(req *lacunav1.ErasureRequest) *lacunav1.Erasure {
	s.t.Helper()
	e := s.order(req)
	if !e.GetComplete() {
		s.t.Fatalf("the erasure is incomplete: %s", e.GetTrouble())
	}
	return e
}

func (s *site) awaitCompletion(seq uint64) *lacunav1.Erasure {
	s.t.Helper()
	eventually(s.t, func() bool { _, complete := s.CompletionOf(chain.Seq(seq)); return complete })
	return must(s.eraser.Erasure(ctx, chain.Seq(seq)))
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about")
		}
	}
}

func subject(name string) *lacunav1.ErasureRequest { return &lacunav1.ErasureRequest{Subject: name} }

func facts(seqs ...chain.Seq) *lacunav1.ErasureRequest {
	req := new(lacunav1.ErasureRequest)
	for _, seq := range seqs {
		req.Facts = append(req.Facts, uint64(seq))
	}
	return req
}

func (s *site) hold(req *lacunav1.PlaceHoldRequest) uint64 {
	req.Reason = "litigation"
	return must(s.registry.PlaceHold(ctx, tester, req)).GetHold().GetSeq()
}

func (s *site) release(hold uint64) {
	must(s.registry.ReleaseHold(ctx, tester, &lacunav1.ReleaseHoldRequest{Hold: hold, Reason: "settled"}))
}

// contents describes every blob that the first size entries cite, as a reader gets it.
func (s *site) contents(size chain.Seq) (all []string) {
	for e, err := range s.Entries(ctx, 0, size) {
		check(err)
		for ref := range e.Blobs() {
			state := "gone"
			if blob, err := s.Content(e, ref); err == nil {
				state = fmt.Sprintf("%x", chain.DigestOf(must(s.ReadAll(e, ref, blob))))
			} else if errors.Is(err, fault.ErrDamaged) && e.Kind() != chain.KindUpload {
				state = "damaged"
			}
			all = append(all, fmt.Sprintf("entry %d, blob %d: %s", e.Seq, ref.Number, state))
		}
	}
	return all
}

// secrets returns the secrets that the keyring has for the blobs of some entries, but for the names of streams, which outlive them.
func (s *site) secrets(seqs ...chain.Seq) (all [][]byte) {
	for _, seq := range seqs {
		for ref := range must(s.Entry(seq)).Blobs() {
			secret := make([]byte, blobstore.SecretSize)
			s.Blobs().ExportSecrets(secret, ref.Number)
			if s.Blobs().HasSecret(ref.Number) && ref.Sharing != chain.SharedStream {
				all = append(all, secret)
			}
		}
	}
	return all
}

// unwrapped ends the name under which filesUnder gives a file of secrets a second time, as if it were plain.
const unwrapped = ", unwrapped"

func filesUnder(dir string) map[string][]byte {
	all := map[string][]byte{}
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[must(filepath.Rel(dir, path))], err = os.ReadFile(path)
		}
		if filepath.Base(path) == "table.0" {
			for path, content := range keyringtest.Unwrapped(filepath.Dir(path)) {
				all[must(filepath.Rel(dir, path))+unwrapped] = content
			}
		}
		return err
	}))
	return all
}

// found counts the needles that are in some file.
func found(files map[string][]byte, needles [][]byte) (count int) {
	for _, needle := range needles {
		for _, content := range files {
			if bytes.Contains(content, needle) {
				count++
				break
			}
		}
	}
	return count
}

func findings(source restore.Source, deep bool) (all []chain.Finding) {
	summary := must(source.Verify(ctx, chain.Verifier{Report: func(f chain.Finding) { all = append(all, f) }}, deep))
	if summary.Findings != uint64(len(all)) {
		panic(fmt.Sprint("the summary counts ", summary.Findings, " of ", all))
	}
	return all
}

func verify(t *testing.T, source restore.Source) {
	t.Helper()
	for _, finding := range findings(source, true) {
		t.Error(finding)
	}
}

// restoreSite restores a snapshot, and opens it with a keeper of these options.
func restoreSite(t *testing.T, source restore.Source, o restore.Options, keeper snapshot.Options) (*site, restore.Restored) {
	t.Helper()
	where := ledgertest.Options(t)
	o.Report = func(f chain.Finding) { t.Error(f) }
	restored, err := source.Restore(ctx, where, o)
	if err != nil {
		t.Fatal(err)
	}
	return openSite(t, where, keeper), restored
}

// restoresAs checks that a snapshot, with the keys half as it is now, reads as a ledger does.
func restoresAs(t *testing.T, source restore.Source, id string, want *site) *site {
	t.Helper()
	s, restored := restoreSite(t, source, restore.Options{Snapshot: id, Drill: true}, snapshot.Options{})
	same(t, s.contents(restored.From.Size), want.contents(restored.From.Size))
	return s
}

func same(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		i := 0
		for i < min(len(got), len(want))-1 && got[i] == want[i] {
			i++
		}
		t.Errorf("%d blobs, want %d; %s, want %s", len(got), len(want), got[i], want[i])
	}
}

func copyDir(t *testing.T, from string) string {
	to := t.TempDir()
	check(os.CopyFS(to, os.DirFS(from)))
	return to
}
