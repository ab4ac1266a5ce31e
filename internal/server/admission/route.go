package admission

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
)

// reasonNotLeader is seen only by the member that has passed a call on.
const reasonNotLeader = "NOT_LEADER"

var errNotLeader = refusal.New(codes.Unavailable, reasonNotLeader, cluster.ErrNotLeader.Error())

// route runs a call's handler on the leader: here, or on another member.
func (c *Call) route(handle func() error) error {
	if !c.Method.needsLeader {
		return c.answerAsMember(handle)
	}
	caller := cluster.Caller{Began: c.started, Brief: !c.Method.endless, Relayed: c.conn.source == FromMembers}
	passing := relay{Call: c}
	defer passing.release()
	for {
		route, err := c.gate.Cluster.Route(c.ctx, caller)
		switch {
		case errors.Is(err, cluster.ErrNotLeader):
			return errNotLeader
		case err != nil:
			return err
		case route.Lead != nil:
			defer route.Leave()
			c.passedOn = false
			c.early = passing.takeRequest()
			return c.answerAsLeader(route.Lead, handle)
		}
		c.passedOn = true
		if err := passing.to(route); !errors.Is(err, cluster.ErrNotLeader) {
			return err
		}
		if err := c.gate.Cluster.Retry(c.ctx, caller); err != nil {
			return err
		}
	}
}

// answerAsMember first catches up, so that the answer is not stale and a revoked token is known to be.
// The state of the cluster is given without that, since it is needed most while there is no leader.
func (c *Call) answerAsMember(handle func() error) error {
	if c.Method.asksForMembers() {
		return handle()
	}
	if err := c.gate.Cluster.CatchUp(c.ctx); err != nil {
		return err
	}
	if err := c.Permit(c.Method, time.Now()); err != nil {
		return err
	}
	return handle()
}

func (c *Call) answerAsLeader(lead *cluster.Lead, handle func() error) error {
	c.lead = lead
	defer context.AfterFunc(lead, func() { c.End(cluster.ErrLeadLost) })()
	// A revocation may have been applied while the call waited.
	if err := c.Permit(c.Method, c.started); err != nil {
		return err
	}
	if c.conn.source == FromMembers && c.Method.clientStreams {
		// The other member reads nothing from its client until it has this, so that it can still try another leader.
		if err := c.SendHeader(metadata.MD{}); err != nil {
			return err
		}
	}
	err := handle()
	if err == nil || c.ctx.Err() != nil {
		return err
	}
	// A refusal too may rest on what this member has read.
	if lost := c.confirmStart(); lost != nil || lead.Err() != nil {
		return cluster.ErrLeadLost
	}
	return err
}

// beforeSending stands before every response. After an error it must not be sent.
func (c *Call) beforeSending(response any) error {
	if c.lead == nil {
		return c.accountFor(response)
	}
	if err := c.confirmStart(); err != nil {
		return err
	}
	if c.Method.serverStreams {
		if err := c.lead.ConfirmRecently(c.ctx); err != nil {
			return err
		}
	}
	return c.accountFor(response)
}

func (c *Call) confirmStart() error {
	if c.confirmed.Load() {
		return nil
	}
	err := c.ConfirmLead(c.started)
	c.confirmed.Store(err == nil)
	return err
}

// ConfirmLead returns once it is sure that no other leader had answered anything at a time. A single daemon is always sure.
func (c *Call) ConfirmLead(at time.Time) error {
	if c.lead == nil {
		return nil
	}
	return c.lead.Confirm(c.ctx, at)
}
