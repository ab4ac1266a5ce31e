package timetext

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// An Order says which of two leading numbers is the day.
type Order int

const (
	dayFirst Order = iota
	monthFirst
)

// A layout is one spelling of a time, in the notation of package time.
type layout struct {
	text [2]string // by Order; mostly the same twice
	// zoned is set if the text tells the instant, and dateOnly if it has no time of day.
	zoned, dateOnly bool
}

func (l layout) read(text string, order Order) (reading, bool) {
	t, err := time.ParseInLocation(l.text[order], text, time.UTC)
	return reading{time: t, zoned: l.zoned, dateOnly: l.dateOnly, ordered: l.text[dayFirst] != l.text[monthFirst]}, err == nil
}

// knownLayouts are the spellings that are read without --time-format. [respell] brings more to them.
var knownLayouts = sync.OnceValue(func() (all []layout) {
	dates := [][2]string{{"2/1/2006", "1/2/2006"}, {"2.1.2006", "1.2.2006"}, {"2-1-2006", "1-2-2006"}}
	for _, date := range []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2/Jan/2006",
		"Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006", "Mon, 2 Jan 2006", "Mon Jan 2 2006",
	} {
		dates = append(dates, [2]string{date, date})
	}
	for _, date := range dates {
		all = append(all, layout{text: date, dateOnly: true})
		for _, clock := range []string{
			"T15:04:05", " 15:04:05", "T15:04", " 15:04", "T150405", ", 15:04:05", " 3:04:05 PM", " 3:04 PM", ", 3:04:05 PM", ":15:04:05",
		} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07", " UTC", " GMT"} {
				all = append(all, layout{text: [2]string{date[0] + clock + zone, date[1] + clock + zone}, zoned: zone != ""})
			}
		}
	}
	return all
})

// Package time reads a fraction after the seconds unasked, so both notations drop it.
var (
	fromStrftime = strings.NewReplacer(
		"%Y", "2006", "%y", "06", "%m", "1", "%-m", "1", "%d", "2", "%-d", "2", "%e", "2", "%j", "002",
		"%b", "Jan", "%B", "January", "%a", "Mon", "%A", "Monday", "%H", "15", "%I", "3", "%M", "04", "%S", "05",
		".%f", "", ",%f", "", "%p", "PM", "%z", "Z0700", "%:z", "Z07:00", "%F", "2006-1-2", "%T", "15:04:05", "%R", "15:04")
	fromPicture = strings.NewReplacer(
		"YYYY", "2006", "yyyy", "2006", "YY", "06", "yy", "06", "MMMM", "January", "MMM", "Jan", "MM", "1",
		"DD", "2", "dd", "2", "HH", "15", "mm", "04", "ss", "05", ".SSSSSS", "", ".SSS", "", ",SSS", "",
		"'T'", "T", "'Z'", "Z", "XXX", "Z07:00", "XX", "Z0700", "EEEE", "Monday", "EEE", "Mon")
)

// customLayouts reads --time-format as strftime directives, a picture such as DD/MM/YYYY, or a Go layout.
func customLayouts(format string) ([]layout, error) {
	text := fromPicture.Replace(format)
	if strings.Contains(format, "%") {
		text = fromStrftime.Replace(format)
	}
	probe := time.Date(2013, 11, 24, 17, 48, 39, 0, time.UTC)
	back, err := time.Parse(text, probe.Format(text))
	if err != nil || back.YearDay() != probe.YearDay() || back.Year() != probe.Year() ||
		back.Minute() != 0 && back.Hour() == 0 || strings.Contains(text, "%") || strings.Contains(text, "MST") {
		return nil, fmt.Errorf("--time-format %q is not dmy, mdy, unix, unix-ms, unix-us, unix-ns, excel, or a pattern with "+
			"a year, month and day and no zone name, such as \"%%d/%%m/%%Y %%H:%%M\"", format)
	}
	l := layout{text: [2]string{text, text}, dateOnly: back.Hour() == 0}
	l.zoned = strings.Contains(text, "Z07") || strings.Contains(text, "-07") ||
		strings.HasSuffix(text, "Z") || strings.HasSuffix(text, "UTC")
	// %z stands for an offset with or without its colon.
	colon := l
	colon.text[dayFirst] = strings.Replace(text, "Z0700", "Z07:00", 1)
	colon.text[monthFirst] = colon.text[dayFirst]
	return []layout{l, colon}, nil
}
