package chain

import (
	"slices"
	"time"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// LastOfType returns the times of the last fact, erased or not, that has a type in a stream.
type LastOfType func(stream StreamID, factType string) (Times, bool)

// PeriodEnd returns when the period of a retention rule ends for a fact. It has not begun
// while the rule counts from a type of which the fact's stream has none.
func PeriodEnd(rule *entryv1.Retention, stream StreamID, fact Times, last LastOfType) (end time.Time, begun bool) {
	if rule.GetFromType() != "" {
		fact, begun = last(stream, rule.GetFromType())
		if !begun {
			return end, false
		}
	}
	start := time.Unix(0, fact.RecordedAt)
	if rule.GetFromValidFrom() && fact.ValidFrom != nil {
		start = *fact.ValidFrom
	}
	seconds := max(rule.GetKeepForSeconds(), rule.GetEraseAfterSeconds())
	return start.Add(time.Duration(seconds) * time.Second), true
}

// Blockers returns the holds and retention rules that forbid erasing an entry
// at a time, in nanoseconds since 1970, oldest first.
func (s *Standing) Blockers(f Footprint, at int64, last LastOfType) []*Entry {
	if !f.IsFact() {
		return nil
	}
	blockers, rules := s.holdsAndRules(&f)
	for _, e := range rules {
		rule := e.Record.GetRetention()
		if rule.GetKeepForSeconds() == 0 {
			continue
		}
		if end, begun := PeriodEnd(rule, f.Stream, f.Times, last); !begun || time.Unix(0, at).Before(end) {
			blockers = append(blockers, e)
		}
	}
	return slices.Compact(bySeq(blockers))
}

// KeepsFromTypes reports whether a keep rule in force counts from a fact of some type.
func (s *Standing) KeepsFromTypes() bool {
	return slices.ContainsFunc(s.Retentions(), func(e *Entry) bool {
		rule := e.Record.GetRetention()
		return rule.GetKeepForSeconds() > 0 && rule.GetFromType() != ""
	})
}
