package chain_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/chain"
)

// A proofCase is a file, the keys to check it with, and a part of the error that it must give, if any.
type proofCase struct {
	Name    string       `json:"name"`
	Key     string       `json:"key"`
	Witness string       `json:"witness,omitempty"`
	Proof   *chain.Proof `json:"proof"`
	Failure string       `json:"failure,omitempty"`
	// NoSigner is set for a good disclosure that does not let the actor's signature be checked.
	NoSigner bool `json:"no_signer,omitempty"`
}

// disclosed returns a cosigned proof that opens all of an approval, after change has had its way with the fact.
func disclosed(change func(*chain.Fact)) proofCase {
	o := newOperator().facts(2)
	f := o.approval()
	change(f)
	p := o.facts(2).publish()
	witness := p.cosign("witness.example")
	proof := p.prove(3, 0)
	proof.Disclosure = &chain.Disclosure{
		Payload: o.opened[f.Payload.Number], View: o.opened[f.View.Number], Projection: o.opened[f.Projection.Number],
		Subjects: []*chain.Opened{o.opened[f.Subjects[0].Number]}, Actor: o.opened[f.Actor.Number], Signature: o.opened[f.Signature.Number],
	}
	return proofCase{Key: o.key, Witness: witness, Proof: proof}
}

func proofCases() (cases []proofCase) {
	add := func(name, failure string, change func(*proofCase)) {
		c := disclosed(func(*chain.Fact) {})
		change(&c)
		c.Name, c.Failure = name, failure
		cases = append(cases, c)
	}
	edit := func(old, replacement string) func(*proofCase) {
		return func(c *proofCase) {
			c.Proof.Entries, c.Proof.Disclosure = c.Proof.Entries[:1], nil
			c.Proof.Entries[0].TLogProof = strings.Replace(c.Proof.Entries[0].TLogProof, old, replacement, 1)
		}
	}
	add("everything is disclosed", "", func(*proofCase) {})
	add("nothing is disclosed", "", edit("", ""))
	add("the view is disclosed by its digest", "", func(c *proofCase) {
		view := c.Proof.Disclosure.View
		digest := chain.DigestOf(view.Content)
		view.Content, view.Digest = nil, digest[:]
	})
	add("the entry is another", "inclusion", func(c *proofCase) { c.Proof.Entries[0].Entry = withView(c.Proof.Entries[0].Entry, otherView) })
	add("the index is another", "inclusion", edit("index 3", "index 2"))
	add("the size is another", "signature", edit("\n6\n", "\n7\n"))
	add("the key is another", "signature", func(c *proofCase) { _, c.Key = keyPair("example.org/ledger", "other") })
	add("the witness did not cosign", "witness", func(c *proofCase) { c.Witness = new(published).cosign("other.example") })
	add("the witness's time is another", "witness", func(c *proofCase) {
		_, line, _ := strings.Cut(c.Proof.Entries[0].TLogProof, "— witness.example ")
		signature := must(base64.StdEncoding.DecodeString(line))
		signature[11]-- // after four bytes of key id, the last of the time's eight
		edit(line, base64.StdEncoding.EncodeToString(signature)+"\n")(c)
	})
	add("the checkpoints differ", "checkpoints", func(c *proofCase) { c.Proof.Entries[1] = newOperator().publish().prove(0).Entries[0] })
	add("the view is another", "disclosure", func(c *proofCase) { c.Proof.Disclosure.View.Content = []byte("<p>Refuse?</p>") })
	add("other content comes with the right digest", "disclosure", func(c *proofCase) {
		view := c.Proof.Disclosure.View
		digest := chain.DigestOf(view.Content)
		view.Content, view.Digest = []byte("<p>Refuse?</p>"), digest[:]
	})
	add("a subject is added", "disclosure", func(c *proofCase) {
		c.Proof.Disclosure.Subjects = append(c.Proof.Disclosure.Subjects, c.Proof.Disclosure.Actor)
	})
	add("the actor signed another engine commit", "actor", func(c *proofCase) { *c = disclosed(func(f *chain.Fact) { f.EngineCommit = "0000000" }) })
	add("the actor's signature comes without entry 0", "actor", func(c *proofCase) { c.Proof.Entries = c.Proof.Entries[:1] })
	return cases
}

// failures has, for each kind of failure, a part of its message.
var failures = map[string]string{
	"inclusion": "not in the tree", "signature": "not signed by the ledger's key", "witness": "cosign",
	"checkpoints": "one checkpoint", "disclosure": "not what the entry claims", "actor": "the actor's signature",
	"stream": "the name of the stream",
}

type checked struct {
	*chain.Proved
	signer []byte
}

func (c proofCase) check(file []byte) (result checked, err error) {
	proof, err := chain.ParseProof(file)
	if err != nil {
		return result, err
	}
	if result.Proved, err = proof.Check([]string{c.Key}, must(chain.ParseWitness(c.Witness))); err == nil && proof.Disclosure != nil {
		result.signer, err = proof.Disclosure.Check(result.Proved)
	}
	return result, err
}

func TestProofs(t *testing.T) {
	for _, c := range slices.Concat(proofCases(), proofCases2()) {
		result, err := c.check(c.Proof.Marshal())
		if (err == nil) != (c.Failure == "") || err != nil && !strings.Contains(err.Error(), failures[c.Failure]) {
			t.Errorf("%s: got %v, want %q", c.Name, err, c.Failure)
		} else if err == nil {
			want := []chain.Cosignature{{Witness: "witness.example", Time: witnessedAt, Verified: true}}
			if !slices.Equal(result.Cosignatures, want) || (result.signer != nil) != (c.Proof.Disclosure != nil && !c.NoSigner) {
				t.Errorf("%s: %+v, signed by %x", c.Name, result.Proved, result.signer)
			}
		}
	}
}

func TestCosignatureWithoutItsKeyIsNotVerified(t *testing.T) {
	c := disclosed(func(*chain.Fact) {})
	if got := must(c.Proof.Check([]string{c.Key})).Cosignatures; len(got) != 1 || got[0].Verified {
		t.Error(got)
	}
	twice := slices.Repeat([]note.Verifier{must(chain.ParseWitness(c.Witness))}, 2)
	if got := must(c.Proof.Check([]string{c.Key}, twice...)).Cosignatures; len(got) != 1 || !got[0].Verified {
		t.Error(got)
	}
}

func TestProofsOutliveErasureAndRestore(t *testing.T) {
	o := newOperator().facts(3)
	oldKey, before := o.key, o.publish().prove(2)
	o.erase(2)
	o.restore(5, "example.org/ledger/2")
	for proof, key := range map[*chain.Proof]string{before: oldKey, o.publish().prove(2): o.key} {
		if proved, err := proof.Check([]string{o.key, oldKey}); err != nil || proved.Key != key || proved.Entries[0].Fact.ID != "id-2" {
			t.Error(proved, err)
		}
	}
	if _, err := before.Check([]string{o.key}); err == nil || !strings.Contains(err.Error(), "restore") {
		t.Error(err)
	}
}

func TestMatches(t *testing.T) {
	const content = "<p>Approve?</p>"
	o := newOperator()
	for _, stored := range []string{content, string(chain.DigestOf([]byte(content)).Fingerprint()), fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))} {
		ref := o.blob(stored, chain.Own)
		ref.DigestOnly = stored != content
		salt := chain.Salt(o.opened[ref.Number].Salt)
		if !must(ref.Matches(salt, strings.NewReader(content))) || must(ref.Matches(chain.Salt{}, strings.NewReader(content))) ||
			must(ref.Matches(salt, strings.NewReader(content+"\n"))) || must(ref.Matches(salt, strings.NewReader(stored))) == ref.DigestOnly {
			t.Errorf("stored as %s", stored)
		}
	}
}

// Whatever passes must say what the genuine file says.
func FuzzProof(f *testing.F) {
	genuine := disclosed(func(*chain.Fact) {})
	want := must(genuine.check(genuine.Proof.Marshal()))
	for _, c := range slices.Concat(proofCases(), proofCases2()) {
		f.Add(c.Proof.Marshal())
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		got, err := genuine.check(file)
		if err == nil && got.Checkpoint == want.Checkpoint && got.Entries[0].Seq == 3 &&
			(!reflect.DeepEqual(got.Entries[0], want.Entries[0]) || got.signer != nil && !bytes.Equal(got.signer, want.signer)) {
			t.Fatalf("proved %+v", got.Entries[0])
		}
	})
}
