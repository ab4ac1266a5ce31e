package console_test

import (
	"testing"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestTheOverviewShowsEveryTrouble(t *testing.T) {
	b := signInAltered(t, func(status *lacunav1.GetStatusResponse) error {
		status.Troubles = []*lacunav1.Trouble{
			{Kind: "tiering", Summary: "content stays on the local disk", Cause: "the store answers <b>no</b>"},
			{Kind: "of_a_later_version", Summary: "something else is wrong"},
		}
		return nil
	})
	b.get("/console/").says("Content stays on the local disk.", "the store answers <b>no</b>", "Something else is wrong.")

	healthy := signInAltered(t, func(*lacunav1.GetStatusResponse) error { return nil })
	healthy.get("/console/").lacks("needs attention")
}
