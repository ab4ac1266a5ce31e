//go:build outside && linux

package deploytest

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const apiServer = "https://127.0.0.1:6443"

// kubernetes is a real API server, with the real controller of stateful sets. It has no nodes: see kubelet.
type kubernetes struct {
	kubeconfig, token string
	client            *http.Client
}

func startKubernetes(t *testing.T) *kubernetes {
	dir := t.TempDir()
	cert, key := newCertificate(t, dir, "localhost")
	k := &kubernetes{
		kubeconfig: filepath.Join(dir, "kubeconfig"), token: rand.Text(),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(cert, "localhost")}},
	}
	write(t, filepath.Join(dir, "tokens"), k.token+",admin,admin,system:masters", 0o600)
	write(t, k.kubeconfig, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}],
users: [{name: test, user: {token: %q}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`, apiServer, cert, k.token), 0o600)

	start(t, exec.Command("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-peer-urls", "http://127.0.0.1:2380",
		"--listen-client-urls", "http://127.0.0.1:2379", "--advertise-client-urls", "http://127.0.0.1:2379"))
	start(t, exec.Command("kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379", "--bind-address", "127.0.0.1", "--advertise-address", hostAddr,
		"--tls-cert-file", cert, "--tls-private-key-file", key, "--token-auth-file", filepath.Join(dir, "tokens"),
		"--service-account-issuer", apiServer, "--service-account-key-file", cert, "--service-account-signing-key-file", key,
		"--service-cluster-ip-range", "10.98.0.0/24"))
	await(t, func() error {
		_, err := k.try(http.MethodGet, "/readyz", "")
		return err
	})
	start(t, exec.Command("kube-controller-manager", "--kubeconfig", k.kubeconfig, "--leader-elect=false", "--secure-port", "0",
		"--controllers", "statefulset-controller"))
	k.call(t, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", podMonitors)
	return k
}

// podMonitors stands in for the Prometheus operator's definition, and takes any fields.
const podMonitors = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PodMonitor, plural: podmonitors}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// try sends YAML, or JSON for a patch.
func (k *kubernetes) try(method, path, body string) (gjson.Result, error) {
	request := sure(http.NewRequest(method, apiServer+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+k.token)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := k.client.Do(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return gjson.ParseBytes(answer), err
}

func (k *kubernetes) call(t *testing.T, method, path, body string) gjson.Result {
	t.Helper()
	answer, err := k.try(method, path, body)
	must(t, err)
	return answer
}

// A namespace admits only pods that meet Kubernetes' restricted standard.
type namespace struct {
	*kubernetes
	t          *testing.T
	name, cert string
}

// newNamespace has the secret lacuna-tls.
func (k *kubernetes) newNamespace(t *testing.T, name string) namespace {
	k.call(t, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+name+", labels: {pod-security.kubernetes.io/enforce: restricted}}")
	cert, key := newCertificate(t, t.TempDir(), "lacuna."+name+".svc")
	n := namespace{k, t, name, cert}
	n.addSecret("lacuna-tls", fmt.Sprintf("tls.crt: %q, tls.key: %q, ca.crt: %[1]q", read(cert), read(key)))
	return n
}

func (n namespace) addSecret(name, keys string) {
	n.call(n.t, http.MethodPost, n.path("api/v1", "secrets"), "{metadata: {name: "+name+"}, stringData: {"+keys+"}}")
}

func (n namespace) path(group, object string) string {
	return "/" + group + "/namespaces/" + n.name + "/" + object
}

func (n namespace) get(group, object string) gjson.Result {
	n.t.Helper()
	return n.call(n.t, http.MethodGet, n.path(group, object), "")
}

// helm returns the command that installs or upgrades the release "lacuna".
func (n namespace) helm(values string) *exec.Cmd {
	cmd := exec.Command("helm", "upgrade", "--install", "lacuna", shipped("deploy/helm/lacuna"), "--set", "image=lacuna", "--values", "-",
		"--namespace", n.name, "--kubeconfig", n.kubeconfig)
	cmd.Env = append(os.Environ(), "HOME="+n.t.TempDir())
	cmd.Stdin = strings.NewReader(values)
	return cmd
}
