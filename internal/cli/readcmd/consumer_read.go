package readcmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// reconnectPause is how long a follower waits for a daemon that has gone away.
const reconnectPause = 500 * time.Millisecond

func readConsumerCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	r := &consumerReader{out: out, conn: conn}
	cmd := &cobra.Command{
		Use:   "read NAME",
		Short: "Print a consumer's facts and erasures from its position",
		Long: `Prints as "log --follow" does, and ends when it has caught up. It acknowledges nothing, so the
next read prints the same until "consumer ack". It waits while another reader has the consumer.

If your copy was emptied or put back from a backup, give --from the first seq that it lacks.
The next "consumer ack" then moves the position back.

After a restore it first says from which seq to drop what you have: on standard error, and
with --json in a line whose "kind" is "restoration" and that has "drop_from" and no "seq".`,
		Example: `  lacuna consumer read billing --payloads --json`,
	}
	cmd.Flags().BoolVarP(&r.follow, "follow", "f", false, "go on with new facts and erasures")
	cmd.Flags().BoolVar(&r.payloads, "payloads", false, "include the payloads")
	cmd.Flags().BoolVar(&r.fenced, "fenced", false, "print first a reader's number, without which no acknowledgement is taken meanwhile")
	from := cmd.Flags().Uint64("from", 0, "start at `SEQ`, if that is before the consumer's position")
	cmd.Flags().StringVar(&r.origin, "origin", "", "the origin `O` that --from came with")
	cmdline.RefuseBlank(cmd, "origin")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, name string) error {
		if cmd.Flags().Changed("from") {
			r.from = from
		} else if r.origin != "" {
			return cmdline.Usagef("--origin goes only with --from")
		}
		return r.run(ctx, name)
	})
}

type consumerReader struct {
	out                      *terminal.Terminal
	conn                     *connect.Connection
	follow, payloads, fenced bool
	// from and origin are where the copy ends, if that was said. They move on with what is printed.
	from   *uint64
	origin string

	// reader is 0 until the daemon has answered.
	reader               uint64
	damaged              int
	restored, nameErased bool
}

// noteJSON is a line that is no entry. It has no seq, so that a script cannot acknowledge it by mistake.
type noteJSON struct {
	Kind     string  `json:"kind"`
	DropFrom *uint64 `json:"drop_from,omitempty"`
	Reader   uint64  `json:"reader,omitzero"`
	Origin   string  `json:"origin"`
}

// run takes an interrupt for a follower's usual end.
func (r *consumerReader) run(ctx context.Context, name string) error {
	// Only a daemon that was never there ends a follower, which may wait long for its turn before it is sent anything.
	if _, err := r.conn.Connect(ctx); err != nil {
		return err
	}
	for {
		err := r.readOnce(ctx, name)
		if r.follow && ctx.Err() != nil {
			return damageError(r.damaged)
		}
		if !r.follow || status.Code(err) != codes.Unavailable {
			return errors.Join(damageError(r.damaged), err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconnectPause):
		}
	}
}

func (r *consumerReader) readOnce(ctx context.Context, name string) error {
	req := &lacunav1.ReadConsumerRequest{
		Tenant: r.conn.Tenant, Name: name, Payloads: r.payloads, UntilCaughtUp: !r.follow, HandlesRestore: true, Unfenced: !r.fenced,
		From: r.from, Origin: r.origin,
	}
	for response, err := range lacunav1.Responses(ctx, r.conn.Consumers().ReadConsumer, req) {
		if err != nil {
			return err
		}
		if err := r.print(ctx, name, response); err != nil {
			return err
		}
		if err := r.out.Stdout.Flush(); err != nil {
			return err
		}
		if r.from != nil {
			r.from = new(response.GetThrough() + 1)
			r.origin = response.GetOrigin()
		}
	}
	return nil
}

func (r *consumerReader) print(ctx context.Context, name string, response *lacunav1.ReadConsumerResponse) error {
	origin := response.GetOrigin()
	if r.fenced && response.GetReader() != r.reader {
		line := noteJSON{Kind: "reader", Reader: response.GetReader(), Origin: origin}
		if err := r.out.PrintResult(line, "reader %d\n", line.Reader); err != nil {
			return err
		}
	}
	r.reader = response.GetReader()
	if response.DropFrom != nil {
		r.restored = true
		r.out.Noticef("The ledger was restored: drop what you have from seq %d on, before you acknowledge anything.", response.GetDropFrom())
		line := noteJSON{Kind: "restoration", DropFrom: response.DropFrom, Origin: origin}
		if err := r.out.PrintResult(line, "restored: drop from seq %d\n", response.GetDropFrom()); err != nil {
			return err
		}
	}
	for _, e := range response.GetEntries() {
		e.Origin = origin
		if err := printWholeEntry(ctx, r.out, r.conn, e); err != nil {
			return err
		}
		if e.GetDamaged() {
			return fmt.Errorf("entry %d is damaged, and nothing after it is printed; `lacuna verify --deep` shows the extent, "+
				"and `lacuna consumer ack %s %[1]d` passes over it", e.GetSeq(), name)
		}
		if present.IsDamaged(e) {
			r.damaged++
		}
	}
	if response.GetNameErased() && !r.nameErased {
		r.out.Noticef("The subject or stream of this consumer was erased, so no new fact matches. " +
			"If it returns, `lacuna consumer create` with the same filter follows it again.")
	}
	r.nameErased = response.GetNameErased()
	if r.restored && response.GetCaughtUp() {
		r.restored = false
		r.out.Noticef("When all that is done: lacuna consumer ack %s %d --origin %s", name, response.GetThrough(), origin)
	}
	return nil
}
