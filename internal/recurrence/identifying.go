package recurrence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
)

// minDigits is the fewest digits of a telephone number, a date or an id. Years, postcodes and most amounts have fewer.
const minDigits = 6

// vocabularyKeys say what kind of value stands beside them, as in {"system": "phone", "value": "555-0100"}.
var vocabularyKeys = setOf("system use type kind status unit currency country language gender $schema @type @context")

// broadKeys lead to what a whole town shares, or to the entries of a code list. They are in small letters.
var broadKeys = setOf("city town district county state province region code coding valuecoding category type")

// commonWords stand in records about anybody. Shorter ones in small letters need no listing.
var commonWords = setOf(`true false null none yes unknown other default n/a male female diverse single married divorced widowed
	mrs miss prof sir home work mobile phone email fax name official usual primary secondary private public personal business billing shipping
	active inactive pending open closed approved rejected employed unemployed retired student
	customer client patient employee owner member user admin borrower guarantor spouse parent child`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// Identifying returns the texts of a part that could identify a person, each once.
func Identifying(part []byte) ([]string, error) {
	texts, _, err := identifying(part)
	return texts, err
}

// IdentifyingAnywhere is Identifying without the places and codes, which tell of her only in the fact that they came in.
func IdentifyingAnywhere(part []byte) ([]string, error) {
	texts, broad, err := identifying(part)
	return slices.DeleteFunc(texts, func(text string) bool { return broad[text] }), err
}

// identifying also says which of the texts stand anywhere under one of broadKeys.
func identifying(part []byte) (texts []string, broad map[string]bool, _ error) {
	broad = map[string]bool{}
	values := bytes.ReplaceAll(part, []byte{chain.CutMark}, []byte{'\n'})
	decoder := jsontext.NewDecoder(bytes.NewBuffer(values), jsontext.AllowInvalidUTF8(true))
	key := ""
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			slices.Sort(texts)
			return slices.Compact(texts), broad, nil
		}
		if err != nil {
			return nil, nil, fmt.Errorf("a part is %w: it is not JSON", fault.ErrDamaged) // the library's words quote it
		}
		text := token.String()
		container, count := decoder.StackIndex(decoder.StackDepth())
		var identifies bool
		switch {
		case token.Kind() == '0':
			identifies = isLongNumber(text)
		case token.Kind() != '"':
		case container == '{' && count%2 == 1:
			// A key is the schema's word, unless the object is a map by address or number.
			key = text
			identifies = strings.Index(key, "@") > 0 || countOf(key, unicode.IsDigit) >= minDigits
		default:
			identifies = couldIdentify(text) && (container != '{' || !isVocabulary(decoder, key))
		}
		if identifies {
			texts = append(texts, text)
			broad[text] = broad[text] || isBroad(decoder.StackPointer())
		}
	}
}

// isVocabulary also knows the "url" that says which extension of FHIR an object is.
func isVocabulary(decoder *jsontext.Decoder, key string) bool {
	return vocabularyKeys[key] || key == "url" && decoder.StackPointer().Parent().Parent().LastToken() == "extension"
}

// isBroad reports whether a key that leads to a value is one of broadKeys.
func isBroad(pointer jsontext.Pointer) bool {
	for key := range pointer.Tokens() {
		if broadKeys[strings.ToLower(key)] {
			return true
		}
	}
	return false
}

// isLongNumber passes over round amounts such as 250000, which two people may well share.
func isLongNumber(number string) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	digits := strings.TrimLeft(strings.NewReplacer("-", "", ".", "").Replace(mantissa), "0")
	return len(digits) >= minDigits && len(strings.TrimRight(digits, "0")) >= minDigits-1
}

// couldIdentify says yes to names, addresses, telephone numbers, dates and ids, and no to short codes and common words.
func couldIdentify(text string) bool {
	text = strings.TrimSpace(text)
	letters := countOf(text, unicode.IsLetter)
	digits := countOf(text, unicode.IsDigit)
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case letters == 0:
		return digits >= minDigits
	case strings.Contains(text, "@"):
		return true
	case commonWords[strings.ToLower(strings.TrimSuffix(text, "."))]:
		return false
	case names.IsUnspaced(first):
		return letters >= 2
	case digits > 0:
		return letters+digits >= 5
	case strings.ContainsFunc(text, unicode.IsSpace):
		return letters >= 4
	case unicode.IsLower(first):
		return letters >= 5
	case countOf(text, unicode.IsUpper) == letters:
		return letters >= 4 // and not a code such as EUR
	}
	return letters >= 3
}

// isDistinct reports whether a subject's name means her where it stands in a payload. "7" may be an amount, and "B" a grade.
func isDistinct(name string) bool {
	first, _ := utf8.DecodeRuneInString(name)
	letters := countOf(name, unicode.IsLetter)
	digits := countOf(name, unicode.IsDigit)
	return names.IsUnspaced(first) || letters > 0 && letters+digits >= 2 || digits >= 4
}

func countOf(text string, is func(rune) bool) (count int) {
	for _, r := range text {
		if is(r) {
			count++
		}
	}
	return count
}
