// Package browse has the console's pages that only read: the overview, searches, people, facts, and the state of the system.
package browse

import (
	"embed"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const day = 24 * time.Hour

//go:embed templates
var templateFiles embed.FS

var templates = web.NewTemplates(templateFiles)

type overviewPage struct {
	Retained uint64
	// Unconfirmed counts the consumers that have yet to confirm an erasure.
	Unconfirmed uint64
	// Checkpoint is nil for a reader, and if damage keeps it from being made.
	Checkpoint   *chain.Checkpoint
	Newest       chain.Seq
	Verification *verification
	Step         string
	Charts       []chart
}

// Overview is the first page. Damage takes away only the parts of it that it touches.
func (v *Verifier) Overview(r *web.Request) error {
	p := overviewPage{Retained: r.Status.GetFacts() - r.Status.GetErased(), Verification: v.last(r)}
	for _, consumer := range r.Status.GetConsumers() {
		if consumer.GetUnconfirmed() > 0 {
			p.Unconfirmed++
		}
	}
	if err := r.TolerateDamage(p.addCharts(r)); err != nil {
		return err
	}
	if err := r.TolerateDamage(p.addCheckpoint(r)); err != nil {
		return err
	}
	return web.Render(r, templates, "overview", p)
}

func (p *overviewPage) addCharts(r *web.Request) error {
	activity, err := r.Console.GetActivity(r.Ctx, &lacunav1.GetActivityRequest{Tenant: r.Tenant})
	if err != nil {
		return err
	}
	p.Step = words.Period(uint64(activity.GetStep().GetSeconds()))
	p.Charts = []chart{
		newChart("Facts recorded", "recorded", activity, (*lacunav1.GetActivityResponse_Period).GetFacts),
		newChart("Facts erased", "removed", activity, (*lacunav1.GetActivityResponse_Period).GetErased),
	}
	return nil
}

func (p *overviewPage) addCheckpoint(r *web.Request) error {
	if !r.Audits() {
		return nil
	}
	signed, err := r.Audit.GetCheckpoint(r.Ctx, &lacunav1.GetCheckpointRequest{Tenant: r.Tenant})
	if err != nil {
		return err
	}
	checkpoint, err := chain.ReadCheckpoint(signed.GetCheckpoint())
	if err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	p.Checkpoint = &checkpoint
	p.Newest = checkpoint.Size - 1
	return nil
}

func newChart(title, class string, activity *lacunav1.GetActivityResponse, measure func(*lacunav1.GetActivityResponse_Period) uint64) chart {
	c := chart{Title: title, Class: class}
	layout := "2 Jan 2006"
	if step := activity.GetStep().AsDuration(); step < time.Hour {
		layout = "15:04 UTC"
	} else if step < day {
		layout = "2 Jan, 15:04 UTC"
	}
	for _, p := range activity.GetPeriods() {
		c.Bars = append(c.Bars, bar{Label: p.GetStart().AsTime().Format(layout), Count: measure(p)})
	}
	c.draw()
	return c
}
