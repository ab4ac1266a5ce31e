package readcmd

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func ConsumerCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("consumer", "Follow facts from a position that the daemon keeps, and confirm erasures",
		createConsumerCommand(out, conn), readConsumerCommand(out, conn), ackCommand(out, conn),
		listConsumersCommand(out, conn), removeConsumerCommand(out, conn))
}

func createConsumerCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var filter cmdline.FilterFlags
	req := new(lacunav1.CreateConsumerRequest)
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a consumer, unless you have it with this filter",
		Long: `Creates a consumer at the start of the ledger. Only you can read it and acknowledge for it.
From now on, an erasure of facts that its filter matches is unconfirmed until it acknowledges that.
NAME is permanent, and stands on certificates.`,
		Example: `  lacuna consumer create billing --type loan.paid --type loan.closed`,
	}
	cmd.Flags().SortFlags = false
	filter.Register(cmd)
	cmdline.RegisterSeqOrigin(cmd, &req.Origin)
	return cmdline.WithOneArg(cmd, func(ctx context.Context, name string) (err error) {
		req.Filter, err = filter.Filter()
		if err != nil {
			return err
		}
		req.Tenant = conn.Tenant
		req.Name = name
		created, err := conn.Consumers().CreateConsumer(ctx, req)
		if err != nil {
			return err
		}
		result := struct {
			Name    string `json:"name"`
			Seq     uint64 `json:"seq"`
			Origin  string `json:"origin"`
			Existed bool   `json:"existed"`
		}{name, created.GetSeq(), created.GetOrigin(), created.GetExisted()}
		if result.Existed {
			return out.PrintResult(result, "Consumer %s has this filter already (entry %d).\n", name, result.Seq)
		}
		return out.PrintResult(result, "Created consumer %s (entry %d).\n", name, result.Seq)
	})
}

func ackCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	req := new(lacunav1.AcknowledgeRequest)
	cmd := &cobra.Command{
		Use:   "ack NAME SEQ",
		Short: "Say that everything up to a seq is handled",
		Long: `Says: "I have handled everything up to SEQ, and forgotten what its erasures listed." For those
erasures that is recorded in the chain, and certificates show it as this consumer's statement.
Once the consumer has been through a restore, --origin is required.`,
		Example: `  lacuna consumer ack billing 42`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return cmdline.Usagef("give the consumer's NAME and a SEQ")
			}
			return nil
		},
	}
	cmdline.RegisterSeqOrigin(cmd, &req.Origin)
	cmd.Flags().Uint64Var(&req.Reader, "reader", 0, "the number `N` from \"consumer read --fenced\"; refused if another reader has come since")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		req.Seq, err = strconv.ParseUint(args[1], 10, 64)
		if err != nil {
			return cmdline.Usagef("%q is not a seq", args[1])
		}
		req.Tenant = conn.Tenant
		req.Name = args[0]
		acked, err := conn.Consumers().Acknowledge(cmd.Context(), req)
		if err != nil {
			return err
		}
		result := struct {
			Name      string `json:"name"`
			Position  uint64 `json:"position"`
			Origin    string `json:"origin"`
			Confirmed uint64 `json:"confirmed"`
		}{req.GetName(), acked.GetPosition(), acked.GetOrigin(), acked.GetConfirmed()}
		return out.PrintResult(result, "Consumer %s goes on at seq %d. This confirmed %s.\n",
			result.Name, result.Position, present.Counted(int(result.Confirmed), "erasure"))
	}
	return cmd
}

func removeConsumerCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	req := new(lacunav1.RemoveConsumerRequest)
	cmd := &cobra.Command{
		Use:   "remove NAME --reason TEXT",
		Short: "Remove a consumer",
		Long: `Removes your own consumer, or with the compliance role anybody's. The certificate of each
erasure that it has not confirmed names it for ever. No later erasure is followed to its copies.`,
		Example: `  lacuna consumer remove billing --reason "service retired, database dropped"`,
	}
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why, as `TEXT` that can be erased")
	cmdline.RefuseBlank(cmd, "reason")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, name string) error {
		if req.GetReason() == "" {
			return cmdline.Usagef("--reason is required")
		}
		req.Tenant = conn.Tenant
		req.Name = name
		removed, err := conn.Consumers().RemoveConsumer(ctx, req)
		if err != nil {
			return err
		}
		if n := removed.GetUnconfirmed(); n > 0 {
			out.Noticef("It leaves %s unconfirmed, and each certificate will say so.", present.Counted(int(n), "erasure"))
		}
		result := struct {
			Name        string `json:"name"`
			Seq         uint64 `json:"seq"`
			Origin      string `json:"origin"`
			Unconfirmed uint64 `json:"unconfirmed"`
		}{name, removed.GetSeq(), removed.GetOrigin(), removed.GetUnconfirmed()}
		return out.PrintResult(result, "Removed consumer %s (entry %d).\n", name, result.Seq)
	})
}

type consumerJSON struct {
	Name                string                `json:"name"`
	Seq                 uint64                `json:"seq"`
	Origin              string                `json:"origin"`
	CreatedAt           string                `json:"created_at"`
	Owner               present.PrincipalJSON `json:"owner"`
	Filter              string                `json:"filter"`
	Position            uint64                `json:"position"`
	Lag                 uint64                `json:"lag"`
	Unconfirmed         uint64                `json:"unconfirmed"`
	OldestUnconfirmed   uint64                `json:"oldest_unconfirmed,omitzero"`
	OldestUnconfirmedAt string                `json:"oldest_unconfirmed_at,omitempty"`
	Reading             bool                  `json:"reading"`
	Waiting             uint32                `json:"waiting"`
	NameErased          bool                  `json:"name_erased,omitzero"`
	DropFrom            uint64                `json:"drop_from,omitzero"`
}

func listConsumersCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("list", "List consumers, with their lag and unconfirmed erasures", func(ctx context.Context) error {
		listed, err := conn.Consumers().ListConsumers(ctx, &lacunav1.ListConsumersRequest{Tenant: conn.Tenant})
		fetch := func(uint64, string) ([]*lacunav1.Consumer, terminal.Page, error) {
			return listed.GetConsumers(), onlyPage{listed}, err
		}
		heading := []string{"NAME", "OWNER", "POSITION", "LAG", "UNCONFIRMED", "READER", "FILTER"}
		return terminal.PrintPages(out, "No consumers.", heading, fetch, showConsumer)
	})
}

// onlyPage is a list that always fits one response.
type onlyPage struct {
	*lacunav1.ListConsumersResponse
}

func (onlyPage) GetNext() uint64 { return 0 }

func showConsumer(c *lacunav1.Consumer, origin string) (consumerJSON, []string) {
	j := consumerJSON{
		Name: c.GetName(), Seq: c.GetSeq(), Origin: origin, CreatedAt: terminal.FormatTime(c.GetCreatedAt()),
		Owner: present.NewPrincipalJSON(c.GetOwner()), Filter: present.ConsumerFilter(c.GetFilter()),
		Position: c.GetPosition(), Lag: c.GetLag(), Unconfirmed: c.GetUnconfirmed(),
		OldestUnconfirmed: c.GetOldestUnconfirmed(), OldestUnconfirmedAt: terminal.FormatTime(c.GetOldestUnconfirmedAt()),
		Reading: c.GetReading(), Waiting: c.GetWaiting(), NameErased: c.GetNameErased(), DropFrom: c.GetDropFrom(),
	}
	reader := "none"
	if j.Reading {
		reader = "reading"
	}
	if j.Waiting > 0 {
		reader += fmt.Sprintf(", %d waiting", j.Waiting)
	}
	filter := j.Filter
	if j.NameErased {
		filter += " [a name is erased]"
	}
	return j, []string{j.Name, j.Owner.Name, fmt.Sprint(j.Position), fmt.Sprint(j.Lag), present.Unconfirmed(c), reader, filter}
}
