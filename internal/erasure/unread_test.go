package erasure_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// running opens a ledger that may be damaged, for the length of use.
func running(t *testing.T, o ledger.Options, use func(*bench)) {
	t.Helper()
	b := &bench{t: t, l: must(ledger.Open(o))}
	b.Eraser = erasure.Start(b.l.State, b.l.Writer, erasure.Options{})
	b.Registry = holds.New(b.l.State, b.l.Writer)
	use(b)
	b.Close()
	if err := b.l.Close(); err != nil {
		t.Fatal(err)
	}
}

func change(t *testing.T, path string, edit func([]byte) []byte) {
	t.Helper()
	if err := os.WriteFile(path, edit(must(os.ReadFile(path))), 0o600); err != nil {
		t.Fatal(err)
	}
}

func flip(t *testing.T, path string, offset int) {
	t.Helper()
	change(t, path, func(content []byte) []byte { content[offset] ^= 1; return content })
}

func remove(t *testing.T, path string) {
	t.Helper()
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
}

func (b *bench) about(subject string) (seqs []uint64, _ error) {
	err := b.l.Read(ctx, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: subject}}, func(page *lacunav1.ReadResponse) error {
		for _, e := range page.GetEntries() {
			seqs = append(seqs, e.GetSeq())
		}
		return nil
	})
	return seqs, err
}

func (b *bench) unreadPeople() int {
	return len(slices.DeleteFunc(b.l.UnreadNames(), func(ref chain.BlobRef) bool { return ref.Sharing != chain.SharedName }))
}

func blobsFile(o ledger.Options, name string) string { return filepath.Join(o.Dir, "blobs", name) }

// In these tests Ada's payload is blob 1, her stream's name blob 2, and her name blob 3 and the last in the second pack.
var lossesOfSealedBytes = map[string]func(*testing.T, ledger.Options){
	"a flipped bit": func(t *testing.T, o ledger.Options) {
		pack := blobsFile(o, "00000002.pack")
		flip(t, pack, len(must(os.ReadFile(pack)))-1)
	},
	"a lost pack":    func(t *testing.T, o ledger.Options) { remove(t, blobsFile(o, "00000002.pack")) },
	"lost locations": func(t *testing.T, o ledger.Options) { remove(t, blobsFile(o, "locations.000000")) },
}

func TestAPersonIsFoundThoughHerNameDoesNotOpen(t *testing.T) {
	for what, lose := range lossesOfSealedBytes {
		t.Run(what, func(t *testing.T) {
			o := ledgertest.Options(t)
			var ada []uint64
			running(t, o, func(b *bench) { ada = b.add(fact("s", "x", "Ada")) })
			lose(t, o)
			running(t, o, func(b *bench) {
				ada = append(ada, b.add(fact("s", "x", "Ada"))...)
				bob := b.add(fact("t", "x", "Bob"))[0]
				if got, err := b.about("Ada"); err != nil || !slices.Equal(got, ada) || b.unreadPeople() != 1 {
					t.Errorf("her facts are %v, want %v: %v", got, ada, err)
				}
				resp := b.erase(&request{Subject: "Ada"})
				if !resp.GetComplete() || resp.GetPlan().GetFacts() != 2 || resp.GetPlan().GetNames() != 2 || b.get(bob).GetErased() != nil {
					t.Errorf("erasing her gave %v", resp)
				}
				ledgertest.Verify(t, b.l)
			})
		})
	}
}

func TestNothingIsCompleteOrEmptyWhileANameCannotBeTold(t *testing.T) {
	for what, lose := range map[string]func(*testing.T, ledger.Options){
		"a flipped secret": func(t *testing.T, o ledger.Options) { flip(t, filepath.Join(o.KeysDir, "keyring.000000"), 96) },
		"neither secret nor location": func(t *testing.T, o ledger.Options) {
			remove(t, blobsFile(o, "locations.000000"))
			change(t, filepath.Join(o.KeysDir, "keyring.000000"), func(keys []byte) []byte { clear(keys[96:128]); return keys })
		},
	} {
		t.Run(what, func(t *testing.T) {
			o := ledgertest.Options(t)
			var first uint64
			running(t, o, func(b *bench) { first = b.add(fact("s", "x", "Ada"))[0] })
			lose(t, o)
			running(t, o, func(b *bench) {
				if resp := b.erase(&request{Subject: "Ada"}); resp.GetComplete() || resp.GetPlan().GetUnreadNames() != 1 {
					t.Errorf("erasing her gave %v", resp)
				}
				second := b.add(fact("s", "x", "Ada"))
				if got, err := b.about("Ada"); !errors.Is(err, fault.ErrDamaged) || !slices.Equal(got, second) {
					t.Errorf("her facts are %v: %v", got, err)
				}
				resp := b.erase(&request{Subject: "Ada"})
				if resp.GetComplete() || resp.GetErasure().GetFacts() != 1 || resp.GetErasure().GetTarget() != entryv1.Target_TARGET_FACTS {
					t.Errorf("erasing what can be found of her gave %v", resp)
				}
				b.erase(&request{Facts: []uint64{first}})
				if resp := b.erase(&request{Subject: "Ada"}); !resp.GetComplete() || b.unreadPeople() != 0 {
					t.Errorf("with the damaged fact gone, erasing her gave %v", resp)
				}
			})
		})
	}
}

func TestANameMeansAllItsBlobs(t *testing.T) {
	for _, heldIn := range []int{0, 1, 2} { // before the loss, during it, and after the repair
		for _, repaired := range []bool{true, heldIn == 2} {
			o := ledgertest.Options(t)
			var ada []uint64
			var hold uint64
			visit := func(stage int) func(*bench) {
				return func(b *bench) {
					ada = append(ada, b.add(fact("s", "x", "Ada"))...)
					if stage == heldIn {
						hold = b.hold(&lacunav1.PlaceHoldRequest{Subject: "Ada"})
					}
				}
			}
			running(t, o, visit(0))
			remove(t, blobsFile(o, "locations.000000"))
			running(t, o, visit(1))
			if repaired {
				must(ledger.Reindex(ctx, o, func(_, _ chain.Seq) {}))
			}
			running(t, o, visit(2))
			running(t, o, func(b *bench) {
				for _, req := range []*request{{Subject: "Ada"}, {Stream: "s"}, {Facts: ada[:1]}, {Facts: ada[1:2]}, {Facts: ada[2:]}} {
					_, err := b.try(req, "")
					wantRule(t, err, chain.RuleHold)
				}
				b.release(hold)
				if resp := b.erase(&request{Subject: "Ada"}); !resp.GetComplete() || b.knows("Ada") {
					t.Errorf("erasing her gave %v", resp)
				}
				b.wantErased(ada...)
			})
		}
	}
}

func TestWhatCouldNotBeSearchedKeepsAnErasureFromBeingComplete(t *testing.T) {
	o := ledgertest.Options(t)
	running(t, o, func(b *bench) { b.add(fact("s", "about Ada"), fact("s", "also Ada")) })
	flip(t, blobsFile(o, "00000001.pack"), 20)
	running(t, o, func(b *bench) {
		for range 2 { // the second finds nothing more
			resp := b.erase(&request{Containing: "Ada"})
			if resp.GetComplete() || !slices.Equal(resp.GetPlan().GetDamagedSeqs(), []uint64{1}) || resp.GetErasure().GetTarget() == entryv1.Target_TARGET_CONTAINING {
				t.Errorf("got %v", resp)
			}
		}
		b.erase(&request{Facts: []uint64{1}})
		if resp := b.erase(&request{Containing: "Ada"}); !resp.GetComplete() {
			t.Errorf("got %v", resp)
		}
	})
}

func TestADamagedEntryStaysAndKeepsEveryTargetFromBeingComplete(t *testing.T) {
	for _, req := range []*request{
		{Subject: "Ada"}, {Stream: "hers"}, {Containing: "Ada"}, {Facts: []uint64{1, 2}}, {Facts: []uint64{1}, Cascade: true}, {RetentionPolicy: "brief"},
	} {
		o := ledgertest.Options(t)
		running(t, o, func(b *bench) {
			b.add(fact("hers", "x", "Ada"))
			b.add(with(fact("hers", "x", "Ada"), func(f *lacunav1.NewFact) { f.EngineCommit, f.DerivedFrom = "the-commit", []uint64{1} }))
			for range 20 {
				b.add(&lacunav1.NewFact{Stream: "other", Type: "kept"})
			}
			b.rule("brief", "noted", 0, time.Hour)
		})
		change(t, filepath.Join(o.Dir, "chain.db"), func(db []byte) []byte { return bytes.ReplaceAll(db, []byte("the-commit"), []byte("the-comm1t")) })
		o.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
		running(t, o, func(b *bench) {
			resp := b.erase(req)
			if resp.GetComplete() || !slices.Equal(resp.GetPlan().GetDamagedSeqs(), []uint64{2}) || b.get(1).GetErased() == nil || !b.knows("Ada") {
				t.Errorf("%v gave %v", req, resp)
			}
		})
	}
}
