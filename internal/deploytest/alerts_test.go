//go:build outside && linux

package deploytest

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// A situation is what Prometheus has scraped, a value a minute as promtool writes them, and the alerts that fire at one time.
type situation struct {
	series map[string]string
	at     string
	firing []string
}

type series = map[string]string

func after(at string, s series, firing ...string) situation { return situation{s, at, firing} }

const (
	week    = "604800"
	failure = `lacuna_calls_total{method="LedgerService/Get", code="DataLoss"}`
	lag     = "lacuna_snapshot_lag_seconds"
	period  = "lacuna_snapshot_period_seconds"
	expiry  = "lacuna_token_expiry_timestamp_seconds"
	created = "lacuna_token_created_timestamp_seconds"
)

func trouble(kind string) series { return series{`lacuna_trouble{kind="` + kind + `"}`: "1x60"} }

var situations = map[string]situation{
	"a restart":                after("3m", series{"up": "1 1 0 1x5"}),
	"no answer":                after("5m", series{"up": "1 0x9"}, "LacunaDown"),
	"a pod is replaced":        after("9m", series{"up": "1 1 stale _ 1x9"}),
	"one target vanishes":      after("20m", series{`up{instance="b"}`: "1x5 stale"}, "LacunaGone"),
	"the only target vanishes": after("20m", series{"up": "1x5 stale"}, "LacunaGone", "LacunaNoTarget"),
	"a misnamed job":           after("9m", series{"up": "_x9"}, "LacunaNoTarget"),

	"the first failure":         after("31m", series{failure: "_x30 1x30"}, "LacunaFailing"),
	"a later failure":           after("31m", series{failure: "1x29 2x30"}, "LacunaFailing"),
	"a failure, long ago":       after("55m", series{failure: "_x30 1x30"}),
	"the same after a restart":  after("32m", series{failure: "1x60", "process_start_time_seconds": "0x29 1800x30"}, "LacunaFailing"),
	"callers' mistakes":         after("31m", series{`lacuna_calls_total{method="m", code="NotFound"}`: "_x30 1+1x30"}),
	"calls are shed for a time": after("20m", series{`lacuna_calls_total{method="m", code="ResourceExhausted"}`: "1+1x30"}, "LacunaShedding"),

	"an hourly snapshot is one period late":  after("1h", series{period: "3600x60", lag: "3600+60x60"}),
	"an hourly snapshot is two periods late": after("80m", series{period: "3600x80", lag: "3600+60x80"}, "LacunaNoSnapshot"),
	"a quiet ledger has all in its snapshot": after("1h", series{period: "3600x60", lag: "0x60"}),
	"no snapshot on demand for half a day":   after("1h", series{period: "0x60", lag: "43200+60x60"}),
	"no snapshot on demand for a day":        after("1h", series{period: "0x60", lag: "86400+60x60"}, "LacunaNoSnapshot"),

	"a token of a year is near its end": after("2h", series{expiry: week + "x120", created: "-31536000x120"}, "LacunaTokenExpiring"),
	"a token of a year has expired":     after("2h", series{expiry: "0x120", created: "-31536000x120"}, "LacunaTokenExpiring"),
	"a token of a year has time left":   after("2h", series{expiry: week + "0x120", created: "-31536000x120"}),
	"a token of a day is near its end":  after("2h", series{expiry: "86400x120", created: "0x120"}),
	"the certificate is near its end":   after("2h", series{"lacuna_tls_expiry_timestamp_seconds": week + "x120"}, "LacunaCertificateExpiring"),

	"a tenant cannot write":  after("2m", series{"lacuna_tenant_writable": "0x2"}, "LacunaCannotWrite"),
	"damage":                 after("1m", series{"lacuna_verification_findings": "0 1"}, "LacunaDamage"),
	"an erasure under way":   after("20m", series{"lacuna_incomplete_erasures": "1x20"}),
	"an erasure is stuck":    after("31m", series{"lacuna_incomplete_erasures": "1x31"}, "LacunaErasureIncomplete"),
	"something owed is free": after("61m", series{"lacuna_owed_free": "2x61"}, "LacunaOwedAndFree"),
	"more may be owed":       after("61m", series{"lacuna_owed_free": "0x61", "lacuna_owed_unsure": "1x61"}, "LacunaOwedAndFree"),
	"a consumer is behind":   after("40m", series{"lacuna_consumer_oldest_unconfirmed_seconds": "3600+60x40"}, "LacunaErasureUnconfirmed"),
	"a restore is unheard":   after("40m", series{"lacuna_consumer_restore_unconfirmed": "1x40"}, "LacunaErasureUnconfirmed"),
	"a disk is nearly full":  after("6m", series{"lacuna_disk_free_bytes": "9x6", "lacuna_disk_size_bytes": "100x6"}, "LacunaDiskLow"),
	"a disk does not answer": after("6m", series{"lacuna_disk_free_bytes": "0x6", "lacuna_disk_size_bytes": "0x6"}, "LacunaDiskLow"),
	"a quota is nearly used": after("6m", series{"lacuna_tenant_disk_bytes": "95x6", "lacuna_tenant_disk_quota_bytes": "100x6"}, "LacunaQuotaLow"),
	"a witness is silent":    after("80m", series{"lacuna_witness_lag_entries": "1x80", "lacuna_witness_timestamp_seconds": "0x80"}, "LacunaWitnessSilent"),
	"a witness is not asked": after("80m", series{"lacuna_witness_lag_entries": "0x80", "lacuna_witness_timestamp_seconds": "0x80"}),
	"never verified":         after("121h", series{"lacuna_tenant_open": "1x7260"}, "LacunaNotVerified"),

	"an election":              after("2m", series{"lacuna_cluster_has_leader": "1 0 1"}),
	"no leader":                after("2m", series{"lacuna_cluster_has_leader": "0x2"}, "LacunaNoLeader"),
	"a member restarts":        after("6m", series{"lacuna_cluster_member_up": "1 0 0 1x4"}),
	"a member is down":         after("6m", series{"lacuna_cluster_member_up": "0x6"}, "LacunaMemberDown"),
	"a member trails a little": after("31m", series{"lacuna_cluster_member_lag_entries": "900x31", "lacuna_cluster_member_votes": "1x31"}),
	"a member is far behind":   after("31m", series{"lacuna_cluster_member_lag_entries": "200000x31"}, "LacunaMemberBehind"),
	"a member never votes":     after("31m", series{"lacuna_cluster_member_votes": "0x31"}, "LacunaMemberBehind"),
	"erasures wait for one":    after("16m", series{"lacuna_cluster_member_held_up_erasures": "1x16"}, "LacunaMemberHoldsErasureUp"),

	"may_be_copy":      after("20m", trouble("may_be_copy"), "LacunaMayBeCopy"),
	"unread_names":     after("20m", trouble("unread_names"), "LacunaUnreadNames"),
	"root_key":         after("20m", trouble("root_key"), "LacunaRootKey"),
	"root_shared":      after("20m", trouble("root_shared"), "LacunaRootKey"),
	"rotation_overdue": after("20m", trouble("rotation_overdue"), "LacunaRotationOverdue"),
	"access_log":       after("20m", trouble("access_log"), "LacunaAccessLogUnwritable"),
	"clock_ahead":      after("20m", trouble("clock_ahead"), "LacunaClockAhead"),
	"over_quota":       after("20m", trouble("over_quota"), "LacunaOverQuota"),
	"another trouble":  after("20m", trouble("tiering"), "LacunaTrouble"),
}

// These are the parts of promtool's file of tests.
type (
	ruleTest struct {
		Name        string           `json:"name"`
		Interval    string           `json:"interval"`
		Input       []inputSeries    `json:"input_series"`
		Expressions []expressionTest `json:"promql_expr_test"`
	}
	inputSeries struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	expressionTest struct {
		Expression string   `json:"expr"`
		At         string   `json:"eval_time"`
		Samples    []sample `json:"exp_samples"`
	}
	sample struct {
		Labels string `json:"labels"`
		Value  int    `json:"value"`
	}
)

// ruleTest gives each series the labels of a target, which is up unless the situation says otherwise.
func (s situation) ruleTest(name string) ruleTest {
	all := series{"up": fmt.Sprint("1x", sure(time.ParseDuration(s.at)).Minutes())}
	maps.Copy(all, s.series)
	test := ruleTest{Name: name, Interval: "1m"}
	for name, values := range all {
		metric, labels, _ := strings.Cut(strings.TrimSuffix(name, "}"), "{")
		target := `{job="lacuna", instance="a", `
		if strings.HasPrefix(labels, "instance=") {
			target = `{job="lacuna", `
		}
		test.Input = append(test.Input, inputSeries{metric + target + labels + "}", values})
	}
	firing := expressionTest{Expression: `count by (alertname) (ALERTS{alertstate="firing"})`, At: s.at}
	for _, alert := range s.firing {
		firing.Samples = append(firing.Samples, sample{`{alertname="` + alert + `"}`, 1})
	}
	test.Expressions = []expressionTest{firing}
	return test
}

func TestEachAlertFiresWhenItShouldAndNoOther(t *testing.T) {
	t.Parallel()
	file := struct {
		Rules []string   `json:"rule_files"`
		Tests []ruleTest `json:"tests"`
	}{Rules: []string{shipped("deploy/alerts.yaml")}}
	var tested []string
	for name, s := range situations {
		file.Tests = append(file.Tests, s.ruleTest(name))
		tested = append(tested, s.firing...)
	}
	path := filepath.Join(t.TempDir(), "tests.json")
	write(t, path, string(sure(json.Marshal(file))), 0o600)
	run(t, "promtool", "test", "rules", path)

	manual := read(shipped("docs/operations.md"))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(file.Rules[0]), -1) {
		if !slices.Contains(tested, alert[1]) || !strings.Contains(manual, "| `"+alert[1]+"` |") {
			t.Errorf("%s lacks a situation here, or a row in docs/operations.md", alert[1])
		}
	}
}
