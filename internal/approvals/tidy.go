package approvals

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Tidy is due again after busyPause while there are or may be requests, and else after idlePause.
const (
	busyPause = time.Second
	idlePause = time.Hour
)

// Tidy closes the requests that have expired or lost their words to an erasure. It then shreds the words of each
// that no longer waits, which also heals a crash or a restore between those two steps. It returns when it is due again.
func (d *Desk) Tidy(ctx context.Context) (time.Duration, error) {
	hadRequests := len(d.state.Standing().Requests()) > 0
	closing := d.closeLapsed(ctx)
	err := errors.Join(closing, d.shredClosed(ctx))
	if d.options.Required || hadRequests {
		return busyPause, err
	}
	return idlePause, err
}

func (d *Desk) closeLapsed(ctx context.Context) error {
	for _, e := range d.state.Standing().Requests() {
		expired := d.hasExpired(e)
		if !expired && !d.hasLostWords(e) {
			continue
		}
		_, err := d.appendRejection(ctx, chain.Daemon, &entryv1.Rejection{Request: uint64(e.Seq), Expired: expired}, "")
		// A caller may have decided it meanwhile.
		if _, decided := d.state.Past().DecisionOn(e.Seq); err != nil && !decided {
			return fmt.Errorf("close request %d: %w", e.Seq, err)
		}
	}
	return nil
}

// shredClosed goes on after a failure, so that one damaged request keeps no other's words.
func (d *Desk) shredClosed(ctx context.Context) (failure error) {
	past := d.state.Past()
	from := chain.Seq(d.tidied.Load())
	tidied := past.Size()
	for seq := range past.OfKind(chain.KindRequest, true) {
		if seq < from {
			break
		}
		if past.IsErased(seq) {
			continue
		}
		if _, decided := past.DecisionOn(seq); !decided {
			tidied = seq
			continue
		}
		if err := d.eraser.ShredRequest(ctx, seq); err != nil {
			failure = fmt.Errorf("shred the words of request %d: %w", seq, err)
			tidied = seq
		}
	}
	d.tidied.Store(uint64(tidied))
	return failure
}
