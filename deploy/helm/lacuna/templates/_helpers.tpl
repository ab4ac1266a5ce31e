{{- define "lacuna.selector" -}}
{app.kubernetes.io/name: lacuna, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
{{- end }}

{{- define "lacuna.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{ include "lacuna.selector" . }}
{{- end }}

{{- define "lacuna.tlsSecret" }}{{ .Values.tls.secret | default (print .Release.Name "-tls") | quote }}{{ end }}
{{- define "lacuna.metricsSecret" }}{{ .Values.metrics.secret | default (print .Release.Name "-metrics") | quote }}{{ end }}
{{- define "lacuna.scheme" }}{{ ternary "HTTP" "HTTPS" .Values.tls.endedByProxy }}{{ end }}

{{- /* The settings that all members have in common. */}}
{{- define "lacuna.config" -}}
{{- $own := dict "listen" ":7411" "http" ":7412" "keys" (dict "dir" "/keys/lacuna") "metrics" (dict "token_file" "/secrets/metrics/token") }}
{{- if .Values.vault.address }}
  {{- $_ := set $own.keys "root" (print "vault://" .Values.vault.mount) }}
{{- else if .Values.volumes.rootKeys.enabled }}
  {{- $_ := set $own.keys "root" "/root-keys" }}
{{- else }}
  {{- fail "the root keys need a place: set vault.address, or volumes.rootKeys.enabled" }}
{{- end }}
{{- $_ := set $own "tls" (ternary (dict "ended_by_proxy" true) (dict "cert" "/tls/tls.crt" "key" "/tls/tls.key") .Values.tls.endedByProxy) }}
{{- range $key, $value := $own }}
  {{- $given := get $.Values.config $key }}
  {{- if and $given (not (kindIs "map" $value)) }}{{ fail (printf "config.%s is set by the chart" $key) }}{{ end }}
  {{- if $given }}
    {{- range $inner, $_ := $value }}
      {{- if hasKey $given $inner }}{{ fail (printf "config.%s.%s is set by the chart" $key $inner) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if hasKey .Values.config "cluster" }}{{ fail "config.cluster is set by the chart, from members" }}{{ end }}
{{- mergeOverwrite (deepCopy .Values.config) $own | toYaml }}
{{- end }}

{{- define "lacuna.claim" -}}
- metadata: {name: {{ .name }}}
  spec:
    # Not ReadWriteOncePod, to which many drivers do not apply fsGroup. The daemon locks its folder itself.
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: {{ .size }}}}
    {{- with .storageClass }}
    storageClassName: {{ quote . }}
    {{- end }}
{{- end }}
