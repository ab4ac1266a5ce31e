package tenant

import (
	"github.com/prometheus/client_golang/prometheus"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("lacuna_"+name, help, append([]string{"tenant"}, labels...), nil)
}

var (
	openDesc       = describe("tenant_open", "1 if the tenant's ledger opened.")
	writableDesc   = describe("tenant_writable", "1 if the tenant takes appends.")
	entriesDesc    = describe("entries_total", "Entries in the chain.")
	factsDesc      = describe("facts_total", "Facts in the chain, erased or not.")
	erasedDesc     = describe("erased_facts_total", "Facts that were erased.")
	lagDesc        = describe("applier_lag_entries", "Entries that are durable in the journal and not yet applied.")
	incompleteDesc = describe("incomplete_erasures", "Erasures that were ordered and are not complete.")
	checkpointDesc = describe("checkpoint_timestamp_seconds", "The recorded time of the last entry, which the checkpoint always covers.")
	cosignedDesc   = describe("witness_timestamp_seconds", "The time of the witness's last cosignature, or 0.", "witness")
	behindDesc     = describe("witness_lag_entries", "Entries that the witness has not cosigned.", "witness")
	snapshotDesc   = describe("snapshot_timestamp_seconds", "When the last snapshot to the configured store was completed, or 0.")
	findingsDesc   = describe("verification_findings", "Findings of the last deep verification.")
	leadDesc       = describe("clock_lead_seconds", "How far recorded time is ahead of the clock.")
	unreadDesc     = describe("unread_names", "Live names that do not open.")
	troubleDesc    = describe("trouble", "1 while the status lists a trouble of this kind. The daemon's own have no tenant.", "kind")
	verifiedDesc   = describe("verification_timestamp_seconds", "When the last deep verification ended.")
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

func (t *Tenant) collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{t.Name}, labels...)...)
	}
	gauge(openDesc, truth(t.Failure == nil))
	gauge(writableDesc, truth(t.problem() == nil))
	if t.Failure != nil {
		return
	}
	status := t.Status()
	counts := map[*prometheus.Desc]uint64{entriesDesc: status.GetSize(), factsDesc: status.GetFacts(), erasedDesc: status.GetErased()}
	for desc, count := range counts {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(count), t.Name)
	}
	gauge(lagDesc, float64(t.Ledger.Status().Unflushed))
	gauge(incompleteDesc, float64(len(t.Ledger.Standing().Incomplete())))
	if last, err := t.Ledger.Entry(t.Ledger.Size() - 1); err == nil {
		gauge(checkpointDesc, float64(last.Time().Unix()))
	}
	for _, witness := range status.GetWitnesses() {
		gauge(cosignedDesc, float64(witness.GetCosignedAt().GetSeconds()), witness.GetName())
		gauge(behindDesc, float64(status.GetSize()-min(status.GetSize(), witness.GetSize())), witness.GetName())
	}
	if t.config.Snapshots.Store != "" {
		last, _ := t.Snapshots.LastTime(t.ctx) // a snapshot whose entry cannot be read counts as none, which alerts
		gauge(snapshotDesc, float64(max(last.Unix(), 0)))
	}
	gauge(leadDesc, float64(status.GetClockLeadSeconds()))
	gauge(unreadDesc, float64(status.GetUnreadNames()))
	collectChecks(out, t.Name, t.Checks())
	gauge(findingsDesc, float64(status.GetVerification().GetFindingCount()))
	if finished := status.GetVerification().GetFinishedAt(); finished != nil {
		gauge(verifiedDesc, float64(finished.GetSeconds()))
	}
}

func collectChecks(out chan<- prometheus.Metric, tenant string, checks []Check) {
	for _, c := range checks {
		out <- prometheus.MustNewConstMetric(troubleDesc, prometheus.GaugeValue, truth(c.Cause != nil), tenant, c.Kind)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
