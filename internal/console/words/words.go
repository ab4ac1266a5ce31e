// Package words is how the console puts things to somebody who knows nothing of ledgers. It returns text, and never markup.
package words

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxRuns is how many runs of numbers fit on a printed certificate.
const maxRuns = 24

// Number gives "1,275".
func Number(n uint64) string { return humanize.Comma(int64(n)) }

// Size gives "64 KiB".
func Size(bytes uint64) string { return humanize.IBytes(bytes) }

// Count gives "1 fact" or "2 facts".
func Count(n uint64, one, many string) string {
	return Number(n) + " " + english.PluralWord(int(n), one, many)
}

// Facts is Count for facts.
func Facts(n uint64) string { return Count(n, "fact", "facts") }

// Series gives "a, b and c", and leaves out what is empty.
func Series(items ...string) string {
	var given []string
	for _, item := range items {
		if item != "" {
			given = append(given, item)
		}
	}
	return english.WordSeries(given, "and")
}

// Some is Count, but empty for none.
func Some(n uint64, one, many string) string {
	if n == 0 {
		return ""
	}
	return Count(n, one, many)
}

// Runs writes ascending numbers as "3, 7–12".
func Runs[N ~uint64](numbers []N) string {
	text, left := certificate.Runs(numbers, "–", maxRuns)
	if left > 0 {
		text += fmt.Sprintf(", and %s more", Number(uint64(left)))
	}
	return text
}

func capital(text string) string {
	first, width := utf8.DecodeRuneInString(text)
	if width == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[width:]
}

// Sentence gives a text a capital and a full stop.
func Sentence(text string) string { return capital(strings.TrimSuffix(text, ".")) + "." }

// When gives a time to the second.
func When(t *timestamppb.Timestamp) string { return t.AsTime().Format(timeLayout) }

// Date gives the day of a time, in UTC.
func Date(t *timestamppb.Timestamp) string { return t.AsTime().Format(dayLayout) }

// Who names a principal, and says how the daemon knew.
func Who(p *entryv1.Principal) string {
	switch p.GetSource() {
	case entryv1.Source_SOURCE_DAEMON:
		return "the ledger itself"
	case entryv1.Source_SOURCE_TOKEN:
		return p.GetName() + " (by token)"
	case entryv1.Source_SOURCE_CERTIFICATE:
		return fmt.Sprintf("%s (by a certificate from %s)", p.GetName(), p.GetIssuer())
	case entryv1.Source_SOURCE_OIDC:
		return fmt.Sprintf("%s (signed in at %s)", p.GetName(), p.GetIssuer())
	default:
		return p.GetName() + " (as stated, not checked)"
	}
}

// Roles lists them, or gives "admin" alone.
func Roles(all []lacunav1.Role) string {
	var names []string
	for _, role := range all {
		if role == lacunav1.Role_ROLE_ADMIN {
			return role.Name()
		}
		names = append(names, role.Name())
	}
	return strings.Join(names, ", ")
}

// Period uses the largest unit that is exact. It has no years, whose length varies.
func Period(seconds uint64) string {
	for _, unit := range []struct {
		name    string
		seconds uint64
	}{{"day", 86400}, {"hour", 3600}, {"minute", 60}} {
		if seconds%unit.seconds == 0 {
			return Count(seconds/unit.seconds, unit.name, unit.name+"s")
		}
	}
	return Count(seconds, "second", "seconds")
}

// Chosen says how the facts of an erasure were chosen.
func Chosen(target entryv1.Target) string {
	return map[entryv1.Target]string{
		entryv1.Target_TARGET_FACTS:      "Chosen entries",
		entryv1.Target_TARGET_STREAM:     "A whole stream",
		entryv1.Target_TARGET_SUBJECT:    "Everything about one person",
		entryv1.Target_TARGET_CONTAINING: "Facts that held a text",
		entryv1.Target_TARGET_BLOB:       "One piece of content",
		entryv1.Target_TARGET_RETENTION:  "Facts past their retention period",
		entryv1.Target_TARGET_REST:       "What an earlier erasure owed",
		entryv1.Target_TARGET_REQUEST:    "The words of a request that no longer waits",
	}[target]
}

// Damage names a kind of finding.
func Damage(kind string) string {
	switch chain.Damage(kind) {
	case chain.DamageBlob:
		return "Damaged content"
	case chain.DamageMissingBlob:
		return "Missing content"
	case chain.DamageSecret:
		return "A key survives its erasure"
	default:
		return capital(strings.ReplaceAll(kind, "-", " "))
	}
}
