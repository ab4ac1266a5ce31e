package console

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type timelinePage struct {
	listing
	// Fact stands for the stream in the URL, which must not hold its name.
	Fact *lacunav1.Entry
	Rows []timelineRow
	// Start and End label the axis that every row is drawn on.
	Start, End string
}

// A timelineRow places a fact's two times, as percentages of the axis.
type timelineRow struct {
	*lacunav1.Entry
	Since              *timestamppb.Timestamp
	Recorded, From, To float64
}

func (r *pageRequest) timeline() (err error) {
	var p timelinePage
	p.Fact, err = r.pathFact()
	if err != nil {
		return err
	}
	// An empty filter would select every stream.
	if p.Fact.GetStream() == "" {
		return status.Errorf(codes.NotFound, "the name of fact %d's stream is erased or damaged, so that stream has no timeline", r.seq)
	}
	show := func() error { return render(r, "timeline", p) }
	request := &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: p.Fact.GetStream()}, From: r.from(), Limit: pageRows}
	var validErr, knownErr error
	request.ValidAt, validErr = r.queryTime("valid")
	request.KnownAt, knownErr = r.queryTime("known")
	if err := cmp.Or(validErr, knownErr); err != nil {
		return r.orForm(err, show)
	}
	p.listing, err = r.list(request)
	if err != nil {
		return err
	}
	p.draw()
	return show()
}

// queryTime reads what a datetime-local field sends, as UTC.
func (r *pageRequest) queryTime(name string) (*timestamppb.Timestamp, error) {
	text := r.Query(name)
	if text == "" {
		return nil, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return timestamppb.New(t), nil
		}
	}
	return nil, badInput("a time is written like 2026-03-31T17:00")
}

func (p *timelinePage) draw() {
	var times []time.Time
	for _, e := range p.Entries {
		since := cmp.Or(e.GetValidFrom(), e.GetRecordedAt())
		p.Rows = append(p.Rows, timelineRow{Entry: e, Since: since})
		if !e.GetDamaged() {
			times = append(times, e.GetRecordedAt().AsTime(), since.AsTime(), cmp.Or(e.GetValidTo(), since).AsTime())
		}
	}
	if len(times) == 0 {
		return
	}
	start, end := slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
	// Milliseconds, because a Duration cannot span the years that valid times may.
	span := float64(max(end.UnixMilli()-start.UnixMilli(), 1))
	place := func(t *timestamppb.Timestamp) float64 {
		return 3 + 90*float64(t.AsTime().UnixMilli()-start.UnixMilli())/span
	}
	for i := range p.Rows {
		row := &p.Rows[i]
		row.Recorded, row.From, row.To = place(row.GetRecordedAt()), place(row.Since), 100
		if row.GetValidTo() != nil {
			row.To = place(row.GetValidTo())
		}
	}
	layout := "2 Jan 2006"
	if end.Sub(start) < 2*day {
		layout = "2 Jan, 15:04:05"
	}
	p.Start = start.Format(layout)
	p.End = end.Format(layout)
}
