// Package timetext reads dates and times as files spell them, and guesses at none that could mean two
// instants. Its messages speak of the flags of `lacuna import`, and never repeat the text.
package timetext

import (
	"errors"
	"fmt"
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
	errZoneName    = errors.New("has the name of a zone and no offset, and such names mean several; " +
		"give --timezone with a place whose clocks had that name then, as in Europe/Amsterdam for CET")
	errClockChange = errors.New("is a local time that a change of the clocks skipped or repeated; " +
		"choose with --dst earlier or --dst later")
)

var unixUnits = map[string]time.Duration{
	"unix": time.Second, "%s": time.Second, "unix-ms": time.Millisecond, "unix-us": time.Microsecond, "unix-ns": time.Nanosecond,
}

// A Clock reads the times of rows.
type Clock struct {
	// layouts is kept with the latest match first, or every row could try all of the thousand that are known.
	layouts    []layout
	custom     bool // they are from a pattern
	number     func(text string) (reading, bool)
	unreadable error
	orders     []Order // that --time-format allows
	zone       *time.Location
	dst        string
}

// A reading is a parsed time. Unless it is zoned, it is a wall clock's and is held as UTC.
type reading struct {
	time            time.Time
	zoned, dateOnly bool
	ordered         bool   // the other Order would read it differently, or not at all
	zoneName        string // such as CET, which only --timezone can make sense of
}

// Options are the flags --time-format, --timezone and --dst.
type Options struct{ Format, Zone, DST string }

// NewClock fails only for options that are wrong.
func NewClock(o Options) (c *Clock, err error) {
	c = &Clock{dst: o.DST, orders: []Order{dayFirst, monthFirst}, unreadable: errOtherFormat}
	if !slices.Contains([]string{"", "earlier", "later"}, o.DST) {
		return nil, errors.New("--dst is earlier or later")
	}
	c.zone, err = loadZone(o.Zone)
	if err != nil {
		return c, err
	}
	switch format := strings.ToLower(o.Format); {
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
		c.custom = true
		c.layouts, err = customLayouts(o.Format)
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
		return nil, fmt.Errorf("--timezone %q is neither a zone such as UTC or Europe/Amsterdam nor an offset such as +02:00", name)
	}
	return zone, nil
}

// Read returns the instant that text stands for.
func (c *Clock) Read(text string, order Order) (time.Time, error) {
	r, ok := c.parse(text, order)
	if !ok {
		return time.Time{}, c.unreadable
	}
	return c.place(r)
}

// Programs put no-break spaces before AM and PM, and people write them in lower case.
var plainSpelling = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "am", "AM", "pm", "PM")

func (c *Clock) parse(text string, order Order) (reading, bool) {
	if c.number != nil {
		return c.number(text)
	}
	if last := text[len(text)-1]; last == 'm' || last == 'M' {
		text = plainSpelling.Replace(text)
	}
	if r, ok := c.layouts[0].read(text, order); ok {
		return r, true
	}
	zoneName := ""
	if !c.custom {
		text, zoneName = respell(text)
	}
	for i, l := range c.layouts {
		r, ok := l.read(text, order)
		if ok && (zoneName == "" || !l.zoned && !l.dateOnly) {
			copy(c.layouts[1:], c.layouts[:i])
			c.layouts[0] = l
			r.zoneName = zoneName
			return r, true
		}
	}
	return reading{}, false
}

// place puts a wall clock's reading in the zone of --timezone.
func (c *Clock) place(r reading) (time.Time, error) {
	switch {
	case r.zoned, c.zone == nil && r.dateOnly:
		return r.time, nil
	case c.zone == nil && r.zoneName != "":
		return time.Time{}, errZoneName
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
	if r.zoneName != "" {
		// The name settles a repeated hour, unless both readings have it.
		isNamed := func(t time.Time) bool { return t.In(c.zone).Format("MST") == r.zoneName }
		earlierFits = earlierFits && isNamed(earlier)
		laterFits = laterFits && isNamed(later)
		if !earlierFits && !laterFits {
			return time.Time{}, errZoneName
		}
	}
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
