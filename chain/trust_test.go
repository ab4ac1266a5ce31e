package chain_test

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

// trusted verifies the operator's chain, and returns the trust file as it is read back.
func trusted(t *testing.T, o *operator) *chain.Trust {
	t.Helper()
	summary, findings := verify(chain.Verifier{}, o.publish())
	if len(findings) > 0 {
		t.Fatal(findings)
	}
	return must(chain.ParseTrust(summary.Trust.Marshal()))
}

func wantOnly(t *testing.T, findings []chain.Finding, damage chain.Damage) chain.Finding {
	t.Helper()
	if len(findings) != 1 || findings[0].Damage != damage {
		t.Fatalf("got %v, want one %s", findings, damage)
	}
	return findings[0]
}

func TestQuickRunsEndWhereAFullRunDoes(t *testing.T) {
	o := newOperator()
	trust := trusted(t, o)
	for _, added := range []int{0, 1, 2, 0, 12, 1, 47, 200} {
		p := o.facts(added).publish()
		quick, findings := verify(chain.Verifier{Trust: trust, Quick: true}, p)
		if len(findings) > 0 || p.read != added || quick.From != trust.Size() {
			t.Fatalf("read %d of %d new entries from %d: %v", p.read, added, quick.From, findings)
		}
		full, _ := verify(chain.Verifier{Trust: trust}, p)
		if trust = quick.Trust; !reflect.DeepEqual(trust, full.Trust) {
			t.Fatalf("a quick run gives %+v, and a full one %+v", trust, full.Trust)
		}
	}
}

// Each of these chains is sound in itself, so only the trust file can tell.
func TestRewrittenHistory(t *testing.T) {
	const size = 70
	trust := trusted(t, newOperator().facts(size-1))
	for seq := chain.Seq(1); seq < size; seq++ {
		for _, quick := range []bool{false, true} {
			v := chain.Verifier{Trust: trust, Quick: quick}
			o := newOperator().facts(size - 1 + int(seq%3))
			o.entries[seq].Fact.View = otherView
			_, findings := verify(v, o.publish())
			if f := wantOnly(t, findings, chain.DamageFork); !quick && (f.Seq > seq || seq-f.Seq > (size-seq)/3) {
				t.Errorf("a view swapped in entry %d is placed at %d", seq, f.Seq)
			}

			_, findings = verify(v, newOperator().facts(int(seq)-1).publish())
			if f := wantOnly(t, findings, chain.DamageRollback); f.Seq != seq {
				t.Errorf("a rollback to %d entries is placed at %d", seq, f.Seq)
			}
		}
	}
}

func TestReorderedAndDroppedHistory(t *testing.T) {
	trust := trusted(t, newOperator().facts(4))
	o := newOperator().facts(4)
	o.entries[3].Fact, o.entries[4].Fact = o.entries[4].Fact, o.entries[3].Fact
	_, reordered := verify(chain.Verifier{Trust: trust}, o.publish())
	o.entries = o.entries[:4]
	_, dropped := verify(chain.Verifier{Trust: trust}, o.publish())
	if wantOnly(t, reordered, chain.DamageFork).Seq != 3 || wantOnly(t, dropped, chain.DamageFork).Seq != 3 {
		t.Error(reordered, dropped)
	}
}

func TestChangedKey(t *testing.T) {
	honest := newOperator().facts(3)
	o := newOperator().facts(5)
	o.signer, o.key = keyPair(o.signer.Name(), "other")
	o.entries[0].Record.GetOpening().Key = o.key
	for _, v := range []chain.Verifier{{Trust: trusted(t, honest)}, {Key: honest.key}} {
		_, findings := verify(v, o.publish())
		wantOnly(t, findings, chain.DamageKey)
	}
	if _, findings := verify(chain.Verifier{Trust: trusted(t, honest), Quick: true}, o.publish()); len(findings) == 0 {
		t.Error("a quick run takes another key of the same origin")
	}
}

func TestRestore(t *testing.T) {
	for _, c := range []struct {
		trusted int
		want    string
	}{{20, "entries lost: at least 10"}, {36, "entries lost: at least 10, of which 6 were verified before"}} {
		before := trusted(t, newOperator().facts(c.trusted-1))
		o := newOperator().facts(39)
		old := o.publish()
		o.restore(30, "example.org/ledger/2")
		p := o.facts(20).publish()
		for _, v := range []chain.Verifier{{Trust: before}, {Trust: before, Quick: true}, {Trust: before, AcceptRestores: []chain.Seq{29}}} {
			_, findings := verify(v, p)
			if f := wantOnly(t, findings, chain.DamageRestored); f.Seq != 30 || !strings.HasSuffix(f.Detail, c.want) {
				t.Error(f)
			}
		}
		accepted, findings := verify(chain.Verifier{Trust: before, AcceptRestores: []chain.Seq{30}}, p)
		if len(findings) > 0 || accepted.Trust.Key != o.key {
			t.Fatal(findings)
		}
		if _, findings := verify(chain.Verifier{Trust: accepted.Trust}, p); len(findings) > 0 {
			t.Error("a restore is reported again:", findings)
		}
		_, findings = verify(chain.Verifier{Trust: accepted.Trust}, old)
		wantOnly(t, findings, chain.DamageKey)

		// Accepting one restore accepts no later one, though it goes back behind the first.
		o = newOperator().facts(39)
		o.restore(25, "example.org/ledger/3")
		_, findings = verify(chain.Verifier{Trust: before, AcceptRestores: []chain.Seq{30}}, o.publish())
		wantOnly(t, findings, chain.DamageRestored)
	}
}

func TestRestoreDoesNotExcuseAFork(t *testing.T) {
	trust := trusted(t, newOperator().facts(63))
	o := newOperator().facts(63)
	o.entries[5].Fact.View = otherView
	o.restore(60, "example.org/ledger/2")
	_, findings := verify(chain.Verifier{Trust: trust, AcceptRestores: []chain.Seq{60}}, o.publish())
	wantOnly(t, findings, chain.DamageFork)
}

func TestCrashedFolderIsNoRollback(t *testing.T) {
	o := newOperator().facts(3)
	stored := o.publish().signed
	trust := trusted(t, o.facts(2))
	summary, findings := verify(chain.Verifier{Trust: trust, UnsignedTail: true}, &published{entries: o.publish().entries, signed: stored})
	if len(findings) > 0 || summary.Trust.Size() != trust.Size() {
		t.Fatal(summary.Trust, findings)
	}
}

func TestDamagedTrustFile(t *testing.T) {
	sound := trusted(t, newOperator().facts(10))
	for name, damage := range map[string]func(*chain.Trust){
		"no marks":    func(t *chain.Trust) { t.Marks = nil },
		"no edge":     func(t *chain.Trust) { t.Edge = nil },
		"other edge":  func(t *chain.Trust) { slices.Reverse(t.Edge) },
		"other order": func(t *chain.Trust) { t.Marks[0], t.Marks[1] = t.Marks[1], t.Marks[0] },
		"other size":  func(t *chain.Trust) { t.Checkpoint = strings.Replace(t.Checkpoint, "\n11\n", "\n10\n", 1) },
	} {
		trust := must(chain.ParseTrust(sound.Marshal()))
		damage(trust)
		if _, err := chain.ParseTrust(trust.Marshal()); err == nil {
			t.Errorf("%s is taken", name)
		}
	}
	if _, err := chain.ParseTrust(bytes.Replace(sound.Marshal(), []byte("trust/1"), []byte("trust/2"), 1)); !errors.Is(err, chain.ErrUnsupported) {
		t.Error(err)
	}
}
