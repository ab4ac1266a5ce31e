// Package names says when two texts are the same name, and when a text holds one.
package names

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Spelling returns what a name is looked up by: NFC, with each run of white space as one space and none at the ends.
func Spelling(name string) string {
	if isPlain(name) {
		return name
	}
	return norm.NFC.String(strings.Join(strings.Fields(name), " "))
}

// Folded returns what names share that differ only in spelling and letter case.
func Folded(name string) string {
	if isPlain(name) {
		return strings.ToLower(name)
	}
	folded := cases.Fold().String(norm.NFD.String(Spelling(name)))
	// Turkish pairs I with ı, and İ with i. Which language a name is in is not known, so all four are one.
	return norm.NFC.String(turkish.Replace(folded))
}

var turkish = strings.NewReplacer("i\u0307", "i", "ı", "i")

// isPlain reports whether a name is ASCII, with only single spaces between its words.
func isPlain(name string) bool {
	for i := range len(name) {
		if name[i] < ' ' || name[i] >= utf8.RuneSelf {
			return false
		}
		if name[i] == ' ' && (i == 0 || i == len(name)-1 || name[i-1] == ' ') {
			return false
		}
	}
	return true
}
