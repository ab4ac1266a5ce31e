{{- $members := dict }}
{{- range until (int .Values.members) }}
  {{- $pod := printf "%s-%d" $.Release.Name . }}
  {{- $_ := set $members $pod (printf "%s.%s-members.%s.svc.%s:7413" $pod $.Release.Name $.Release.Namespace $.Values.cluster.domain) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lacuna.metadata" . | nindent 2 }}
data:
  # The image has no shell, so each pod has a file of its own.
  {{- range $pod, $_ := $members }}
  {{ $pod }}.yaml: |
    {{- include "lacuna.config" $ | nindent 4 }}
    {{- if gt (len $members) 1 }}
    {{- dict "cluster" (dict "name" $pod "members" $members "key_file" "/secrets/cluster/cluster.key") | toYaml | nindent 4 }}
    {{- end }}
  {{- end }}
