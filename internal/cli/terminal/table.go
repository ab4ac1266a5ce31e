package terminal

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
)

// A Page is the response with part of a list. It says where the next part starts, or 0, and the origin of its seqs.
type Page interface {
	GetNext() uint64
	GetOrigin() string
}

// PrintPages prints every page of a list, as JSON or as a table. Later pages are asked
// for with the first one's origin, so that a restore cannot splice two histories into one list.
func PrintPages[T, J any](out *Terminal, none string, heading []string,
	fetch func(at uint64, origin string) ([]T, Page, error), show func(item T, origin string) (J, []string),
) error {
	var at uint64
	var origin string
	for {
		items, page, err := fetch(at, origin)
		if err != nil {
			return err
		}
		if len(items) > 0 {
			if err := printItems(out, items, heading, func(item T) (J, []string) { return show(item, page.GetOrigin()) }); err != nil {
				return err
			}
			heading = nil
		}
		if page.GetNext() == 0 {
			break
		}
		at = page.GetNext()
		origin = cmp.Or(origin, page.GetOrigin())
	}
	if heading != nil && !out.JSON {
		out.Noticef("%s", none)
	}
	return nil
}

// PrintTable aligns rows in columns, and makes each cell safe.
func (t *Terminal) PrintTable(rows [][]string) {
	w := tabwriter.NewWriter(t.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Safe(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
}

// PrintFields is [Terminal.PrintResult] for an outcome that people get as a table.
func (t *Terminal) PrintFields(value any, rows Fields) error {
	if t.JSON {
		return t.PrintJSON(value)
	}
	t.PrintTable(rows)
	return nil
}

// Fields is a table of names and values that leaves out the empty ones.
type Fields [][]string

func (f *Fields) Add(name, value string) {
	if value != "" {
		*f = append(*f, []string{name, value})
	}
}

// PrintList prints items as a table, or as one JSON object each.
func PrintList[T any](out *Terminal, items []T, heading []string, row func(T) []string) error {
	return printItems(out, items, heading, func(item T) (T, []string) { return item, row(item) })
}

// printItems takes from show each item's JSON and its row. A table that goes on has a nil heading.
func printItems[T, J any](out *Terminal, items []T, heading []string, show func(T) (J, []string)) error {
	var rows [][]string
	if heading != nil && !out.JSON {
		rows = append(rows, heading)
	}
	for _, item := range items {
		value, row := show(item)
		if !out.JSON {
			rows = append(rows, row)
		} else if err := out.PrintJSON(value); err != nil {
			return err
		}
	}
	out.PrintTable(rows)
	return nil
}

// Indented returns the rows for a place under a heading.
func (f Fields) Indented() (rows Fields) {
	for _, row := range f {
		rows.Add("  "+row[0], row[1])
	}
	return rows
}
