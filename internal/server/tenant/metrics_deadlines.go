package tenant

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// collectTokens gives the tokens that expire, until they are revoked.
func (t *Tenant) collectTokens(out chan<- prometheus.Metric) {
	for _, token := range t.Tokens() {
		if token.GetExpiresAt() == nil {
			continue
		}
		labels := prometheus.Labels{"tenant": t.Name, "token": token.GetName()}
		send(out, prometheus.GaugeValue, "token_expiry_timestamp_seconds", "When a token expires.", float64(token.GetExpiresAt().GetSeconds()), labels)
		send(out, prometheus.GaugeValue, "token_created_timestamp_seconds", "When a token that expires was made.",
			float64(token.GetCreatedAt().GetSeconds()), labels)
	}
}

// collectSnapshots says for how long the configured store has lacked something. The age of
// the last snapshot cannot tell that, since a ledger that is quiet takes none.
func (t *Tenant) collectSnapshots(gauge func(name, help string, value float64)) {
	last, _ := t.Snapshots.Last(t.ctx) // a snapshot whose entry cannot be read counts as none, which alerts
	gauge("snapshot_timestamp_seconds", "When the last snapshot to the configured store was completed, or 0.", float64(max(last.Time.Unix(), 0)))
	gauge("snapshot_period_seconds", "The time between scheduled snapshots, or 0.", time.Duration(t.config.Snapshots.Every).Seconds())

	lacking := last.Size
	if lacking > 0 {
		lacking++ // the snapshot's own record always follows it
	}
	var lag time.Duration
	if lacking < t.Ledger.Size() {
		since := time.Unix(0, 0) // for an entry that cannot be read, which alerts
		if e, err := t.Ledger.Entry(lacking); err == nil {
			since = e.Time()
		}
		lag = max(0, t.Ledger.Clock().Sub(since))
	}
	gauge("snapshot_lag_seconds", "The age of the oldest entry that the last snapshot lacks, or 0.", lag.Seconds())
}
