package tenant

import (
	"context"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lacuna-ledger/lacuna/internal/consumers"
)

// savePause is about how far positions fall back in a crash.
const savePause = time.Second

var (
	positionsFailed = Trouble{"consumer_positions", "the consumers' positions are not being saved, so a restart would send them entries again"}
	consumersUnread = Trouble{"consumers", "what the consumers have confirmed cannot be read, so status and metrics leave them out"}
)

func (s *Set) startConsumers(t *Tenant) {
	o := consumers.Options{Path: filepath.Join(s.Dir.TenantDir(t.Name), consumers.FileName), Disk: s.Disk, Log: t.log}
	if t.lead != nil {
		o.Shared = sharedPositions{t.lead, t.Name}
	}
	t.Consumers = consumers.New(t.Ledger.State, t.Ledger.Writer, o)
	t.repeat(positionsFailed, func(ctx context.Context) (time.Duration, error) { return savePause, t.Consumers.Save(ctx) })
	if t.lead != nil {
		return // a leader that has stepped down can commit nothing
	}
	t.onClose(func() error {
		// It costs only a repeat of some entries, so a full disk is no reason for a stop to fail.
		t.report(positionsFailed, t.Consumers.Save(context.Background()))
		return nil
	})
}

func (t *Tenant) checkConsumers() Check {
	_, err := t.Consumers.List(t.ctx, nil)
	return Check{consumersUnread, err}
}

func (t *Tenant) collectConsumers(out chan<- prometheus.Metric) {
	list, _ := t.Consumers.List(t.ctx, nil) // a failure is among the troubles
	for _, c := range list {
		gauge := func(name, help string, value float64) {
			send(out, prometheus.GaugeValue, name, help, value, prometheus.Labels{"tenant": t.Name, "consumer": c.GetName()})
		}
		var age time.Duration
		if at := c.GetOldestUnconfirmedAt(); at != nil {
			age = max(t.Ledger.Clock().Sub(at.AsTime()), 0)
		}
		gauge("consumer_lag_entries", "Facts that the consumer has not acknowledged, and erasures that it has not confirmed.", float64(c.GetLag()))
		gauge("consumer_unconfirmed_erasures", "Erasures that the consumer has not confirmed.", float64(c.GetUnconfirmed()))
		gauge("consumer_oldest_unconfirmed_seconds", "The age of the oldest of those, or 0.", age.Seconds())
		gauge("consumer_reading", "1 while a reader has the consumer.", truth(c.GetReading()))
		gauge("consumer_restore_unconfirmed", "1 from a restore until the consumer says that it has dropped what was lost.", truth(c.DropFrom != nil))
	}
}
