package importer

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that --timezone works on a machine with no zone files
)

var (
	errUnreadable = errors.New(`is not a date or time in a known spelling, or names a day that does not exist; ` +
		`describe it with --time-format, as in "%d/%m/%y %H:%M", unix, unix-ms or excel`)
	errOtherFormat = errors.New("does not match --time-format, or names a day that does not exist")
	errNoZone      = errors.New("has a time of day but no zone; give --timezone, as in UTC or Europe/Amsterdam")
	errClockChange = errors.New("is a local time that a change of the clocks skipped or repeated; " +
		"choose with --dst earlier or --dst later")
)

var unixUnits = map[string]time.Duration{
	"unix": time.Second, "%s": time.Second, "unix-ms": time.Millisecond, "unix-us": time.Microsecond, "unix-ns": time.Nanosecond,
}

// A clock reads the times of rows.
type clock struct {
	// layouts is kept with the latest match first, or every row could try all of the thousand that are known.
	layouts    []layout
	number     func(text string) (reading, bool)
	unreadable error
	orders     []dateOrder // that --time-format allows
	zone       *time.Location
	dst        string
}

// A reading is a parsed time. Unless it is zoned, it is a wall clock's and is held as UTC.
type reading struct {
	time            time.Time
	zoned, dateOnly bool
	ordered         bool // the other dateOrder would read it differently, or not at all
}

func newClock(o Options) (c *clock, err error) {
	if o.TimeFrom == "" && o.TimeFormat+o.Timezone+o.DST != "" {
		return nil, usagef("--time-format, --timezone and --dst say how to read --time-from, which is not given")
	}
	c = &clock{dst: o.DST, orders: []dateOrder{dayFirst, monthFirst}, unreadable: errOtherFormat}
	if !slices.Contains([]string{"", "earlier", "later"}, o.DST) {
		return nil, usagef("--dst is earlier or later")
	}
	c.zone, err = loadZone(o.Timezone)
	if err != nil || o.TimeFrom == "" {
		return c, err
	}
	switch format := strings.ToLower(o.TimeFormat); {
	case format == "":
		c.layouts = slices.Clone(knownLayouts())
		c.unreadable = errUnreadable
	case format == "dmy":
		c.layouts = slices.Clone(knownLayouts())
		c.orders = c.orders[:1]
	case format == "mdy":
		c.layouts = slices.Clone(knownLayouts())
		c.orders = c.orders[1:]
	case format == "excel":
		c.number = readSerial
	case unixUnits[format] != 0:
		c.number = func(text string) (reading, bool) { return readUnix(text, unixUnits[format]) }
	default:
		c.layouts, err = customLayouts(o.TimeFormat)
	}
	return c, err
}

func loadZone(name string) (*time.Location, error) {
	if name == "" {
		return nil, nil
	}
	for _, text := range []string{"Z07:00", "Z0700", "Z07", "UTC"} {
		if t, err := time.ParseInLocation(text, strings.ToUpper(name), time.UTC); err == nil {
			return t.Location(), nil
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, usagef("--timezone %q is neither a zone such as UTC or Europe/Amsterdam nor an offset such as +02:00", name)
	}
	return zone, nil
}

// read returns the instant that text stands for.
func (c *clock) read(text string, order dateOrder) (time.Time, error) {
	r, ok := c.parse(text, order)
	if !ok {
		return time.Time{}, c.unreadable
	}
	return c.place(r)
}

// Programs put no-break spaces before AM and PM, and people write them in lower case.
var plainSpelling = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "am", "AM", "pm", "PM")

func (c *clock) parse(text string, order dateOrder) (reading, bool) {
	if c.number != nil {
		return c.number(text)
	}
	if last := text[len(text)-1]; last == 'm' || last == 'M' {
		text = plainSpelling.Replace(text)
	}
	for i, l := range c.layouts {
		if t, err := time.ParseInLocation(l.text[order], text, time.UTC); err == nil {
			copy(c.layouts[1:], c.layouts[:i])
			c.layouts[0] = l
			return reading{t, l.zoned, l.dateOnly, l.text[dayFirst] != l.text[monthFirst]}, true
		}
	}
	return reading{}, false
}

// place puts a wall clock's reading in the zone of --timezone.
func (c *clock) place(r reading) (time.Time, error) {
	switch {
	case r.zoned, c.zone == nil && r.dateOnly:
		return r.time, nil
	case c.zone == nil:
		return time.Time{}, errNoZone
	}
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(c.zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	const day = 24 * time.Hour
	before, after := offsetAt(r.time.Add(-day)), offsetAt(r.time.Add(day))
	earlier, later := r.time.Add(-max(before, after)), r.time.Add(-min(before, after))
	earlierFits, laterFits := offsetAt(earlier) == max(before, after), offsetAt(later) == min(before, after)
	switch {
	// A day starts at its first midnight, or when the clocks jump over midnight.
	case before == after, earlierFits && (!laterFits || r.dateOnly):
		return earlier, nil
	case laterFits && !earlierFits, r.dateOnly, c.dst == "later":
		return later, nil
	case c.dst == "earlier":
		return earlier, nil
	}
	return time.Time{}, errClockChange
}

func readUnix(text string, unit time.Duration) (reading, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	billionths, fractionErr := strconv.ParseUint((fraction + "000000000")[:max(9, len(fraction))], 10, 64)
	nanos := int64(billionths) * int64(unit) / int64(time.Second)
	if strings.HasPrefix(whole, "-") {
		nanos = -nanos
	}
	perSecond := int64(time.Second / unit)
	t := time.Unix(n/perSecond, n%perSecond*int64(unit)+nanos)
	return reading{time: t, zoned: true}, err == nil && fractionErr == nil && len(fraction) <= 9
}

// readSerial reads a spreadsheet's count of days. Below 61 Excel counts a 29 February 1900 that never was.
func readSerial(text string) (reading, bool) {
	const firstDay, lastDay, millisPerDay = 61, 2958465, 24 * 60 * 60 * 1000
	days, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	t := time.UnixMilli(epoch.UnixMilli() + int64(math.Round(days*millisPerDay))).UTC()
	return reading{time: t, dateOnly: days == math.Trunc(days)}, err == nil && days >= firstDay && days < lastDay+1
}
