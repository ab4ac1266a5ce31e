package erasure

import "context"

// TakeSearchTurn stands for a search that is under way.
func (x *Eraser) TakeSearchTurn() (done func(), _ error) {
	return x.admitSearch(context.Background(), new(request), largePlan)
}
