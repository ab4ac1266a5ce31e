package browse

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// lastTime is the latest that the API can carry.
var lastTime = time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC)

type timelinePage struct {
	web.Listing
	// Fact stands for the stream in the URL, which must not hold its name.
	Fact *lacunav1.Entry
	Rows []timelineRow
	// Known is the moment that the ledger is shown as of, if one was asked for.
	Known *timestamppb.Timestamp
	// Start and End label the axis that every row is drawn on.
	Start, End string
}

// A timelineRow places a fact's two times, as percentages of the axis.
type timelineRow struct {
	web.Row
	Since              *timestamppb.Timestamp
	Recorded, From, To float64
}

// Timeline shows a stream's facts on both time axes.
func Timeline(r *web.Request) (err error) {
	var p timelinePage
	p.Fact, err = r.PathFact()
	if err != nil {
		return err
	}
	// An empty filter would select every stream.
	if p.Fact.GetStream() == "" {
		return status.Errorf(codes.NotFound, "the name of fact %d's stream is erased or damaged, so that stream has no timeline", r.Seq)
	}
	request, err := p.request(r)
	if err == nil {
		p.Listing, err = r.ListPage(request)
	}
	if err := r.Complain(err); err != nil {
		return err
	}
	p.draw()
	return web.Render(r, templates, "timeline", p)
}

// request takes a day alone for all of it: what was true at any time that day, and what was known by its end.
func (p *timelinePage) request(r *web.Request) (*lacunav1.ReadRequest, error) {
	request := &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: p.Fact.GetStream()}}
	valid, validErr := querySpan(r, "valid")
	known, knownErr := querySpan(r, "known")
	if known != nil {
		p.Known = timestamppb.New(known.To.Add(-time.Nanosecond))
		request.KnownAt = p.Known
	}
	if valid != nil && valid.IsDate {
		request.Filter.Valid = &lacunav1.Period{From: timestamppb.New(valid.From), To: endOf(valid)}
		// With a time, a fact gives way to its correction.
		request.KnownAt = cmp.Or(p.Known, timestamppb.New(lastTime))
	} else if valid != nil {
		request.ValidAt = timestamppb.New(valid.From)
	}
	return request, cmp.Or(validErr, knownErr)
}

// querySpan returns nil if the address has no such time.
func querySpan(r *web.Request, name string) (*words.Span, error) {
	if strings.TrimSpace(r.Query(name)) == "" {
		return nil, nil
	}
	span, err := words.ParseSpan(r.Query(name))
	if err != nil {
		return nil, web.BadInput(err.Error())
	}
	return &span, nil
}

func endOf(span *words.Span) *timestamppb.Timestamp {
	return timestamppb.New(slices.MinFunc([]time.Time{span.To, lastTime}, time.Time.Compare))
}

func (p *timelinePage) draw() {
	var times []time.Time
	for _, e := range p.Listing.Rows {
		since := cmp.Or(e.GetValidFrom(), e.GetRecordedAt())
		p.Rows = append(p.Rows, timelineRow{Row: e, Since: since})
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
