package console

import (
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// shownInList is how many items a page shows of a list that it does not page through.
const shownInList = 8

type overviewPage struct {
	Retained     uint64
	Newest       chain.Seq
	Checkpoint   chain.Checkpoint
	Verification *verification
	Step         string
	Charts       []chart
}

// A chart has a bar for each period. Its measures are percentages.
type chart struct {
	Title, Class, First, Middle, Last string
	Total, Peak                       uint64
	Bars                              []bar
}

type bar struct {
	Label               string
	Count               uint64
	X, Y, Width, Height float64
}

func head[T any](items []T) []T { return items[:min(len(items), shownInList)] }

func (r *pageRequest) overview() error {
	activity, err := r.outlines.GetActivity(r.ctx, &lacunav1.GetActivityRequest{Tenant: r.tenant})
	if err != nil {
		return err
	}
	p := overviewPage{
		Retained:     r.Status.GetFacts() - r.Status.GetErased(),
		Verification: r.lastVerification(), Step: period(uint64(activity.GetStep().GetSeconds())),
		Charts: []chart{
			newChart("Facts recorded", "recorded", activity, (*lacunav1.GetActivityResponse_Period).GetFacts),
			newChart("Facts erased", "removed", activity, (*lacunav1.GetActivityResponse_Period).GetErased),
		},
	}
	if r.Audits() {
		signed, err := r.audit.GetCheckpoint(r.ctx, &lacunav1.GetCheckpointRequest{Tenant: r.tenant})
		if err != nil {
			return err
		}
		p.Checkpoint, err = chain.ReadCheckpoint(signed.GetCheckpoint())
		if err != nil {
			return fmt.Errorf("read the checkpoint: %w", err)
		}
		p.Newest = p.Checkpoint.Size - 1
	}
	return render(r, "overview", p)
}

func newChart(title, class string, activity *lacunav1.GetActivityResponse, measure func(*lacunav1.GetActivityResponse_Period) uint64) chart {
	c := chart{Title: title, Class: class}
	periods := activity.GetPeriods()
	for _, p := range periods {
		c.Total += measure(p)
		c.Peak = max(c.Peak, measure(p))
	}
	layout := "2 Jan 2006"
	if step := activity.GetStep().AsDuration(); step < time.Hour {
		layout = "15:04 UTC"
	} else if step < day {
		layout = "2 Jan, 15:04 UTC"
	}
	slot := 100 / float64(len(periods))
	for i, p := range periods {
		b := bar{Label: p.GetStart().AsTime().Format(layout), Count: measure(p), X: slot * (float64(i) + 0.15), Width: slot * 0.7}
		if b.Count > 0 {
			b.Height = max(100*float64(b.Count)/float64(c.Peak), 2) // one fact stays visible beside a million
		}
		b.Y = 100 - b.Height
		c.Bars = append(c.Bars, b)
	}
	c.First = c.Bars[0].Label
	c.Middle = c.Bars[len(c.Bars)/2].Label
	c.Last = c.Bars[len(c.Bars)-1].Label
	return c
}
