package rowfile

import (
	"strconv"
	"strings"
)

// EachElement is the step of a path to every element of a list.
const EachElement = "#"

// follow takes what is left of the path of --rows from the next value, and hands on the rows at its end.
// It streams, so a wrapper may be of any size. inList says that a "#" has been passed.
func (j *jsonReader) follow(path string, inList bool) error {
	kind := j.peek()
	line := j.line
	switch {
	case path == "" && kind == '[':
		return j.eachChild(func(string) error { return j.row() })
	case path == "" && kind == '{' && inList:
		return j.row()
	case path != "" && (kind == '{' || kind == '['):
		return j.followInto(path, inList)
	}
	_, err := j.value()
	switch {
	case err != nil, kind == 'n' && path == "": // null is how Go writes an empty list
		return err
	case kind == 'n':
		return j.missing(line)
	}
	return Linef(line, "--rows %q does not lead to a list of objects", j.Rows)
}

func (j *jsonReader) followInto(path string, inList bool) error {
	isList := j.peek() == '['
	line := j.line
	if rest, ok := cutStep(path, EachElement); ok && isList {
		return j.eachChild(func(string) error { return j.follow(rest, true) })
	}
	found := false
	err := j.eachChild(func(name string) error {
		rest, ok := cutStep(path, name)
		switch {
		case !ok:
			_, err := j.value()
			return err
		case found:
			return Linef(j.line, "the wrapper has --rows %q twice", j.Rows)
		}
		found = true
		return j.follow(rest, inList)
	})
	if err != nil || found {
		return err
	}
	return j.missing(line)
}

// cutStep takes a key off the front of a path. The key may hold dots.
func cutStep(path, key string) (rest string, ok bool) {
	if path == key {
		return "", true
	}
	return strings.CutPrefix(path, key+".")
}

// eachChild goes through the next object or list. read gets each key or index, and must read its value.
func (j *jsonReader) eachChild(read func(name string) error) error {
	isList := j.peek() == '['
	if _, err := j.token(); err != nil {
		return err
	}
	for i := 0; j.peek() != ']' && j.peek() != '}'; i++ {
		name := strconv.Itoa(i)
		if !isList {
			key, err := j.token()
			if err != nil {
				return err
			}
			name = key.String()
			j.peek()
		}
		if err := read(name); err != nil {
			return err
		}
	}
	_, err := j.token()
	return err
}

func (j *jsonReader) missing(line int) error {
	if j.RowsOptional {
		return nil
	}
	return Linef(line, "--rows %q is missing; to pass over what lacks it, add --optional %[1]q", j.Rows)
}
