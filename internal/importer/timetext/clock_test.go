package timetext

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// firstOf judges the times of a file, which bars divide, and reads the first again as a second pass does.
func firstOf(t *testing.T, o Options, texts string) (time.Time, *Problem) {
	t.Helper()
	clock, err := NewClock(o)
	if err != nil {
		t.Fatal(err)
	}
	judge := clock.NewJudge()
	lines := strings.Split(texts, "|")
	for i, text := range lines {
		if _, err := judge.Read(text, i+1); err != nil {
			return time.Time{}, &Problem{i + 1, err}
		}
	}
	order, problem := judge.Verdict()
	if problem != nil {
		return time.Time{}, problem
	}
	if again, err := clock.Read(lines[0], order); err != nil || !again.Equal(judge.First()) {
		t.Errorf("it was judged as %s, and read as %s: %v", judge.First(), again, err)
	}
	return judge.First().UTC(), nil
}

func TestTimes(t *testing.T) {
	const amsterdam = "Europe/Amsterdam"
	for _, c := range []struct{ texts, format, zone, dst, want string }{
		{"2024-01-02T10:00:00.000000001+05:30", "", amsterdam, "", "2024-01-02T04:30:00.000000001Z"},
		{"2024-01-02 10:00:00+0100", "", "", "", "2024-01-02T09:00:00Z"},
		{"2024-01-02 10:00:00.5-03", "", "", "", "2024-01-02T13:00:00.5Z"},
		{"Tue, 02 Jan 2024 10:00:00 GMT", "", "", "", "2024-01-02T10:00:00Z"},
		{"2024-01-02|2024/01/03|3 JAN 2024|January 3, 2024|20240103", "", "", "", "2024-01-02T00:00:00Z"},
		{"2024-07-02", "", amsterdam, "", "2024-07-01T22:00:00Z"},
		{"2018-11-04", "", "America/Sao_Paulo", "", "2018-11-04T03:00:00Z"},
		{"2014/10/22 11:15:41.000", "", amsterdam, "", "2014-10-22T09:15:41Z"},
		{"2024-01-02 10:00", "", "-02:00", "", "2024-01-02T12:00:00Z"},
		{"01/02/2024|31/01/2024", "", "", "", "2024-02-01T00:00:00Z"},
		{"01/02/2024|2024-05-06|1/31/2024", "", "", "", "2024-01-02T00:00:00Z"},
		{"01/01/2024", "", "", "", "2024-01-01T00:00:00Z"},
		{"1/2/2024 3:04\u202fpm", "mdy", "utc", "", "2024-01-02T15:04:00Z"},
		{"01.02.2024", "dmy", "", "", "2024-02-01T00:00:00Z"},
		{"01/02/24 10:30", "%d/%m/%y %H:%M", "UTC", "", "2024-02-01T10:30:00Z"},
		{"01022024 10:30:00.25+01:00", "%d%m%Y %T.%f%z", "", "", "2024-02-01T09:30:00.25Z"},
		{"01/02/2024", "MM/DD/YYYY", "", "", "2024-01-02T00:00:00Z"},
		{"01/02/2024", "02/01/2006", "", "", "2024-02-01T00:00:00Z"},
		{"1700000000.25", "unix", "", "", "2023-11-14T22:13:20.25Z"},
		{"-1500.5", "unix-ms", "", "", "1969-12-31T23:59:58.4995Z"},
		{"45293.75", "excel", "UTC", "", "2024-01-02T18:00:00Z"},
		{"2024-10-27 01:59", "", amsterdam, "", "2024-10-26T23:59:00Z"},
		{"2024-10-27 03:00", "", amsterdam, "", "2024-10-27T02:00:00Z"},
		{"2024-10-27 02:30", "", amsterdam, "earlier", "2024-10-27T00:30:00Z"},
		{"2024-10-27 02:30", "", amsterdam, "later", "2024-10-27T01:30:00Z"},
		{"2024-03-31 02:30", "", amsterdam, "later", "2024-03-31T01:30:00Z"},
		{"2024-01-31T09:30+01:00[Europe/Amsterdam]|2024-01-31T09:30:00.123456789Z[UTC]", "", "", "", "2024-01-31T08:30:00Z"},
		{"Wed Jan 31 09:30:00 GMT+01:00 2024|Wed Jan 31 09:30:00 UTC 2024", "", "", "", "2024-01-31T08:30:00Z"},
		{"Sun Oct 27 02:30:00 CEST 2024", "", amsterdam, "later", "2024-10-27T00:30:00Z"},
		{"Sun Oct 27 02:30:00 CET 2024", "", amsterdam, "", "2024-10-27T01:30:00Z"},
		{"2024-01-02 10:00:00 CST", "", "Asia/Shanghai", "", "2024-01-02T02:00:00Z"},
		{"2024-01-31 09:30:00,123|Jan 31, 2024, 9:30:00\u202fAM", "", "UTC", "", "2024-01-31T09:30:00.123Z"},
		{"2024-01-31T09:30:00.123+01:00", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "", "", "2024-01-31T08:30:00.123Z"},
		{"Wed Jan 31 2024 09:30:00 GMT+0100 (Central European Standard Time)", "", "", "", "2024-01-31T08:30:00Z"},
		{"Wed Jul  3 01:30:15 PM CEST 2024", "", amsterdam, "", "2024-07-03T11:30:15Z"},
		{"Wed Jan 3 09:30:00 2024 +0100", "", "", "", "2024-01-03T08:30:00Z"},
		{"31/Jan/2024:09:30:00 +0100", "", "", "", "2024-01-31T08:30:00Z"},
		{"2024-01-31t09:30:00z", "", "", "", "2024-01-31T09:30:00Z"},
		// Read month first, the first of these would fall in a skipped hour.
		{"03/10/2024 02:30|13/10/2024 02:30", "", "America/New_York", "", "2024-10-03T06:30:00Z"},
	} {
		t.Run(c.texts, func(t *testing.T) {
			got, problem := firstOf(t, Options{c.format, c.zone, c.dst}, c.texts)
			if problem != nil || got.Format(time.RFC3339Nano) != c.want {
				t.Errorf("got %s, %v; want %s", got, problem, c.want)
			}
		})
	}
}

func TestTimesThatNeedAFlag(t *testing.T) {
	for _, c := range []struct{ texts, format, zone, line, want string }{
		{"01/01/2024|01/02/2024|03/04/2024", "", "", "line 2", "--time-format dmy"},
		{"31/01/2024|01/02/2024|01/31/2024", "", "", "line 3", "from line 1"},
		{"2024-01-02|2024-01-02 10:00:00", "", "", "line 2", "--timezone"},
		{"01/02/2024 10:00", "%d/%m/%Y %H:%M", "", "line 1", "--timezone"},
		{"2024-02-30", "", "", "line 1", "does not exist"},
		{"01/31/2024", "dmy", "", "line 1", "does not match"},
		{"1700000000", "", "", "line 1", "--time-format"},
		{"MARK", "excel", "", "line 1", "does not match"},
		{"2024-01-02 10:00:00 CST", "", "UTC", "line 1", "name of a zone"},
		{"Wed Jan 31 09:30:00 CET 2024", "", "", "line 1", "--timezone"},
		{"Wed Jan 31 09:30:00 CEST 2024", "", "Europe/Amsterdam", "line 1", "name of a zone"},
		{"Sun Oct 26 01:30:00 MSK 2014", "", "Europe/Moscow", "line 1", "--dst"},
		{"Wed Jan 31 09:30:00 2024", "", "", "line 1", "no zone"},
		{"2024-01-02 MARK", "", "UTC", "line 1", "--time-format"},
		{"2024-10-27 02:30", "", "Europe/Amsterdam", "line 1", "--dst"},
		{"03/10/2024 02:30|03/13/2024 02:30", "", "America/New_York", "line 1", "--dst"},
	} {
		_, problem := firstOf(t, Options{Format: c.format, Zone: c.zone}, c.texts)
		if problem == nil || fmt.Sprint("line ", problem.Line) != c.line || !strings.Contains(problem.Err.Error(), c.want) {
			t.Errorf("%s: got %v", c.texts, problem)
		}
	}
}

func TestWhatGoPrintsIsReadBack(t *testing.T) {
	now := time.Now()
	if got, problem := firstOf(t, Options{}, now.String()); problem != nil || !got.Equal(now) {
		t.Errorf("%s: got %s, %v", now, got, problem)
	}
	for _, name := range []string{"UTC", "Europe/London", "America/Sao_Paulo", "America/Chicago", "Asia/Kathmandu", "Asia/Kolkata"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for month := range time.Month(12) {
			at := time.Date(2024, month+1, 3+2*int(month), 9, 30, 15, 0, zone)
			for _, text := range []string{
				at.String(), at.Format(time.UnixDate), at.Format(time.RubyDate), at.Format(time.ANSIC), at.Format(time.RFC1123), at.Format(time.RFC1123Z),
			} {
				if got, problem := firstOf(t, Options{Zone: name}, text); problem != nil || !got.Equal(at) {
					t.Errorf("%s: got %s, %v", text, got, problem)
				}
			}
		}
	}
}
