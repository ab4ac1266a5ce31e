package words

import (
	"fmt"
	"strings"
	"time"
)

const (
	dayLayout  = "2 Jan 2006"
	timeLayout = "2 Jan 2006, 15:04:05 UTC"
)

// A Span is the instants in [From, To) that a typed time stands for: a year, a month, a day, a minute or a second.
type Span struct {
	From, To time.Time
	// IsDate is set if no time of day was given.
	IsDate bool
}

var layouts = []struct {
	forms               []string
	years, months, days int
	length              time.Duration
}{
	{forms: []string{"2006"}, years: 1},
	{forms: []string{"2006-1", "Jan 2006", "January 2006"}, months: 1},
	{forms: []string{"2006-1-2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2.1.2006"}, days: 1},
	{forms: []string{"2006-1-2 15:04", "2006-01-02T15:04", "2 Jan 2006 15:04"}, length: time.Minute},
	{forms: []string{"2006-1-2 15:04:05", "2006-01-02T15:04:05", "2 Jan 2006 15:04:05", time.RFC3339}, length: time.Second},
}

// ParseSpan reads a time as people type it, or copy it from a page, in UTC. It takes none with slashes, whose order differs by country.
func ParseSpan(text string) (Span, error) {
	tidy := strings.TrimSuffix(strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " "), " UTC")
	for _, layout := range layouts {
		for _, form := range layout.forms {
			if from, err := time.Parse(form, tidy); err == nil && from.Year() > 0 {
				return Span{from, from.AddDate(layout.years, layout.months, layout.days).Add(layout.length), layout.length == 0}, nil
			}
		}
	}
	return Span{}, fmt.Errorf("%.40q is not a time that can be read. Write a day like 2026-03-31 or 31 Mar 2026, and a time like 2026-03-31 17:00", text)
}
