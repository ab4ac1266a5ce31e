package lacunav1

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Check refuses a filter that is too large, or that can only be a mistake.
func (f *Filter) Check() error {
	types := OneAndMore(f.GetType(), f.GetTypes())
	if len(types) > MaxTypes {
		return chain.OverLimit("filter.types", int64(len(types)), MaxTypes, "types")
	}
	if slices.Contains(types, "") {
		return &chain.FieldError{Field: "filter.types", Problem: "has an empty type"}
	}
	return cmp.Or(f.GetValid().Check("filter.valid"), f.GetRecorded().Check("filter.recorded"))
}

// Check refuses a period that is empty or reversed. A nil one is none.
func (p *Period) Check(field string) error {
	if p == nil {
		return nil
	}
	from, err := OptionalTime(field+".from", p.GetFrom())
	if err != nil {
		return err
	}
	to, err := OptionalTime(field+".to", p.GetTo())
	if err != nil {
		return err
	}
	var problem string
	switch {
	case from == nil && to == nil:
		problem = "has neither from nor to"
	case from == nil || to == nil || from.Before(*to):
		return nil
	case from.Equal(*to):
		problem = fmt.Sprintf("is empty: it begins and ends at %s, and its end is not part of it", to.Format(time.RFC3339Nano))
	default:
		problem = fmt.Sprintf("is reversed: it begins at %s and ends at %s", from.Format(time.RFC3339Nano), to.Format(time.RFC3339Nano))
	}
	return &chain.FieldError{Field: field, Problem: problem}
}
