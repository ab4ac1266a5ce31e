{{- $members := dict }}
{{- range until (int .Values.members) }}
  {{- $pod := printf "%s-%d" $.Release.Name . }}
  {{- $_ := set $members $pod (printf "%s.%s-members.%s.svc.%s:7413" $pod $.Release.Name $.Release.Namespace $.Values.cluster.domain) }}
{{- end }}

{{- /* The settings that are the chart's own. */}}
{{- if not (or .Values.vault.address .Values.volumes.rootKeys.enabled) }}
  {{- fail "the root keys need a place: set vault.address, or volumes.rootKeys.enabled" }}
{{- end }}
{{- $own := dict "listen" ":7411" "http" ":7412" "metrics" (dict "token_file" "/secrets/metrics/token") }}
{{- $_ := set $own "keys" (dict "dir" "/keys/lacuna" "root" (ternary "/root-keys" (print "vault://" .Values.vault.mount) (empty .Values.vault.address))) }}
{{- $_ := set $own "tls" (ternary (dict "ended_by_proxy" true) (dict "cert" "/tls/tls.crt" "key" "/tls/tls.key") .Values.tls.endedByProxy) }}
{{- if gt (len $members) 1 }}
  {{- $_ := set $own "cluster" (dict "name" "" "members" $members "listen" ":7413" "key_file" "/secrets/cluster/cluster.key") }}
{{- end }}
{{- range $key, $value := $own }}
  {{- with get $.Values.config $key }}
    {{- if not (kindIs "map" $value) }}{{ fail (printf "config.%s is set by the chart" $key) }}{{ end }}
    {{- range $inner, $_ := . }}
      {{- if hasKey $value $inner }}{{ fail (printf "config.%s.%s is set by the chart" $key $inner) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lacuna.metadata" . | nindent 2 }}
data:
  # The image has no shell, so each pod has a file of its own.
  {{- range $pod, $_ := $members }}
  {{- with $own.cluster }}{{ $_ := set . "name" $pod }}{{ end }}
  {{ $pod }}.yaml: |
    {{- mergeOverwrite (deepCopy $.Values.config) $own | toYaml | nindent 4 }}
  {{- end }}
