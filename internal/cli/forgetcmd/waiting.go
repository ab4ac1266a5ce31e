package forgetcmd

import (
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// waitingJSON is part of the line of any command whose call waits for a second principal.
type waitingJSON struct {
	Waiting   bool      `json:"waiting"`
	Request   uint64    `json:"request"`
	Origin    string    `json:"origin"`
	ExpiresAt time.Time `json:"expires_at"`
}

func newWaitingJSON(w *lacunav1.Waiting) waitingJSON {
	return waitingJSON{Waiting: true, Request: w.GetRequest(), Origin: w.GetOrigin(), ExpiresAt: w.GetExpiresAt().AsTime()}
}

func describeWaiting(w *lacunav1.Waiting, meanwhile string) string {
	return fmt.Sprintf("%[1]s Request %[2]d waits for a second principal, until %[3]s.\n"+
		"They run `lacuna approve %[2]d`; `lacuna reject %[2]d --reason TEXT` withdraws it.\n",
		meanwhile, w.GetRequest(), present.Time(w.GetExpiresAt()))
}

func printWaiting(out *terminal.Terminal, w *lacunav1.Waiting, meanwhile string) error {
	return out.PrintResult(newWaitingJSON(w), "%s", describeWaiting(w, meanwhile))
}

func printErasureWaiting(out *terminal.Terminal, resp *lacunav1.ErasePayloadResponse, planUnseen bool) error {
	text := describeWaiting(resp.GetWaiting(), "NOTHING IS ERASED YET.")
	if planUnseen {
		text = DescribePlan(resp.GetPlan()) + text
	}
	j := struct {
		present.ErasureCounts
		waitingJSON
		Notices []string       `json:"notices"`
		Plan    *lacunav1.Plan `json:"plan"`
	}{waitingJSON: newWaitingJSON(resp.GetWaiting()), Notices: resp.GetNotices(), Plan: resp.GetPlan()}
	return out.PrintResult(j, "%s", text)
}

func printChangeWaiting(out *terminal.Terminal, w *lacunav1.Waiting, e *lacunav1.RetentionEffect, rule *entryv1.Retention) error {
	j := struct {
		waitingJSON
		effectJSON
	}{newWaitingJSON(w), newEffectJSON(e)}
	meanwhile := fmt.Sprintf("Rule %d stays in force.", e.GetReplaces().GetSeq())
	return out.PrintResult(j, "%s%s", describeEffect(e, rule), describeWaiting(w, meanwhile))
}
