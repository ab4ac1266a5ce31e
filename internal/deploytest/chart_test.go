//go:build outside && linux

package deploytest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/client"
)

func TestTheChart(t *testing.T) {
	t.Parallel()
	k := startKubernetes(t)
	for name, test := range map[string]func(*testing.T, namespace){
		"one-daemon": oneDaemonKeepsItsLedgerThroughAnUpgrade,
		"cluster":    aClusterServesThroughAnUpgrade,
		"growing":    oneDaemonBecomesThreeMembersAndThenFive,
		"monitored":  prometheusScrapesWhatTheAlertsAndTheDashboardUse,
		"options":    theOtherOptionsGivePodsThatAreAdmitted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, k.newNamespace(t, name))
		})
	}
}

// dial reaches a pod as a service in the cluster would.
func (k *kubelet) dial(p *pod, token string) *client.Client {
	c := sure(client.Dial(p.port("grpc"), client.Options{Token: token, TLS: trusting(k.cert, "lacuna."+k.name+".svc")}))
	k.t.Cleanup(func() { c.Close() })
	return c
}

func (p *pod) newToken(flags ...string) string {
	return gjson.Get(p.lacuna(append([]string{"token", "create", "--name", "operations", "--role", "admin", "--json"}, flags...)...), "token").Str
}

func oneDaemonKeepsItsLedgerThroughAnUpgrade(t *testing.T, n namespace) {
	outputOf(t, n.helm(""))
	k := n.newKubelet()
	k.awaitRollout()
	before := k.pods["lacuna-0"]
	token := before.newToken()
	receipt, err := k.dial(before, token).Append(t.Context(), &client.Fact{Stream: "loan-17", Type: "noted", Payload: []byte("kept")})
	must(t, err)
	before.append("erased")
	before.lacuna("erase", "--subject", "ada", "--reason", "asked", "--yes")
	before.lacuna("keys", "rotate")
	if roots := sure(filepath.Glob(filepath.Join(k.claims, "root-keys-lacuna-0", "*"))); len(roots) < 2 {
		t.Errorf("the volume of root keys has only %v", roots)
	}
	scrapersToken := n.secret("lacuna-metrics")["token"]

	outputOf(t, n.helm("config: {log: {level: debug}}"))
	k.awaitRollout()
	after := k.pods["lacuna-0"]
	entry, err := k.dial(after, token).Get(t.Context(), receipt.GetSeq(), client.WithPayload)
	must(t, err)
	if after == before || string(entry.GetPayload().GetData()) != "kept" || n.secret("lacuna-metrics")["token"] != scrapersToken {
		t.Errorf("after the upgrade the pod is the same, the scraper's token has changed, or the fact is wrong: %v", entry)
	}
	if troubles := gjson.Get(after.lacuna("status", "--json"), "troubles.#.kind").Raw; troubles != `["root_without_snapshots"]` {
		t.Errorf("the troubles are %s", troubles)
	}
	after.lacuna("verify", "--deep")
}

func theOtherOptionsGivePodsThatAreAdmitted(t *testing.T, n namespace) {
	outputOf(t, n.helm(`
members: 5
tls: {endedByProxy: true}
vault: {address: "https://vault.example.org"}
volumes: {rootKeys: {enabled: false}, data: {storageClass: fast}}
metrics: {secret: mine, podMonitor: {enabled: true, labels: {release: monitoring}}}
env: [{name: OTEL_SERVICE_NAME, value: ledger}]
imagePullSecrets: [{name: registry}]
tolerations: [{key: ledgers, operator: Exists}]`))
	// None is ready, and none may wait for another.
	await(t, func() error {
		if pods := n.get("api/v1", "pods").Get("items.#").Int(); pods < 5 {
			return fmt.Errorf("there are %d pods, after %s", pods, n.get("api/v1", "events").Get("items.#.message"))
		}
		return nil
	})
	n.get("apis/policy/v1", "poddisruptionbudgets/lacuna")

	for values, want := range map[string]string{
		"members: 1":                             "a cluster cannot become one daemon",
		"members: 2":                             "members",
		"{members: 5, memebrs: 3}":               "memebrs",
		"{members: 5, config: {keys: {dir: k}}}": "config.keys.dir is set by the chart",
		"{members: 5, volumes: {rootKeys: {enabled: false}}}": "the root keys need a place",
	} {
		if output, err := n.helm(values).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("with %s: %v: %s", values, err, output)
		}
	}
}
