package chain_test

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestWhatCountsAsAnAddress(t *testing.T) {
	for text, want := range map[string]bool{
		"logo@2x.png": false, "img/Logo@1.5x.JPG?v=2": false, "getty@tty1.service": false, "left-pad@1.3.0.tar.gz": false, "engine@1.4.2": false,
		"ada@example.org": true, "ada@corp.local": true, "ada@example.org.pdf": true, "ada@mail.js.org": true, "ada@png.de": true,
		"ada@example.services": true, "ada@2x.com": true, "logo@2x.png by ada@example.org": true, "zoë@müller.example": true,
	} {
		if err := chain.ValidatePermanent("id", text); (err != nil) != want {
			t.Errorf("%s: got %v", text, err)
		}
		if err := (&chain.Fact{Stream: text, ID: "1", Type: "t"}).ValidateNew(); err != nil {
			t.Errorf("the stream %s: %v", text, err)
		}
	}
}
