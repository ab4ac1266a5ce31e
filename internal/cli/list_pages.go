package cli

import "cmp"

// A listPage is part of a list, with where the next part starts, or 0, and the origin of its seqs.
type listPage[T any] struct {
	items  []T
	next   uint64
	origin string
}

// printPages prints every page of a list, as JSON or as a table. Later pages are asked
// for with the first one's origin, so that a restore cannot splice two histories into one list.
func printPages[T, J any](a *app, none string, heading []string,
	fetch func(at uint64, origin string) (listPage[T], error), show func(item T, origin string) (J, []string),
) error {
	var at uint64
	var origin string
	rows := [][]string{heading}
	empty := true
	for {
		page, err := fetch(at, origin)
		if err != nil {
			return err
		}
		for _, item := range page.items {
			line, row := show(item, page.origin)
			if !a.json {
				rows = append(rows, row)
			} else if err := a.printJSON(line); err != nil {
				return err
			}
		}
		if len(page.items) > 0 && !a.json {
			a.printTable(rows)
			rows = nil
			empty = false
		}
		if page.next == 0 {
			break
		}
		at = page.next
		origin = cmp.Or(origin, page.origin)
	}
	if empty && !a.json {
		a.noticef("%s", none)
	}
	return nil
}
