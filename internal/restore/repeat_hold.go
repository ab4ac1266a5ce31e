package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// placeHold repeats a hold on what this ledger has of its facts or names, and returns 0 if that is nothing.
func (p *repeater) placeHold(ctx context.Context, record *entryv1.Record, e listed) (chain.Seq, error) {
	hold := record.GetHold()
	hold.Facts = slices.DeleteFunc(hold.Facts, func(seq uint64) bool { return chain.Seq(seq) >= p.list.common })
	names, lost, err := p.importNames(ctx, e)
	if err != nil {
		return 0, err
	}
	on, err := p.sameStreams(records.HeldNames{Names: names, TextStreams: chain.HeldStreams(record)})
	if err != nil {
		return 0, err
	}
	if lost > 0 && on.IsEmpty() {
		p.omitOfHold(e.Seq, e, "is NOT in force, because the store lacks the name of its subject or stream; place it again")
	} else if lost > 0 {
		p.omitOfHold(e.Seq, e, lacksNames(lost))
	}
	if on.IsEmpty() && len(hold.GetFacts()) == 0 {
		return 0, nil
	}
	if err := p.importReason(ctx, record, e); err != nil {
		return 0, err
	}
	if on.IsEmpty() {
		return p.target.Repeat(e.Principal, record)
	}
	return p.target.RepeatHold(e.Principal, record, on)
}

func lacksNames(count int) string {
	return fmt.Sprintf("does NOT cover %d of its names, which the store lacks; place the hold again", count)
}

// omitOfHold is omit for a problem that ends if the hold is released later.
func (p *repeater) omitOfHold(hold chain.Seq, e listed, problem string) {
	p.lostHolds[hold] = append(p.lostHolds[hold], len(p.omitted))
	p.omit(e, problem)
}

// importNames returns the names of a hold, an extension or a consumer as this ledger has them, and how many the store lacks.
func (p *repeater) importNames(ctx context.Context, e listed) (names []chain.BlobRef, lost int, _ error) {
	for _, cited := range chain.CitedNames(e.Record) {
		name, err := p.importBlob(ctx, e, cited)
		if err != nil {
			return nil, 0, err
		}
		if name.IsZero() && p.isLost(cited) {
			lost++
		}
		if !name.IsZero() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, lost, nil
}

// sameStreams makes a hold cite its streams as this ledger does. One era may have
// begun a stream as text, before its upgrade, and another under a sealed name.
func (p *repeater) sameStreams(held records.HeldNames) (records.HeldNames, error) {
	here := records.HeldNames{Names: slices.Clone(held.Names)}
	for _, text := range held.TextStreams {
		found, err := p.state.FindStream(text)
		if err != nil && !errors.Is(err, fault.ErrDamaged) { // a name does not open until its erasure is repeated
			return here, err
		}
		here.Names = append(here.Names, found.Names...)
		// The text would begin a second stream beside the sealed one.
		if found.Text != "" || len(found.Names) == 0 {
			here.TextStreams = append(here.TextStreams, text)
		}
	}
	for _, name := range held.Names {
		text, err := p.textStreamOf(name)
		if err != nil {
			return here, err
		}
		if text != "" && !slices.Contains(here.TextStreams, text) {
			here.TextStreams = append(here.TextStreams, text)
		}
	}
	return here, nil
}

// textStreamOf returns the stream of format 1 that has the text of a sealed name, or "".
func (p *repeater) textStreamOf(name chain.BlobRef) (string, error) {
	if name.Sharing != chain.SharedStream {
		return "", nil
	}
	blob, err := p.state.Content(new(chain.Entry), name)
	if errors.Is(err, fault.ErrDamaged) {
		return "", nil // it is erased later, or the copy has reported it
	} else if err != nil {
		return "", err
	}
	found, err := p.state.FindStream(string(blob.Data))
	return found.Text, err
}

// adaptExtension leaves the names that a hold in force here does not list yet.
func (p *repeater) adaptExtension(ctx context.Context, extension *entryv1.Extension, e listed) (matters bool, _ error) {
	listedHold := chain.Seq(extension.GetHold())
	extension.Hold = p.here(extension.GetHold())
	if extension.GetHold() == 0 && slices.ContainsFunc(chain.HeldNames(e.Record), p.isLost) {
		p.omitOfHold(listedHold, e, "is NOT in force, because no name of its hold is left; place the hold again")
	}
	if !p.endsSomething(release(chain.Seq(extension.GetHold()))) { // the hold is not in force
		return false, nil
	}
	names, lost, err := p.importNames(ctx, e)
	if err != nil {
		return false, err
	}
	if lost > 0 {
		p.omitOfHold(listedHold, e, lacksNames(lost))
	}
	covered := p.state.Standing().NamesOf(chain.Seq(extension.GetHold()))
	extension.Names = nil
	for _, name := range names {
		if !slices.Contains(covered, name) {
			extension.Names = append(extension.Names, name.Proto())
		}
	}
	return len(extension.GetNames()) > 0, nil
}
