package erasure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// SelectExport returns the facts of an export. It refuses a name that matches nothing,
// so that a misspelt one never passes for a person with no data.
func SelectExport(l *state.State, req *lacunav1.ExportFactsRequest) (state.Selection, error) {
	subjects := lacunav1.OneAndMore(req.GetSubject(), req.GetSubjects())
	streams := lacunav1.OneAndMore(req.GetStream(), req.GetStreams())
	all := state.Selection{To: l.Size()}
	if (len(subjects) == 0) == (len(streams) == 0) {
		return all, &chain.FieldError{Field: "export", Problem: "needs exactly one of subject and stream"}
	}
	if err := cmp.Or(CheckNames("subject", subjects), CheckNames("stream", streams)); err != nil {
		return all, err
	}
	for i, stream := range streams {
		found, err := l.FindStream(stream)
		if err != nil {
			return all, err
		}
		if !l.HasFacts(state.Selection{To: all.To, Streams: found.IDs()}) {
			return all, fmt.Errorf("no fact has exactly %s: %w", Which("stream", i, streams), fault.ErrNotFound)
		}
		all.Streams = append(all.Streams, found.IDs()...)
	}
	for i, subject := range subjects {
		name := l.FindName(subject)
		if err := name.Doubt(); err != nil {
			return all, err
		}
		if !l.HasFacts(state.Selection{To: all.To, Subjects: name.Numbers()}) {
			return all, fmt.Errorf("no fact has exactly %s, or the name has been erased: %w", Which("subject", i, subjects), fault.ErrNotFound)
		}
		all.Subjects = append(all.Subjects, name.Numbers()...)
	}
	return all, nil
}

// ExportRecords returns the records of an export: one for each stream, or for each blob of a name.
func ExportRecords(s state.Selection) (exports []*entryv1.Export) {
	for i, stream := range s.Streams {
		if !slices.Contains(s.Streams[:i], stream) {
			exports = append(exports, &entryv1.Export{Stream: stream.Text, StreamName: uint64(stream.Name)})
		}
	}
	for _, subject := range slices.Compact(slices.Sorted(slices.Values(s.Subjects))) {
		exports = append(exports, &entryv1.Export{Subject: uint64(subject)})
	}
	return exports
}
