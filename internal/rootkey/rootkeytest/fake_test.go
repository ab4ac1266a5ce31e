package rootkeytest

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

func TestFakeConforms(t *testing.T) { Conformance(t, &Fake{}) }

func TestOnlyALandedCallHasItsEffect(t *testing.T) {
	for fault, newest := range map[Fault]rootkey.Version{Lost: 1, Landed: 2} {
		fake := &Fake{}
		root, _ := Create(t, fake)
		fake.Decide(func(Call) Fault { return fault })
		WantError(t, root.Begin(t.Context(), 1), rootkey.ErrUnavailable)
		fake.Decide(nil)
		WantVersions(t, root, 1, newest)
	}
}
