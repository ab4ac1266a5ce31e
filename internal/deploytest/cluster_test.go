//go:build outside && linux

package deploytest

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"
)

func (n namespace) addClusterKey() {
	n.addSecret("lacuna-cluster", fmt.Sprintf("cluster.key: %q", run(n.t, "lacuna", "cluster", "keygen")+"\n"))
}

// checkMembers requires that the pods all vote and have one leader, and that each gives a fact's payload.
func (k *kubelet) checkMembers(count int, seq, payload string) {
	k.t.Helper()
	await(k.t, func() error {
		status := k.pods["lacuna-0"].lacuna("cluster", "status", "--json")
		if gjson.Get(status, `members.#(voter==true)#|#(problem=="")#|#`).Int() != int64(count) {
			return fmt.Errorf("not all %d members vote: %s", count, status)
		}
		return nil
	})
	leaders := map[string]bool{}
	for name, p := range k.pods {
		status := gjson.Parse(p.lacuna("status", "--json"))
		leaders[status.Get("leader").Str] = true
		if got := p.lacuna("cat", seq); got != payload || status.Get("member").Str != name {
			k.t.Errorf("%s has the payload %q, and the status %s", name, got, status)
		}
	}
	if len(k.pods) != count || len(leaders) != 1 {
		k.t.Errorf("%d pods follow %v", len(k.pods), leaders)
	}
}

func aClusterServesThroughAnUpgrade(t *testing.T, n namespace) {
	n.addClusterKey()
	outputOf(t, n.helm("members: 3"))
	k := n.newKubelet()
	k.awaitRollout()
	seq := k.pods["lacuna-2"].append("before")
	k.checkMembers(3, seq, "before")

	outputOf(t, n.helm("{members: 3, config: {log: {level: debug}}}"))
	before := k.pods["lacuna-0"]
	await(t, func() error {
		k.sync()
		// Whichever member is being replaced, the others take appends.
		for _, p := range k.pods {
			if p.passes("readinessProbe") {
				seq = p.append("meanwhile")
			}
		}
		if k.pods["lacuna-0"] == before {
			return fmt.Errorf("the rollout is at %s", k.get("apis/apps/v1", "statefulsets/lacuna").Get("status"))
		}
		return nil
	})
	k.awaitRollout()
	k.checkMembers(3, seq, "meanwhile")
	erased := k.pods["lacuna-1"].lacuna("erase", "--subject", "ada", "--reason", "asked", "--yes", "--json")
	must(t, has(erased, `"complete":true`))
	k.pods["lacuna-0"].lacuna("verify", "--deep")
}

// It takes the steps of docs/deployment.md.
func oneDaemonBecomesThreeMembersAndThenFive(t *testing.T, n namespace) {
	outputOf(t, n.helm(""))
	k := n.newKubelet()
	k.awaitRollout()
	seq := k.pods["lacuna-0"].append("from one daemon")

	n.addClusterKey()
	outputOf(t, n.helm("members: 3"))
	k.awaitPods(3)
	n.call(t, http.MethodDelete, n.path("api/v1", "pods/lacuna-0"), "")
	k.awaitRollout()
	k.checkMembers(3, seq, "from one daemon")

	outputOf(t, n.helm("members: 5"))
	k.awaitPods(5)
	for _, name := range []string{"lacuna-3", "lacuna-4"} {
		// The leader may not see a new name at once.
		await(t, func() error {
			output, err := k.pods["lacuna-0"].command("cluster", "add", name, name+".lacuna-members."+n.name+".svc.cluster.local:7413").CombinedOutput()
			if err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		})
	}
	k.awaitRollout()
	k.checkMembers(5, seq, "from one daemon")
}

// awaitPods waits until so many pods have started, whether or not they are ready.
func (k *kubelet) awaitPods(count int) {
	await(k.t, func() error {
		k.sync()
		started := 0
		for _, p := range k.pods {
			if p.passes("startupProbe") {
				started++
			}
		}
		if started != count {
			return fmt.Errorf("%d pods have started, want %d", started, count)
		}
		return nil
	})
}
