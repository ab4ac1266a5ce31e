package forget

import (
	"fmt"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// RemoveConsumer gives up on a service that will confirm nothing more.
func RemoveConsumer(r *web.Request) error {
	const page = web.Path + "system"
	removed, err := r.Consumers.RemoveConsumer(r.Ctx, &lacunav1.RemoveConsumerRequest{Tenant: r.Tenant, Name: r.Field("name"), Reason: r.Field("reason")})
	if err != nil {
		return r.Refuse(page, err)
	}
	notice := session.Notice{Tone: session.Good, Text: fmt.Sprintf("The consumer %s is removed.", r.Field("name"))}
	if left := removed.GetUnconfirmed(); left > 0 {
		notice.Tone = session.Warn
		notice.Text += fmt.Sprintf(" It leaves %s unconfirmed, which certificates will say.", words.Count(left, "erasure", "erasures"))
	}
	return r.Tell(page, notice)
}
