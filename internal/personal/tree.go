package personal

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// A node is a value that pointers end at, or else lead through.
type node struct {
	children map[string]*node
	// field is the first of those pointers.
	field        int
	isEnd, found bool
}

func newTree(fields []Field) (*node, error) {
	root := new(node)
	for i, field := range fields {
		pointer := jsontext.Pointer(field.Pointer)
		if !pointer.IsValid() {
			return nil, invalid(i, fmt.Sprintf(`%q is not a JSON Pointer, such as "/guarantor/name": it begins with "/", and "~" is written "~0"`, field.Pointer))
		}
		n := root
		for key := range pointer.Tokens() {
			if n.isEnd {
				break
			}
			n = n.child(key, i)
		}
		if n.isEnd || n.children != nil {
			return nil, invalid(i, fmt.Sprintf("%q overlaps %q, and a value can belong to only one", field.Pointer, fields[n.field].Pointer))
		}
		n.isEnd = true
	}
	return root, nil
}

func (n *node) child(key string, field int) *node {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	if n.children[key] == nil {
		n.children[key] = &node{field: field}
	}
	return n.children[key]
}

// firstMissing returns the end of the first pointer whose value was not found, or nil.
func (n *node) firstMissing() (first *node) {
	if n.isEnd && !n.found {
		return n
	}
	for _, child := range n.children {
		if missing := child.firstMissing(); missing != nil && (first == nil || missing.field < first.field) {
			first = missing
		}
	}
	return first
}

func invalid(field int, problem string) error {
	return fault.Invalid(fmt.Sprintf("personal[%d].pointer", field), problem)
}
