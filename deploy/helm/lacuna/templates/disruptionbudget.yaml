{{- /* For a lone daemon, a budget could only keep its node from being drained. */}}
{{- if gt (int .Values.members) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lacuna.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "lacuna.selector" . }}
{{- end }}
