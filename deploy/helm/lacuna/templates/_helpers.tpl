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
