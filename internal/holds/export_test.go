package holds

import "context"

// TakeCountingTurn stands for a call that is reading the facts of a type.
func (r *Registry) TakeCountingTurn() (done func(), _ error) {
	return func() { r.counting.Release(1) }, r.counting.Acquire(context.Background(), 1)
}
