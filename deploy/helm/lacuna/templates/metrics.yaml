{{- if not .Values.metrics.secret }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-metrics") }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "lacuna.metricsSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "lacuna.selector" . }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $earlier }}
{{- end }}
{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (include "lacuna.selector" $ | fromYaml) .labels | toJson }}
spec:
  selector:
    matchLabels: {{ include "lacuna.selector" $ }}
  podMetricsEndpoints:
    - port: http
      scheme: {{ include "lacuna.scheme" $ | lower }}
      authorization:
        credentials: {name: {{ include "lacuna.metricsSecret" $ }}, key: token}
      {{- if not $.Values.tls.endedByProxy }}
      tlsConfig:
        ca: {secret: {name: {{ include "lacuna.tlsSecret" $ }}, key: ca.crt}}
        serverName: {{ .serverName | default (printf "%s.%s.svc" $.Release.Name $.Release.Namespace) | quote }}
      {{- end }}
      # The alerts expect this job, and an instance that outlasts the pod's address.
      relabelings:
        - {targetLabel: job, replacement: lacuna}
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- end }}
