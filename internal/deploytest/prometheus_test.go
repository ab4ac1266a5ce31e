//go:build outside && linux

package deploytest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/mod/sumdb/note"
)

// everyMetric turns on each part that has metrics of its own.
const everyMetric = `
metrics: {podMonitor: {enabled: true}}
config:
  tenants:
    default:
      limits: {disk: 1GiB}
      snapshots: {store: /data/backup, every: 1h}
      witnesses: [{url: "http://127.0.0.1:1", key: %q}]
`

var metricName = regexp.MustCompile(`\b(lacuna|process)_\w+`)

func prometheusScrapesWhatTheAlertsAndTheDashboardUse(t *testing.T, n namespace) {
	_, witnessKey, err := note.GenerateKey(rand.Reader, "witness.example.org")
	must(t, err)
	outputOf(t, n.helm(fmt.Sprintf(everyMetric, witnessKey)))
	k := n.newKubelet()
	k.awaitRollout()
	p := k.pods["lacuna-0"]
	p.newToken("--ttl", "90d")
	p.append("x")
	p.lacuna("consumer", "create", "billing")
	p.lacuna("verify", "--deep")
	if p.command("cat", "1000").Run() == nil {
		t.Fatal("a call that should be refused was not")
	}
	k.startPrometheus(p)

	dashboard := read(shipped("deploy/dashboard.json"))
	expressions := texts(gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten"))
	if len(expressions) == 0 {
		t.Fatal("the dashboard asks for nothing")
	}
	chosen := strings.NewReplacer("$instance", "lacuna-0", "$tenant", "default", "$__rate_interval", "1m", ") > 0", ") >= 0")
	for _, expression := range append(expressions, metricName.FindAllString(read(shipped("deploy/alerts.yaml")), -1)...) {
		if strings.Contains(expression, "lacuna_cluster_") {
			continue // a single daemon has none, and the cluster's own tests look for each
		}
		await(t, func() error {
			found, err := query(chosen.Replace(expression))
			if err == nil && len(found) == 0 {
				err = errors.New("no series")
			}
			if err != nil {
				return fmt.Errorf("%s: %w", expression, err)
			}
			return nil
		})
	}
	// The witness does not exist, and the rules were first evaluated before there was a target.
	if raised := sure(query(`ALERTS{alertname!~"LacunaWitnessSilent|LacunaNoTarget"}`)); len(raised) > 0 {
		t.Errorf("a daemon that is well raises %v", raised)
	}
}

// startPrometheus scrapes a pod with the settings in the chart's PodMonitor.
func (k *kubelet) startPrometheus(p *pod) {
	dir := k.t.TempDir()
	endpoint := k.get("apis/monitoring.coreos.com/v1", "podmonitors/lacuna").Get("spec.podMetricsEndpoints.0")
	fromSecret := func(path string) string {
		file := filepath.Join(dir, path)
		write(k.t, file, k.secret(endpoint.Get(path + ".name").Str)[endpoint.Get(path+".key").Str], 0o600)
		return file
	}
	relabelings := strings.NewReplacer("targetLabel", "target_label", "sourceLabels", "source_labels").Replace(endpoint.Get("relabelings").Raw)
	write(k.t, filepath.Join(dir, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: named-by-the-operator
    scheme: %s
    authorization: {credentials_file: %q}
    tls_config: {ca_file: %q, server_name: %s}
    static_configs: [{targets: [%q], labels: {__meta_kubernetes_pod_name: %s}}]
    relabel_configs: %s`,
		shipped("deploy/alerts.yaml"), endpoint.Get("scheme"), fromSecret("authorization.credentials"), fromSecret("tlsConfig.ca.secret"),
		endpoint.Get("tlsConfig.serverName"), p.port(endpoint.Get("port").Str), p.described.Get("metadata.name"), relabelings), 0o600)
	prometheus := exec.Command("prometheus", "--config.file", "prometheus.yaml", "--storage.tsdb.path", "data", "--web.listen-address", "127.0.0.1:9090")
	prometheus.Dir = dir
	start(k.t, prometheus)
}

func query(expression string) ([]gjson.Result, error) {
	response, err := http.PostForm("http://127.0.0.1:9090/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return gjson.GetBytes(answer, "data.result").Array(), err
}
