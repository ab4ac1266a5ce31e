package chain_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

const vectorsPath = "testdata/vectors.json"

// format1Vectors is the digest of the cases of format 1, which -update must not change.
const format1Vectors = "blake3:6ddddfdf7169df26a7838494b2dddeca7b4d0a4c280235b82c807318a849607e"

var update = flag.Bool("update", false, "write "+vectorsPath+" anew")

// vectors is the published file, which docs/format.md describes.
type vectors struct {
	Entries    []entryVector     `json:"entries"`
	Claims     []claimVector     `json:"claims"`
	Statements []statementVector `json:"statements"`
	Proofs     []proofCase       `json:"proofs"`
	Exports    []exportVector    `json:"exports"`
}

type entryVector struct {
	Name    string       `json:"name"`
	Entry   []byte       `json:"entry"`
	Hash    chain.Hash   `json:"hash"`
	Failure chain.Damage `json:"failure,omitempty"`
}

type claimVector struct {
	// The content is Text, Times over.
	Text  string `json:"text"`
	Times int    `json:"times"`
	Salt  []byte `json:"salt"`
	Claim string `json:"claim"`
	Valid bool   `json:"valid"`
}

type statementVector struct {
	Name         string              `json:"name"`
	Ledger       string              `json:"ledger"`
	Entry        []byte              `json:"entry"`
	Fingerprints []chain.Fingerprint `json:"fingerprints"`
	Statement    string              `json:"statement"`
	Signature    []byte              `json:"signature"`
	Valid        bool                `json:"valid"`
}

type exportVector struct {
	Name    string       `json:"name"`
	File    []byte       `json:"file"`
	Failure chain.Damage `json:"failure,omitempty"`
	Seq     chain.Seq    `json:"seq,omitempty"`
}

func entryVectors() (all []entryVector) {
	add := func(name string, failure chain.Damage, parts ...[]byte) {
		encoded := slices.Concat(parts...)
		all = append(all, entryVector{name, encoded, chain.HashEntry(encoded), failure})
	}
	o := everything()
	entries := o.publish().entries
	for i, encoded := range entries[:19] {
		add(string(o.entries[i].Kind()), "", encoded)
	}
	fact := entries[1] // it begins 08 01 10 01: the format and the seq
	add("a newer format", chain.DamageUnsupported, []byte{8, 3}, fact[2:])
	for name, parts := range map[string][][]byte{
		"a varint longer than it needs": {{8, 1, 0x10, 0x81, 0}, fact[4:]},
		"fields out of order":           {{0x10, 1, 8, 1}, fact[4:]},
		"a field twice":                 {fact[:4], fact[2:]},
		"a field at its default":        {{8, 1, 0x10, 0}, entries[0][2:]},
		"an unknown field":              {fact, {0x40, 1}},
		"a byte short":                  {fact[:len(fact)-1]},
		"no link":                       {fact[:4], fact[38:]},
		"a record of an unknown kind":   {fact[:bytes.Index(fact, []byte("loans"))+7], {0x3a, 3, 0xfa, 1, 0}},
	} {
		add(name, chain.DamageMalformed, parts...)
	}
	for name, change := range map[string]func(*chain.Fact){
		"no payload":             func(f *chain.Fact) { f.Payload = chain.BlobRef{} },
		"a line feed in a text":  func(f *chain.Fact) { f.Type = "a\nview=b" },
		"a text that is no UTF8": func(f *chain.Fact) { f.Stream = "\xff" },
		"a text past the limit":  func(f *chain.Fact) { f.ID = strings.Repeat("é", 129) },
		"labels out of order":    func(f *chain.Fact) { slices.Reverse(f.Labels) },
		"a link twice":           func(f *chain.Fact) { f.DerivedFrom[1] = f.DerivedFrom[0] },
		"an empty valid time":    func(f *chain.Fact) { f.ValidTo = f.ValidFrom },
		"a name as the payload":  func(f *chain.Fact) { f.Payload = f.Actor },
	} {
		e := must(chain.Decode(entries[3]))
		change(&e.Fact)
		add(name, chain.DamageMalformed, must(e.Append(nil)))
	}
	slices.SortFunc(all[20:], func(a, b entryVector) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// The sizes are those at which BLAKE3 takes another block, chunk or level of its tree.
func claimVectors() (all []claimVector) {
	salt := chain.Salt(seed("salt"))
	for _, times := range []int{0, 1, 16, 17, 256, 257, 769, 5000} {
		all = append(all, claimVector{"loan", times, salt[:], salt.Claim(chain.DigestOf(bytes.Repeat([]byte("loan"), times))).String(), true})
	}
	return append(all, claimVector{"Loan", 1, salt[:], all[1].Claim, false}, claimVector{"loan", 1, seed("other"), all[1].Claim, false})
}

func statementVectors(t *testing.T) (all []statementVector) {
	o := newOperator().facts(2)
	f := o.approval()
	signature := o.opened[f.Signature.Number].Content
	add := func(name string, change func(*chain.Statement)) {
		e := *o.entries[3]
		s := o.statement(&e.Fact)
		change(&s)
		if _, err := s.Verify(signature); (err == nil) != (all == nil) {
			t.Errorf("%s: %v", name, err)
		}
		fingerprints := []chain.Fingerprint{s.Payload, s.View, s.Projection}
		all = append(all, statementVector{name, s.Ledger.String(), must(e.Append(nil)), fingerprints, string(s.Bytes()), signature, all == nil})
	}
	add("as it was signed", func(*chain.Statement) {})
	add("another ledger", func(s *chain.Statement) { s.Ledger[0]++ })
	add("another id", func(s *chain.Statement) { s.Fact.ID += "x" })
	add("no valid times or links", func(s *chain.Statement) {
		s.Fact.ValidFrom, s.Fact.ValidTo, s.Fact.DerivedFrom, s.Fact.Supersedes = nil, nil, nil, 0
	})
	add("view and projection exchanged", func(s *chain.Statement) { s.View, s.Projection = s.Projection, s.View })
	return all
}

func TestEntryVectors(t *testing.T) {
	for _, v := range slices.Concat(entryVectors(), entryVectors2()) {
		e, err := chain.Decode(v.Entry)
		if err == nil {
			err = e.Validate()
		}
		if (err == nil) != (v.Failure == "") || errors.Is(err, chain.ErrUnsupported) != (v.Failure == chain.DamageUnsupported) {
			t.Errorf("%s: got %v, want %q", v.Name, err, v.Failure)
		}
	}
}

// The other tests check these cases. This one holds their bytes still.
func TestVectorsArePublished(t *testing.T) {
	v := vectors{entryVectors(), claimVectors(), statementVectors(t), proofCases(), nil}
	v.Exports = append(v.Exports, exportVector{Name: "an entry of every kind", File: everything().publish().export()})
	for _, d := range deceptions {
		v.Exports = append(v.Exports, exportVector{d.name, d.play(newOperator().facts(3)).export(), d.damage, d.seq})
	}
	if sum := chain.DigestOf(must(json.Marshal(v))); sum.Fingerprint() != format1Vectors {
		t.Errorf("the vectors of format 1 have changed, to %s", sum.Fingerprint())
	}
	v.Entries = append(v.Entries, entryVectors2()...)
	v.Proofs = append(v.Proofs, proofCases2()...)
	v.Exports = append(v.Exports, exportVectors2()...)
	file := append(must(json.MarshalIndent(v, "", " ")), '\n')
	if *update {
		must(0, os.WriteFile(vectorsPath, file, 0o600))
	}
	if !bytes.Equal(file, must(os.ReadFile(vectorsPath))) {
		t.Errorf("%s differs from what this build makes; if the format is meant to change, run this test with -update", vectorsPath)
	}
}
