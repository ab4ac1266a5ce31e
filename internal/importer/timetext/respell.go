package timetext

import "regexp"

// respellings turn what programs print into a known layout. They apply in order.
var respellings = []struct {
	from *regexp.Regexp
	to   string
}{
	// Go: 2024-01-31 09:30:00.5 +0100 CET m=+0.003
	{regexp.MustCompile(`( [-+]\d{4}) (?:[A-Za-z]+|[-+]\d+)(?: m=[-+][\d.]+)?$`), "$1"},
	// java.time, and RFC 9557: 2024-01-31T09:30+01:00[Europe/Amsterdam]
	{regexp.MustCompile(`(Z|[-+]\d\d:\d\d)\[.+\]$`), "$1"},
	// java.util.Date, date, git and C: Wed Jan 31 09:30:00 CET 2024
	{regexp.MustCompile(`^(\w{3} \w{3}) +(\d\d?) (\d\d:[\d:.]+(?: [AP]M)?)( \S+)? (\d{4})( [-+]\d{4})?$`), "$1 $2 $5 $3$4$6"},
	// JavaScript: Wed Jan 31 2024 09:30:00 GMT+0100 (Central European Standard Time)
	{regexp.MustCompile(` GMT([-+]\d\d:?\d\d)(?: \(.+\))?$`), " $1"},
	// RFC 3339 allows its letters in lower case.
	{regexp.MustCompile(`(\d)t(\d)`), "${1}T$2"},
	{regexp.MustCompile(`(\d)z$`), "${1}Z"},
}

var endsInZoneName = regexp.MustCompile(`^(.+) ([A-Z]{3,5})$`)

// respell also takes off a zone's name that has no offset beside it, unless it is UTC or GMT.
func respell(text string) (_, zoneName string) {
	for _, r := range respellings {
		text = r.from.ReplaceAllString(text, r.to)
	}
	if match := endsInZoneName.FindStringSubmatch(text); match != nil && match[2] != "UTC" && match[2] != "GMT" {
		return match[1], match[2]
	}
	return text, ""
}
