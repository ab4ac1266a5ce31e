package accesslog

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// pageSize is the most lines, or gaps, in one response.
	pageSize = 256
	// maxCiting bounds the shared blobs whose facts one answer remembers.
	maxCiting = 1024
)

// List answers the call ListAccesses, for the ledger that the log belongs to.
func (l *Log) List(ctx context.Context, s *state.State, req *lacunav1.ListAccessesRequest, send func(*lacunav1.ListAccessesResponse) error) error {
	asking := &asking{state: s, req: req}
	if err := asking.resolve(ctx); err != nil {
		return err
	}
	known, err := ReadDigests(ctx, s)
	if err != nil {
		return err
	}
	page := &lacunav1.ListAccessesResponse{OtherSpellings: asking.otherSpellings}
	sendPage := func() error {
		full := page
		page = new(lacunav1.ListAccessesResponse)
		return send(full)
	}
	gaps, err := l.Answer(ctx, asking.Question, known, func(line *lacunav1.Access) error {
		page.Accesses = append(page.Accesses, line)
		if len(page.Accesses) < pageSize {
			return nil
		}
		return sendPage()
	})
	if err != nil {
		return err
	}
	for len(gaps) > pageSize {
		page.Gaps, gaps = gaps[:pageSize], gaps[pageSize:]
		if err := sendPage(); err != nil {
			return err
		}
	}
	page.Gaps = gaps
	return cmp.Or(sendPage(), asking.doubt, known.unread)
}

// asking turns a request into a question.
type asking struct {
	Question
	state          *state.State
	req            *lacunav1.ListAccessesRequest
	otherSpellings []string
	// doubt says why the question may miss some of the person's facts.
	doubt error
}

func (a *asking) resolve(ctx context.Context) (err error) {
	req := a.req
	chosen := []bool{len(req.GetSubjects()) > 0, req.GetFact() != 0, req.GetErasure() != 0, req.GetPrincipal() != "", req.GetRefused()}
	if len(slices.DeleteFunc(chosen, func(is bool) bool { return !is })) != 1 {
		return fault.Invalid("accesses", "needs exactly one of subjects, fact, erasure, principal and refused (entry 0 has no content)")
	}
	if _, known := lacunav1.Answer_name[int32(req.GetSpellings())]; !known || req.GetSpellings() != 0 && len(req.GetSubjects()) == 0 {
		return fault.Invalid("spellings", "is take or leave, and goes with subjects")
	}
	a.Question = Question{Entries: roaring64.New(), Names: roaring64.New(), Principal: req.GetPrincipal(), Refused: req.GetRefused()}
	a.Citing = a.citing()
	if err := a.resolvePeriod(); err != nil {
		return err
	}
	if err := a.state.CheckLink(req.GetOrigin(), max(req.GetFact(), req.GetErasure())); err != nil {
		return err
	}
	switch {
	case req.GetFact() >= uint64(a.state.Size()):
		return fmt.Errorf("entry %d: %w; the ledger has %d entries", req.GetFact(), fault.ErrNotFound, a.state.Size())
	case req.GetFact() != 0:
		a.Entries.Add(req.GetFact())
	case req.GetErasure() != 0:
		return a.resolveErasure(ctx)
	case len(req.GetSubjects()) > 0:
		return a.resolveSubjects()
	}
	return nil
}

func (a *asking) resolvePeriod() error {
	for _, bound := range []struct {
		field string
		given *timestamppb.Timestamp
		into  *time.Time
	}{{"since", a.req.GetSince(), &a.Since}, {"until", a.req.GetUntil(), &a.Until}} {
		if bound.given == nil {
			continue
		}
		if !bound.given.IsValid() {
			return fault.Invalid(bound.field, "is not a valid time")
		}
		*bound.into = bound.given.AsTime()
	}
	if a.req.GetUntil() != nil && !a.Since.Before(a.Until) {
		return fault.Invalid("until", "must be after since")
	}
	return nil
}

func (a *asking) resolveErasure(ctx context.Context) error {
	for e, err := range a.state.Parts(ctx, chain.Seq(a.req.GetErasure())) {
		if err != nil {
			return err
		}
		if e.Record.GetErasure() == nil {
			return fmt.Errorf("erasure %d: %w; that entry begins no erasure", e.Seq, fault.ErrNotFound)
		}
		// A restore cuts an erasure down to the facts that it kept.
		a.AboutPerson = a.AboutPerson || e.Record.GetRepeats() != nil || e.Record.GetErasure().GetTarget() == entryv1.Target_TARGET_SUBJECT
		for _, erased := range e.Record.GetErasure().GetEntries() {
			a.Entries.Add(erased.GetSeq())
		}
		for _, blob := range e.Record.GetErasure().GetNamed() {
			a.addNamed(chain.RefFromProto(blob), e.Seq)
		}
	}
	return nil
}

// addNamed adds a name or a content that an erasure took by itself, and the facts that had it. The log does not follow the name of a stream.
func (a *asking) addNamed(ref chain.BlobRef, erasure chain.Seq) {
	if ref.Sharing == chain.SharedStream {
		return
	}
	if ref.Sharing == chain.SharedName {
		a.Names.Add(uint64(ref.Number))
	}
	a.Entries.Or(bitmapOf(a.state.PastAt(erasure).Citing(ref)))
}

func bitmapOf(seqs iter.Seq[chain.Seq]) *roaring64.Bitmap {
	bitmap := roaring64.New()
	for seq := range seqs {
		bitmap.Add(uint64(seq))
	}
	return bitmap
}

// resolveSubjects refuses a name that the ledger does not have, so that a misspelt or erased one never passes for a person whom nobody read.
func (a *asking) resolveSubjects() error {
	if len(a.req.GetSubjects()) > lacunav1.MaxListed {
		return chain.OverLimit("subjects", len(a.req.GetSubjects()), lacunav1.MaxListed, "names")
	}
	a.AboutPerson = true
	a.Acted = map[uint64]*roaring64.Bitmap{}
	var others []state.OpenedName
	past := a.state.Past()
	for i, subject := range a.req.GetSubjects() {
		if subject == "" {
			return fault.Invalid("subjects", "has an empty name")
		}
		name := a.state.FindName(subject)
		a.doubt = cmp.Or(a.doubt, name.Doubt())
		refs := name.Blobs
		if a.req.GetSpellings() == lacunav1.Answer_ANSWER_TAKE {
			refs = name.InAnyCase()
		} else {
			others = append(others, name.OtherCases...)
		}
		if len(refs) == 0 {
			return cmp.Or(a.doubt, unknownSubject(i, len(name.OtherCases) > 0))
		}
		for _, ref := range refs {
			a.Names.Add(uint64(ref.Number))
			for seq := range past.About(ref.Number) {
				a.Entries.Add(uint64(seq))
			}
			a.Acted[uint64(ref.Number)] = bitmapOf(past.Citing(ref))
		}
	}
	for _, citing := range a.Acted {
		citing.AndNot(a.Entries)
	}
	others = slices.DeleteFunc(others, func(other state.OpenedName) bool { return a.Names.Contains(uint64(other.Number)) })
	left := state.FoundName{OtherCases: others}.OtherSpellings()
	a.otherSpellings = left[:min(len(left), lacunav1.MaxListed)]
	return nil
}

func unknownSubject(index int, inOtherCase bool) error {
	hint := "after an erasure, ask by its seq with --erasure"
	if inOtherCase {
		hint = "it has one in another letter case, which --spellings take covers"
	}
	return fmt.Errorf("subject %d: %w: the ledger has no such name, or the name has been erased; %s", index+1, fault.ErrNotFound, hint)
}

func (a *asking) citing() func(uint64) *roaring64.Bitmap {
	past := a.state.Past()
	known := map[uint64]*roaring64.Bitmap{}
	return func(blob uint64) *roaring64.Bitmap {
		if known[blob] != nil {
			return known[blob]
		}
		if len(known) == maxCiting {
			clear(known)
		}
		citing := roaring64.New()
		for seq := range past.Citing(chain.BlobRef{BlobID: chain.BlobID{Number: chain.BlobNumber(blob)}, Sharing: chain.SharedContent}) {
			if a.Entries.Contains(uint64(seq)) {
				citing.Add(uint64(seq))
			}
		}
		known[blob] = citing
		return citing
	}
}
