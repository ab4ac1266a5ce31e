package erasure

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const unbounded = chain.Seq(math.MaxUint64)

// bound ends the token of a retention run with the seq after its last fact. On a
// busy ledger more fall due each moment, so no such plan could be confirmed otherwise.
func (p *plan) bound() string {
	if p.target != entryv1.Target_TARGET_RETENTION {
		return ""
	} else if len(p.roots) == 0 {
		return "-0"
	}
	return fmt.Sprint("-", p.roots[len(p.roots)-1]+1)
}

// boundOf need not judge a token: one that no plan gave matches none.
func boundOf(token string) chain.Seq {
	_, digits, _ := strings.Cut(token, "-")
	if seq, err := strconv.ParseUint(digits, 10, 64); err == nil {
		return chain.Seq(seq)
	}
	return unbounded
}

// A cursor is at the oldest fact that is due under one rule, and not yet considered.
type cursor struct {
	at   *committed.Stored
	next func() (*committed.Stored, error, bool)
}

// advance moves a cursor to the next fact that can be read.
func (p *plan) advance(c *cursor) (err error) {
	for {
		c.at, err, _ = c.next()
		seq, damaged := fault.DamagedSeq(err)
		if !damaged {
			return err
		}
		p.noteDamaged(seq)
	}
}

// expandRetention takes the facts that are due, oldest first over all the policy's rules, until the plan is full.
func (p *plan) expandRetention(ctx context.Context) error {
	selections, err := p.due()
	if err != nil {
		return err
	}
	cursors := make([]*cursor, len(selections))
	for i, s := range selections {
		next, stop := iter.Pull2(p.x.cleared.retained(ctx, p.state, s.Type, s.To))
		defer stop()
		cursors[i] = &cursor{next: next}
		if err := p.advance(cursors[i]); err != nil {
			return err
		}
	}
	for {
		cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c.at == nil })
		if len(cursors) == 0 {
			return nil
		}
		c := slices.MinFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.at.Seq, b.at.Seq) })
		if !p.past.IsErased(c.at.Seq) {
			p.shown.More = p.full()
			if p.shown.GetMore() || c.at.Seq >= p.dueBefore {
				return nil
			}
			if err := p.root(&c.at.Entry); err != nil {
				return err
			}
		}
		if err := cmp.Or(p.step(ctx), p.advance(c)); err != nil {
			return err
		}
	}
}

// due selects, for each of the policy's erase_after rules, the facts whose period has ended.
func (p *plan) due() (selections []state.Selection, _ error) {
	for _, e := range p.state.Standing().Retentions() {
		rule := e.Record.GetRetention()
		if rule.GetPolicy() != p.policy || rule.GetEraseAfterSeconds() == 0 {
			continue
		}
		size, err := p.state.SizeAt(time.Unix(0, p.protection.now).Add(-time.Duration(rule.GetEraseAfterSeconds()) * time.Second))
		if err != nil {
			return nil, err
		}
		selections = append(selections, state.Selection{To: min(size, p.past.Size()), Type: rule.GetType()})
	}
	if len(selections) == 0 {
		return nil, fmt.Errorf("policy %q has no erase_after rule: %w", p.policy, fault.ErrNotFound)
	}
	return selections, nil
}
