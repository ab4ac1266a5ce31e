//go:build outside

package chain_test

import (
	"os/exec"
	"testing"
)

func TestSecondVerifierAgreesOnTheVectors(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "node", "../verifier/vectors.mjs", vectorsPath).CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
}
