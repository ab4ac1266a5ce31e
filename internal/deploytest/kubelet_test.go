//go:build outside && linux

package deploytest

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

// A kubelet does for one namespace what Kubernetes documents of its nodes and its DNS: it starts each pod
// from the API server's own description, with the volumes, variables, user and arguments there, and probes it.
type kubelet struct {
	namespace
	claims string
	pods   map[string]*pod
}

type pod struct {
	*container
	*process
	described gjson.Result
}

func (n namespace) newKubelet() *kubelet {
	return &kubelet{namespace: n, claims: n.t.TempDir(), pods: map[string]*pod{}}
}

// awaitRollout runs the pods until all are up to date and ready.
func (k *kubelet) awaitRollout() {
	k.t.Helper()
	await(k.t, func() error {
		k.sync()
		set := k.get("apis/apps/v1", "statefulsets/lacuna")
		want := set.Get("spec.replicas").Int()
		done := set.Get("status.observedGeneration").Int() == set.Get("metadata.generation").Int() &&
			set.Get("status.updatedReplicas").Int() == want && set.Get("status.readyReplicas").Int() == want
		if done && k.sync() == want {
			return nil
		}
		return fmt.Errorf("the rollout is at %s, after %s", set.Get("status"), k.get("api/v1", "events").Get("items.#.message"))
	})
}

// sync stops the pods that were deleted, starts the new ones, and returns how many are ready.
func (k *kubelet) sync() (ready int64) {
	described := k.get("api/v1", "pods").Get("items").Array()
	for name, p := range k.pods {
		same := func(other gjson.Result) bool {
			return other.Get("metadata.uid").Str == p.described.Get("metadata.uid").Str
		}
		if !slices.ContainsFunc(described, same) {
			must(k.t, p.stop(syscall.SIGTERM))
			delete(k.pods, name)
		}
	}
	for _, description := range described {
		name := description.Get("metadata.name").Str
		if k.pods[name] == nil {
			k.pods[name] = &pod{container: newContainer(k.t), described: description}
		}
	}
	k.publishNames()
	for name, p := range k.pods {
		if p.process == nil {
			k.startPod(p)
		}
		state := "False"
		if p.passes("startupProbe") && p.passes("livenessProbe") && p.passes("readinessProbe") {
			state = "True"
			ready++
		}
		status := fmt.Sprintf(`{"metadata": {"uid": %s}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": %q}]}}`,
			p.described.Get("metadata.uid").Raw, state)
		_, _ = k.try(http.MethodPatch, k.path("api/v1", "pods/"+name+"/status"), status) // it may have been deleted meanwhile
	}
	return ready
}

// publishNames gives each pod its name under the headless service, which must not wait for readiness.
func (k *kubelet) publishNames() {
	hosts := ""
	for _, name := range slices.Sorted(maps.Keys(k.pods)) {
		spec := k.pods[name].described.Get("spec")
		service := k.get("api/v1", "services/"+spec.Get("subdomain").Str).Get("spec")
		if service.Get("clusterIP").Str == "None" && service.Get("publishNotReadyAddresses").Bool() {
			hosts += fmt.Sprintf("%s %s.%s.%s.svc.cluster.local\n", k.pods[name].addr, spec.Get("hostname"), spec.Get("subdomain"), k.name)
		}
	}
	for _, p := range k.pods {
		path := filepath.Join(p.root, "etc/hosts")
		write(k.t, path+".new", hosts, 0o644)
		must(k.t, os.Rename(path+".new", path))
	}
}

func (k *kubelet) startPod(p *pod) {
	spec := p.described.Get("spec")
	main := spec.Get("containers.0")
	security := spec.Get("securityContext")
	p.user = fmt.Sprintf("%s:%s", security.Get("runAsUser"), security.Get("runAsGroup"))
	for _, mount := range main.Get("volumeMounts").Array() {
		volume := spec.Get(fmt.Sprintf("volumes.#(name==%s)", mount.Get("name").Raw))
		p.mount(k.provide(volume, int(security.Get("fsGroup").Int())), mount.Get("mountPath").Str)
	}
	var references []string
	for _, variable := range main.Get("env").Array() {
		value := strings.NewReplacer(references...).Replace(variable.Get("value").Str)
		if field := variable.Get("valueFrom.fieldRef.fieldPath"); field.Exists() {
			value = p.described.Get(field.Str).Str
		}
		references = append(references, "$("+variable.Get("name").Str+")", value)
		p.env = append(p.env, variable.Get("name").Str+"="+value)
	}
	p.process = start(k.t, p.command(texts(main.Get("args"))...))
}

// provide returns a volume's folder. It belongs to root, and is open to the pod's fsGroup.
func (k *kubelet) provide(volume gjson.Result, group int) string {
	if claim := volume.Get("persistentVolumeClaim.claimName").Str; claim != "" {
		dir := filepath.Join(k.claims, claim)
		must(k.t, os.MkdirAll(filepath.Join(dir, "lost+found"), 0o700))
		// By default, a driver applies fsGroup only to claims of this mode.
		if k.get("api/v1", "persistentvolumeclaims/"+claim).Get("spec.accessModes.0").Str == "ReadWriteOnce" {
			must(k.t, os.Chown(dir, 0, group))
			must(k.t, os.Chmod(dir, 0o775|fs.ModeSetgid))
		}
		return dir
	}
	dir := openDir(k.t)
	source := volume.Get("secret")
	var files map[string]string
	if source.Exists() {
		files = k.secret(source.Get("secretName").Str)
	} else {
		source = volume.Get("configMap")
		files = textsByKey(k.get("api/v1", "configmaps/"+source.Get("name").Str).Get("data"))
	}
	for name, text := range files {
		write(k.t, filepath.Join(dir, "..data", name), text, fs.FileMode(source.Get("defaultMode").Int()))
		must(k.t, os.Chown(filepath.Join(dir, "..data", name), 0, group))
		must(k.t, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
	return dir
}

func textsByKey(object gjson.Result) map[string]string {
	all := map[string]string{}
	for key, value := range object.Map() {
		all[key] = value.Str
	}
	return all
}

func (n namespace) secret(name string) map[string]string {
	all := textsByKey(n.get("api/v1", "secrets/"+name).Get("data"))
	for key, encoded := range all {
		all[key] = string(sure(base64.StdEncoding.DecodeString(encoded)))
	}
	return all
}

// port returns the address of a port that has this name.
func (p *pod) port(name string) string {
	return net.JoinHostPort(p.addr, p.described.Get(fmt.Sprintf("spec.containers.0.ports.#(name==%q).containerPort", name)).String())
}

// prober checks no certificate, as a kubelet's does not.
var prober = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (p *pod) passes(probe string) bool {
	get := p.described.Get("spec.containers.0." + probe + ".httpGet")
	response, err := prober.Get(strings.ToLower(get.Get("scheme").Str) + "://" + p.port(get.Get("port").Str) + get.Get("path").Str)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
