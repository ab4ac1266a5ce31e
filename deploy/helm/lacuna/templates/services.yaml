apiVersion: v1
kind: Service
metadata:
  {{- include "lacuna.metadata" . | nindent 2 }}
spec:
  # A lone daemon is unready while any one tenant cannot write. Reads, erasures and the
  # other tenants go on, and there is no second pod to send them to.
  publishNotReadyAddresses: {{ eq (int .Values.members) 1 }}
  # A session of the console belongs to the member that made it.
  sessionAffinity: ClientIP
  selector: {{ include "lacuna.selector" . }}
  ports:
    - {name: grpc, port: 7411, appProtocol: {{ ternary "grpc" "tls" .Values.tls.endedByProxy }}}
    - {name: http, port: 7412, appProtocol: {{ include "lacuna.scheme" . | lower }}}
---
# It gives each pod a name that lasts.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-members
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "lacuna.selector" . }}
spec:
  clusterIP: None
  # Members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {{ include "lacuna.selector" . }}
  ports:
    - {name: grpc, port: 7411, appProtocol: {{ ternary "grpc" "tls" .Values.tls.endedByProxy }}}
    - {name: http, port: 7412, appProtocol: {{ include "lacuna.scheme" . | lower }}}
    - {name: peer, port: 7413, appProtocol: tls}
