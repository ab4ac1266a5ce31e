package erasure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/mentions"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A streamMatch is a stream's name that holds the person's name or the text, or may.
type streamMatch struct {
	ref chain.BlobRef
	// hers says that she was a subject in the stream, so that the name goes unasked.
	hers bool
	// listed says that it counts even if it is not hers. A very short name may be in it by chance.
	listed bool
	// unread says that it does not open.
	unread bool
	// byValue says that it holds only a value of her parts, and so is listed and no more.
	byValue bool
}

// matchStreams comes before the facts are read, so that a plan remembers only the streams that match.
func (p *plan) matchStreams(ctx context.Context) error {
	if p.sought == nil {
		return nil
	}
	for name, err := range p.state.StreamNames() {
		unread := errors.Is(err, fault.ErrDamaged)
		if err != nil && !unread {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.streamMatches[name.Number] != nil || !unread && !p.sought.InIdentifierOfHers(name.Text) {
			continue
		}
		listed := p.rest == nil && (unread || p.sought.InIdentifier(name.Text))
		p.streamMatches[name.Number] = &streamMatch{ref: name.BlobRef, listed: listed, unread: unread}
	}
	return nil
}

// noteStream looks at the stream of a fact that the plan has reached.
func (p *plan) noteStream(e *chain.Entry) {
	match := p.streamMatches[e.Fact.StreamName.Number]
	if match != nil && p.isAbout(e) {
		match.hers = true
	}
	if text := e.Fact.Stream; text != "" && (p.sought != nil && p.sought.InIdentifierOfHers(text) || p.values().In(text)) {
		p.showPermanentStream(text)
	}
	if match == nil && p.rest == nil && p.values() != nil && !e.Fact.StreamName.IsZero() {
		// A name that does not open is a match already, and one that is erased has nothing to list.
		if text, _ := p.state.StreamText(e); p.values().In(text) {
			p.streamMatches[e.Fact.StreamName.Number] = &streamMatch{ref: e.Fact.StreamName, listed: true, byValue: true}
		}
	}
}

func (p *plan) showPermanentStream(text string) {
	if !p.permanentStreams[text] {
		text = strings.Clone(text)
		p.permanentStreams[text] = true
		p.showStream(&lacunav1.MatchingStream{Name: text, Fate: lacunav1.StreamFate_STREAM_FATE_PERMANENT})
	}
}

func (p *plan) showStream(s *lacunav1.MatchingStream) {
	list(&p.shown.MatchingStreams, &p.shown.Streams, s)
}

func (p *plan) decideStreams(ctx context.Context) error {
	for _, number := range slices.Sorted(maps.Keys(p.streamMatches)) {
		match := p.streamMatches[number]
		if !match.hers && !match.listed || p.past.Shredded(number) {
			continue
		}
		text, err := nameText(p.state, match.ref)
		if err != nil {
			return err
		}
		shown := &lacunav1.MatchingStream{Name: text, Number: uint64(number)}
		if err := cmp.Or(p.step(ctx), p.decideStream(ctx, match, shown)); err != nil {
			return err
		}
		p.showStream(shown)
	}
	return nil
}

func (p *plan) decideStream(ctx context.Context, match *streamMatch, shown *lacunav1.MatchingStream) error {
	// A name that does not open, in a stream of hers, is dealt with as if it matched. Of any other nothing can be told.
	if match.unread && !match.hers {
		shown.Fate = lacunav1.StreamFate_STREAM_FATE_DAMAGED
		if p.GetStreamNames() {
			p.shown.UnreadNames++
			p.doubt = cmp.Or(p.doubt, fmt.Errorf("the name of a stream is %w, and may hold the name or the text", fault.ErrDamaged))
		}
		return nil
	}
	if match.byValue {
		shown.Fate = lacunav1.StreamFate_STREAM_FATE_HOLDS_VALUE
		return nil
	}
	if !match.hers && !p.GetStreamNames() {
		shown.Fate = lacunav1.StreamFate_STREAM_FATE_LEFT
		return nil
	}
	if err := p.findKeepers(ctx, match.ref, p.GetStreamNames() && !match.unread, shown); err != nil {
		return err
	}
	if shown.GetKeptBy() != 0 || shown.GetNeededBy() != 0 {
		shown.Fate = lacunav1.StreamFate_STREAM_FATE_OWED
		return p.oweBlob(match.ref, entryv1.Cause_CAUSE_WITHHELD)
	}
	shown.Fate = lacunav1.StreamFate_STREAM_FATE_TAKEN
	p.erasure.Named = append(p.erasure.Named, match.ref.Proto())
	p.shown.StreamNames++
	return p.checkStreamName(shown.GetName())
}

// findKeepers shows a hold, a rule or a fact for which a stream's name must stay.
// If the name is to go from retained facts, a fact counts only if it is protected, or cannot be read.
func (p *plan) findKeepers(ctx context.Context, name chain.BlobRef, fromRetained bool, shown *lacunav1.MatchingStream) error {
	if holds := p.protection.holdsOn(name); len(holds) > 0 {
		shown.KeptBy = uint64(holds[0].Seq)
		return nil
	}
	for seq := range p.remains().Citing(name) {
		e, err := p.state.Entry(seq)
		if _, damaged := fault.DamagedSeq(err); damaged {
			shown.NeededBy = uint64(seq)
			return nil
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		blockers := p.protection.blockers(e)
		if len(blockers) > 0 {
			shown.KeptBy = uint64(blockers[0].Seq)
		}
		if len(blockers) > 0 || !fromRetained {
			shown.NeededBy = uint64(seq)
			return nil
		}
	}
	return nil
}

// checkStreamName keeps the request's words from outliving a stream's name.
func (p *plan) checkStreamName(text string) error {
	if text == "" {
		return nil
	}
	return p.checkSought(mentions.Names([]string{text}), "the name of a stream that is to be erased")
}
