//go:build outside

package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	cosign "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestBothVerifiersOnEachKindOfCosignature(t *testing.T) {
	t.Parallel()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	u := typist{t, servertest.Start(t)}
	u.runs(0, "content", "append --stream s --type t")
	file := u.runs(0, "", "prove 1")
	text, _, _ := strings.Cut(u.runs(0, "", "checkpoint"), "\n—")
	key := u.key()

	const name = "witness.example"
	line := func(id uint32, signature []byte) string {
		return fmt.Sprintf("— %s %s\n", name, base64.StdEncoding.EncodeToString(slices.Concat(binary.BigEndian.AppendUint32(nil, id), signature)))
	}
	public, private, err := ed25519.GenerateKey(nil)
	ok(err)
	typeOne, err := note.NewEd25519VerifierKey(name, public)
	ok(err)
	typeFour, err := cosign.VKeyToCosignatureV1(typeOne)
	ok(err)
	verifier, err := chain.ParseWitness(typeFour)
	ok(err)
	cosignedAt := func(seconds uint64) string {
		signature := ed25519.Sign(private, fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", seconds, text))
		return line(verifier.KeyHash(), slices.Concat(binary.BigEndian.AppendUint64(nil, seconds), signature))
	}
	plain, err := note.NewVerifier(typeOne)
	ok(err)
	secret, typeSix, err := cosign.GenerateMLDSAKey(name)
	ok(err)
	signer, err := cosign.NewMLDSASigner(secret)
	ok(err)
	signature, err := signer.Sign([]byte(text))
	ok(err)
	mlDSA := line(signer.KeyHash(), signature)
	const now = 1_800_000_000

	for _, c := range []struct {
		name, lines, witness string
		lacuna, node         int
	}{
		{"type 4", cosignedAt(now), typeFour, 0, 0},
		{"the key as type 1", cosignedAt(now), typeOne, 0, 0},
		{"a signature with no time", line(plain.KeyHash(), ed25519.Sign(private, []byte(text))), typeOne, 3, 3},
		{"time 0", cosignedAt(0), typeFour, 3, 3},
		{"a time past all dates", cosignedAt(1 << 62), typeFour, 3, 3},
		{"ML-DSA", mlDSA, typeSix, 0, 1},
		{"ML-DSA, missing", cosignedAt(now), typeSix, 3, 3},
		{"ML-DSA, not asked for", mlDSA + cosignedAt(now), typeFour, 0, 0},
		{"a line of an unknown kind", line(7, []byte(strings.Repeat(rand.Text(), 4))) + cosignedAt(now), typeFour, 0, 0},
		{"a key that is cut short", cosignedAt(now), typeFour[:len(typeFour)-4], 2, 2},
	} {
		proof, err := chain.ParseProof([]byte(file))
		ok(err)
		proof.Entries[0].TLogProof += c.lines
		changed, err := json.Marshal(proof)
		ok(err)
		path := u.saves(string(changed))
		u.runs(c.lacuna, "", "check --json", path, "--key", key, "--witness", c.witness)
		node := exec.CommandContext(t.Context(), "node", "../../verifier/verify.mjs", "proof", path, key, c.witness)
		output, _ := node.CombinedOutput()
		if status := node.ProcessState.ExitCode(); status != c.node || (status == 1) != strings.Contains(string(output), "unsupported-witness") {
			t.Errorf("%s: Node exits %d: %s", c.name, status, output)
		}
	}
}
