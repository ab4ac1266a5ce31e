package holds

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/blake3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// weakens reports whether a change may end a keep rule's protection sooner for any fact, present or to come.
func (c *change) weakens() bool {
	if c.old == nil {
		return false
	}
	old := c.old.Record.GetRetention()
	if old.GetKeepForSeconds() == 0 {
		return false
	}
	return c.rule.GetKeepForSeconds() < old.GetKeepForSeconds() || !startsNoSooner(c.rule, old)
}

// startsNoSooner reports whether one rule's period begins no sooner than another's, whatever is appended.
// A valid-from time may be any, and a fact may come before or after those of another type.
func startsNoSooner(rule, old *entryv1.Retention) bool {
	if rule.GetFromValidFrom() == old.GetFromValidFrom() && rule.GetFromType() == old.GetFromType() {
		return true
	}
	// The last fact of a type in a stream was recorded no sooner than any other of that type.
	return !rule.GetFromValidFrom() && !old.GetFromValidFrom() && old.GetFromType() == "" && rule.GetFromType() == rule.GetType()
}

// tokenOf stands for a change, and for the rule that it replaces.
func (r *Registry) tokenOf(c *change) string {
	var old chain.Seq
	if c.old != nil {
		old = c.old.Seq
	}
	sum := blake3.Sum256(fmt.Appendf(nil, "%q %d %q %q %d %d %t %q", r.state.Origin(), old, c.policy, c.factType,
		c.rule.GetKeepForSeconds(), c.rule.GetEraseAfterSeconds(), c.rule.GetFromValidFrom(), c.rule.GetFromType()))
	return hex.EncodeToString(sum[:16])
}

// effectOf reads the retained facts of a change's type, and counts what it does to them.
// A tenant's calls take turns, so that however many there are, they take one core.
func (r *Registry) effectOf(ctx context.Context, c *change) (_ *lacunav1.RetentionEffect, err error) {
	if err := r.counting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.counting.Release(1)
	t := &tally{change: c, standing: r.state.Standing(), past: r.state.Past(), now: r.state.Clock()}
	t.effect = &lacunav1.RetentionEffect{Weaker: c.weakens(), Token: r.tokenOf(c)}
	if c.old != nil {
		t.effect.Replaces, err = r.showRule(c.old)
		if err != nil {
			return nil, err
		}
	}
	for stored, err := range r.state.Scan(ctx, state.Selection{To: t.past.Size(), Types: []string{c.factType}, Retained: true}) {
		if err == nil {
			err = t.add(&stored.Entry)
		}
		if _, damaged := fault.DamagedSeq(err); damaged {
			t.effect.Damaged++
		} else if err != nil {
			return nil, err
		}
	}
	return t.effect, nil
}

// A tally adds up the effect of a change.
type tally struct {
	*change
	standing *chain.Standing
	past     *state.Past
	// now is the time of day. Recorded time may be far ahead, and ends no protection.
	now    time.Time
	effect *lacunav1.RetentionEffect
}

// add counts a fact, or fails and counts nothing.
func (t *tally) add(e *chain.Entry) error {
	period, err := t.past.Period(t.rule, e)
	if err != nil {
		return err
	}
	kept := t.rule.GetKeepForSeconds() > 0 && !period.EndedBy(t.now)
	if !kept && t.effect.GetWeaker() {
		if err := t.addLoss(e); err != nil {
			return err
		}
	}
	t.effect.Matches++
	if kept {
		t.effect.Kept++
	}
	if t.rule.GetEraseAfterSeconds() > 0 && period.EndedBy(t.now) {
		t.effect.Due++
	}
	if !period.Begun {
		t.effect.NotBegun++
	} else if !period.EndedBy(t.now) {
		t.addEnd(period.End)
	}
	return nil
}

func (t *tally) addEnd(end time.Time) {
	if t.effect.GetFirstEnd() == nil || end.Before(t.effect.GetFirstEnd().AsTime()) {
		t.effect.FirstEnd = timestamppb.New(end)
	}
	if t.effect.GetLastEnd() == nil || end.After(t.effect.GetLastEnd().AsTime()) {
		t.effect.LastEnd = timestamppb.New(end)
	}
}

// addLoss counts a fact that the new rule does not keep, if the old one does.
func (t *tally) addLoss(e *chain.Entry) error {
	period, err := t.past.Period(t.old.Record.GetRetention(), e)
	if err != nil || period.EndedBy(t.now) {
		return err
	}
	t.effect.Released++
	// A rule whose start cannot be read counts as keeping the fact, and no erasure gets past it either.
	blockers := t.standing.Blockers(e.Footprint(), t.now.UnixNano(), t.past.LastOfType)
	if !slices.ContainsFunc(blockers, func(by *chain.Entry) bool { return by.Seq != t.old.Seq }) {
		t.effect.Unprotected++
	}
	return nil
}
