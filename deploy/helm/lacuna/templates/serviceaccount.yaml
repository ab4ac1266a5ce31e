# It has no rights in Kubernetes. Vault and cloud providers know the pods by it.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lacuna.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
automountServiceAccountToken: false
