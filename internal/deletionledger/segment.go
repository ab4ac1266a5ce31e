package deletionledger

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A segment is named DAY.jsonl, or DAY.MEMBER.jsonl in a cluster, so no two daemons write to one file.
// The segments of one writer are a series, in which each vouches for the one before.
var segmentPattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d(\.[0-9a-f]{16})?\.jsonl$`)

// IsSegment reports whether a file's name is that of a segment.
func IsSegment(name string) bool { return segmentPattern.MatchString(name) && !dayOf(name).IsZero() }

// segmentName returns the name of a day's segment. member is empty for a single daemon.
func segmentName(day time.Time, member string) string {
	if member == "" {
		return day.Format(time.DateOnly) + ".jsonl"
	}
	return day.Format(time.DateOnly) + "." + member + ".jsonl"
}

// dayOf returns the first instant of a segment's day.
func dayOf(name string) time.Time {
	date, _, _ := strings.Cut(name, ".")
	start, _ := time.Parse(time.DateOnly, date) // the zero time for what is no segment
	return start
}

// memberOf returns who writes a segment, or "" for a single daemon.
func memberOf(name string) string {
	_, member, _ := strings.Cut(strings.TrimSuffix(name, ".jsonl"), ".")
	return member
}

// segments returns the names of a folder's segments, oldest first.
func segments(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if IsSegment(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// seriesOf returns those of some segments that one writer has written.
func seriesOf(names []string, member string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return memberOf(name) != member })
}
