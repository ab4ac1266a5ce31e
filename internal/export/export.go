// Package export gives out the content of some streams, or all that is one person's and nothing that is another's.
package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Facts records an export, and then sends it page by page.
func Facts(
	ctx context.Context, l *ledger.Ledger, by chain.Principal, req *lacunav1.ExportFactsRequest, send func(*lacunav1.ExportFactsResponse) error,
) error {
	t, err := findTarget(l.State, req)
	if err != nil {
		return err
	}
	response := &lacunav1.ExportFactsResponse{OtherSpellings: t.otherSpellings}
	var first chain.Seq
	for _, export := range t.records() {
		record, err := l.Record(ctx, by, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Export{Export: export}}})
		if err != nil {
			return err
		}
		if first == 0 {
			first = record.Seq
			response.ExportedAt = timestamppb.New(record.Time())
		}
	}
	her := newPerson(l.State, t)
	return l.ReadSelection(ctx, t.Selection, &lacunav1.ReadRequest{Payloads: true, Context: true}, func(page *lacunav1.ReadResponse) error {
		response.Export = uint64(first)
		response.Origin = page.GetOrigin()
		response.Entries = page.GetEntries()
		if t.Subjects != nil {
			if err := her.cutDown(ctx, response); err != nil {
				return err
			}
		}
		err := send(response)
		response = new(lacunav1.ExportFactsResponse)
		return err
	})
}

// A target is what a request asks for.
type target struct {
	state.Selection
	// names are the person's, as they were given.
	names []string
	// otherSpellings differ from those only in letter case, and are left out.
	otherSpellings []string
}

// findTarget refuses a name that matches nothing, so that a misspelt one never passes for a person with no data.
func findTarget(l *state.State, req *lacunav1.ExportFactsRequest) (*target, error) {
	t := &target{Selection: state.Selection{To: l.Size()}, names: lacunav1.OneAndMore(req.GetSubject(), req.GetSubjects())}
	streams := lacunav1.OneAndMore(req.GetStream(), req.GetStreams())
	if (len(t.names) == 0) == (len(streams) == 0) {
		return nil, fault.Invalid("export", "needs exactly one of subject and stream")
	}
	if err := cmp.Or(erasure.CheckNames("subject", t.names), erasure.CheckNames("stream", streams)); err != nil {
		return nil, err
	}
	if _, known := lacunav1.Answer_name[int32(req.GetSpellings())]; !known {
		return nil, fault.Invalid("spellings", "is neither take nor leave")
	}
	if len(streams) == 0 {
		return t, t.addSubjects(l, req.GetSpellings() == lacunav1.Answer_ANSWER_TAKE)
	}
	if req.GetSpellings() != lacunav1.Answer_ANSWER_UNSPECIFIED {
		return nil, fault.Invalid("spellings", "is only for subjects, since a stream is selected by its exact name")
	}
	return t, t.addStreams(l, streams)
}

func (t *target) addStreams(l *state.State, streams []string) error {
	for i, stream := range streams {
		found, err := l.FindStream(stream)
		if err != nil {
			return err
		}
		if !l.HasFacts(state.Selection{To: t.To, Streams: found.IDs()}) {
			return fmt.Errorf("no fact has exactly %s: %w", erasure.Which("stream", i, streams), fault.ErrNotFound)
		}
		t.Streams = append(t.Streams, found.IDs()...)
	}
	return nil
}

func (t *target) addSubjects(l *state.State, inAnyCase bool) error {
	isSubject := func(name chain.BlobNumber) bool {
		return l.HasFacts(state.Selection{To: t.To, Subjects: []chain.BlobNumber{name}})
	}
	var others []state.OpenedName
	for i, subject := range t.names {
		name := l.FindName(subject)
		if err := name.Doubt(); err != nil {
			return err
		}
		numbers := name.Numbers()
		for _, other := range name.OtherCases {
			if inAnyCase {
				numbers = append(numbers, other.Number)
			} else if isSubject(other.Number) {
				others = append(others, other)
			}
		}
		if !slices.ContainsFunc(numbers, isSubject) {
			hint := ""
			if slices.ContainsFunc(name.OtherCases, func(other state.OpenedName) bool { return isSubject(other.Number) }) {
				hint = " (some have it in another letter case: `lacuna log --subject` names those, and --spellings take exports them)"
			}
			return fmt.Errorf("no fact has exactly %s, or the name has been erased%s: %w", erasure.Which("subject", i, t.names), hint, fault.ErrNotFound)
		}
		t.Subjects = append(t.Subjects, numbers...)
	}
	slices.Sort(t.Subjects)
	t.Subjects = slices.Compact(t.Subjects)
	others = slices.DeleteFunc(others, func(other state.OpenedName) bool { return slices.Contains(t.Subjects, other.Number) })
	left := state.FoundName{OtherCases: others}.OtherSpellings()
	t.otherSpellings = left[:min(len(left), lacunav1.MaxListed)]
	return nil
}

// records returns one record for each stream, or for each blob of a name.
func (t *target) records() (exports []*entryv1.Export) {
	for i, stream := range t.Streams {
		if !slices.Contains(t.Streams[:i], stream) {
			exports = append(exports, &entryv1.Export{Stream: stream.Text, StreamName: uint64(stream.Name)})
		}
	}
	for _, subject := range t.Subjects {
		exports = append(exports, &entryv1.Export{Subject: uint64(subject)})
	}
	return exports
}
