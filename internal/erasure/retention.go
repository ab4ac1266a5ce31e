package erasure

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A dueBound takes in the facts before a seq that were due at a time, in nanoseconds since 1970.
type dueBound struct {
	before chain.Seq
	at     int64
}

// bound ends the token of a retention run with the least bound that takes in its facts.
// On a busy ledger more fall due each moment, so no such plan could be confirmed otherwise.
func (p *plan) bound() string {
	if p.target != entryv1.Target_TARGET_RETENTION {
		return ""
	}
	return fmt.Sprintf("-%x-%x", uint64(p.due.before), p.due.at)
}

// boundOf returns nil if a token has no bound. It need not judge one: a token that no plan gave matches none.
func boundOf(token string) *dueBound {
	_, digits, _ := strings.Cut(token, "-")
	b := new(dueBound)
	if _, err := fmt.Sscanf(digits, "%x-%x", &b.before, &b.at); err != nil {
		return nil
	}
	return b
}

// A cursor is at the oldest fact that is due under one rule, and not yet considered.
type cursor struct {
	rule *entryv1.Retention
	next func() (*committed.Stored, error, bool)

	at *committed.Stored
	// dueSince is when that fact's period had ended and the ledger could tell.
	dueSince int64
}

// advance moves a cursor to the next fact that is due, and notes those that cannot be judged.
func (p *plan) advance(c *cursor) (err error) {
	for {
		c.at, err, _ = c.next()
		if seq, damaged := fault.DamagedSeq(err); damaged {
			p.noteDamaged(seq)
			continue
		}
		if err != nil || c.at == nil {
			return err
		}
		period, err := p.past.Period(c.rule, &c.at.Entry)
		if start, damaged := fault.DamagedSeq(err); damaged {
			p.noteDamaged(start)
			p.noteDamaged(c.at.Seq)
			continue
		}
		if err != nil {
			return err
		}
		if period.EndedBy(time.Unix(0, p.protection.now)) {
			c.dueSince = period.Known
			if period.End.After(time.Unix(0, period.Known)) {
				c.dueSince = period.End.UnixNano()
			}
			return nil
		}
	}
}

// expandRetention takes the facts that are due, oldest first over all the policy's rules, until the plan is full.
func (p *plan) expandRetention(ctx context.Context) error {
	var cursors []*cursor
	for _, e := range p.state.Standing().Retentions() {
		rule := e.Record.GetRetention()
		chosen := p.GetRetentionType() == "" || p.GetRetentionType() == rule.GetType()
		if rule.GetPolicy() != p.policy || rule.GetEraseAfterSeconds() == 0 || !chosen {
			continue
		}
		before, err := p.dueWithin(rule)
		if err != nil {
			return err
		}
		next, stop := iter.Pull2(p.x.cleared.retained(ctx, p.state, rule.GetType(), before))
		defer stop()
		c := &cursor{rule: rule, next: next}
		if err := p.advance(c); err != nil {
			return err
		}
		cursors = append(cursors, c)
	}
	if len(cursors) == 0 && p.GetRetentionType() != "" {
		return fmt.Errorf("policy %q has no erase_after rule for the type %q: %w", p.policy, p.GetRetentionType(), fault.ErrNotFound)
	}
	if len(cursors) == 0 {
		return fmt.Errorf("policy %q has no erase_after rule: %w", p.policy, fault.ErrNotFound)
	}
	return p.takeDue(ctx, cursors)
}

// dueWithin returns a seq from which no fact is due under a rule. Only recorded times ascend with the seqs.
func (p *plan) dueWithin(rule *entryv1.Retention) (chain.Seq, error) {
	if rule.GetFromValidFrom() || rule.GetFromType() != "" {
		return p.past.Size(), nil
	}
	size, err := p.state.SizeAt(time.Unix(0, p.protection.now).Add(-time.Duration(rule.GetEraseAfterSeconds()) * time.Second))
	return min(size, p.past.Size()), err
}

// A periodStart is where a later fact would begin a period anew.
type periodStart struct {
	stream   chain.StreamID
	factType string
}

func (p *plan) takeDue(ctx context.Context, cursors []*cursor) error {
	starts := map[periodStart]bool{}
	p.mayContain = func(later *chain.Entry) bool { return starts[periodStart{later.Fact.StreamID(), later.Fact.Type}] }
	for {
		cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c.at == nil })
		if len(cursors) == 0 {
			return nil
		}
		c := slices.MinFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.at.Seq, b.at.Seq) })
		e := &c.at.Entry
		if !p.past.IsErased(e.Seq) {
			p.shown.More = p.full()
			if p.shown.GetMore() || p.confirmed != nil && e.Seq >= p.confirmed.before {
				return nil
			}
			if p.confirmed == nil || c.dueSince <= p.confirmed.at {
				p.due = dueBound{before: e.Seq + 1, at: max(p.due.at, c.dueSince)}
				if from := c.rule.GetFromType(); from != "" {
					stream := e.Fact.StreamID()
					stream.Text = strings.Clone(stream.Text) // or it would keep all the entries that were read with it
					starts[periodStart{stream, from}] = true
				}
				if err := p.root(e); err != nil {
					return err
				}
			}
		}
		if err := cmp.Or(p.step(ctx), p.advance(c)); err != nil {
			return err
		}
	}
}
