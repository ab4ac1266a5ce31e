package tenant

import (
	"github.com/prometheus/client_golang/prometheus"
)

// A Collector asks each tenant at the time of a scrape, so calls pay nothing for it.
type Collector struct {
	Tenants *Set
	// DaemonChecks lists the troubles that belong to no tenant.
	DaemonChecks func() []Check
}

// Describe leaves the collector unchecked, since tenants come later.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect sends the present values.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	collectChecks(out, "", c.DaemonChecks())
	for _, t := range c.Tenants.All() {
		t.collect(out)
	}
}

// send gives one value of a metric.
func send(out chan<- prometheus.Metric, kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc("lacuna_"+name, help, nil, labels), kind, value)
}

func (t *Tenant) collect(out chan<- prometheus.Metric) {
	labels := prometheus.Labels{"tenant": t.Name}
	gauge := func(name, help string, value float64) { send(out, prometheus.GaugeValue, name, help, value, labels) }
	counter := func(name, help string, value uint64) {
		send(out, prometheus.CounterValue, name, help, float64(value), labels)
	}
	gauge("tenant_open", "1 if the tenant's ledger opened.", truth(t.Failure == nil))
	gauge("tenant_writable", "1 if the tenant takes appends.", truth(t.problem() == nil))
	if t.Failure != nil {
		return
	}
	now := t.Ledger.Status()
	counter("entries_total", "Entries in the chain.", uint64(now.Size))
	counter("facts_total", "Facts in the chain, erased or not.", now.Facts)
	counter("erased_facts_total", "Facts that were erased.", now.Erased)
	gauge("applier_lag_entries", "Entries that are durable in the journal and not yet applied.", float64(now.Unflushed))
	gauge("tenant_disk_bytes", "What the tenant's data and keys take on the disk.", float64(t.quota.used.Load()))
	if t.quota.limit > 0 {
		gauge("tenant_disk_quota_bytes", "The tenant's limits.disk.", float64(t.quota.limit))
	}
	gauge("root_key_outside", "1 if the root key is outside the keys folder.", truth(t.Ledger.Keys().Status().Outside))
	gauge("clock_lead_seconds", "How far recorded time is ahead of the clock.", float64(uint64(now.ClockLead.Seconds())))
	gauge("unread_names", "Live names that do not open.", float64(now.UnreadNames))
	collectChecks(out, t.Name, t.Checks())
	verification := t.verification.outcome()
	gauge("verification_findings", "Findings of the last deep verification.", float64(verification.GetFindingCount()))
	if finished := verification.GetFinishedAt(); finished != nil {
		gauge("verification_timestamp_seconds", "When the last deep verification ended.", float64(finished.GetSeconds()))
	}
	if t.hasDuties() {
		t.collectDuties(out, gauge)
	}
}

// collectDuties gives what in a cluster only the leader reports.
func (t *Tenant) collectDuties(out chan<- prometheus.Metric, gauge func(name, help string, value float64)) {
	status := t.Status()
	gauge("incomplete_erasures", "Erasures that were ordered and are not complete.", float64(len(t.Ledger.Standing().Incomplete())))
	gauge("owed", "Facts, parts and names that erasures left of their targets, and that are still there.", float64(status.GetOwed()))
	gauge("owed_free", "Of what is owed, what was withheld and is kept by nothing any more.", float64(status.GetOwedFree()))
	gauge("owed_unsure", "1 if something could not be read, so that more may be owed.", truth(status.GetOwedUnsure()))
	if last, err := t.Ledger.Entry(t.Ledger.Size() - 1); err == nil {
		gauge("checkpoint_timestamp_seconds", "The recorded time of the last entry, which the checkpoint always covers.",
			float64(last.Time().Unix()))
	}
	for _, witness := range status.GetWitnesses() {
		labels := prometheus.Labels{"tenant": t.Name, "witness": witness.GetName()}
		cosignedAt := float64(witness.GetCosignedAt().GetSeconds())
		send(out, prometheus.GaugeValue, "witness_timestamp_seconds", "The time of the witness's last cosignature, or 0.", cosignedAt, labels)
		lag := float64(status.GetSize() - min(status.GetSize(), witness.GetSize()))
		send(out, prometheus.GaugeValue, "witness_lag_entries", "Entries that the witness has not cosigned.", lag, labels)
	}
	if t.config.Snapshots.Store != "" {
		t.collectSnapshots(gauge)
	}
	t.collectTokens(out)
	if w, err := t.waitingForRotation(); err == nil {
		gauge("erasures_awaiting_rotation", "Erasures that no rotation of the keys has followed yet.", float64(w.Erasures))
	}
	t.collectConsumers(out)
}

func collectChecks(out chan<- prometheus.Metric, tenant string, checks []Check) {
	for _, c := range checks {
		send(out, prometheus.GaugeValue, "trouble", "1 while the status lists a trouble of this kind. The daemon's own have no tenant.",
			truth(c.Cause != nil), prometheus.Labels{"tenant": tenant, "kind": c.Kind})
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
