{{- $cluster := gt (int .Values.members) 1 }}
{{- $earlier := dig "spec" "replicas" 1 (lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name) | int }}
{{- if and (gt $earlier 1) (not $cluster) }}
  {{- fail "a cluster cannot become one daemon: a member's folder does not open alone" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "lacuna.metadata" . | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-members
  replicas: {{ .Values.members }}
  # In order, the second member would wait for the first, which is not ready without it. Nor could an unready pod be updated.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ include "lacuna.selector" . }}
  template:
    metadata:
      labels: {{ include "lacuna.selector" . }}
      {{- /* The daemon reads its settings only at start, so a change of them must replace the pods. */}}
      annotations: {{ merge (dict "checksum/config" (include (print .Template.BasePath "/config.yaml") . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # A service named lacuna would otherwise set LACUNA_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      {{- if $cluster }}
      {{- with .Values.cluster.apartBy }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ quote . }}
              labelSelector:
                matchLabels: {{ include "lacuna.selector" $ }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "lacuna.selector" . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lacuna
          image: {{ required "image is required: build one from deploy/Dockerfile, and push it" .Values.image | quote }}
          args: [serve{{ if $cluster }}, --bootstrap{{ end }}]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: LACUNA_CONFIG, value: /etc/lacuna/$(POD).yaml}
            # Below the volume's top, which has lost+found and belongs to root.
            - {name: LACUNA_DATA, value: /data/lacuna}
            {{- if .Values.vault.address }}
            - {name: VAULT_ADDR, value: {{ quote .Values.vault.address }}}
            - {name: VAULT_KUBERNETES_ROLE, value: {{ quote .Values.vault.role }}}
            - {name: VAULT_KUBERNETES_TOKEN_FILE, value: /secrets/vault/token}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: http, containerPort: 7412}
            {{- if $cluster }}
            - {name: peer, containerPort: 7413}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{ toJson .Values.resources }}
          # Nothing answers until every tenant has recovered.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ include "lacuna.scheme" . }}}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ include "lacuna.scheme" . }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ include "lacuna.scheme" . }}}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: keys, mountPath: /keys}
            - {name: config, mountPath: /etc/lacuna, readOnly: true}
            - {name: metrics, mountPath: /secrets/metrics, readOnly: true}
            {{- if .Values.volumes.rootKeys.enabled }}
            - {name: root-keys, mountPath: /root-keys}
            {{- end }}
            {{- if not .Values.tls.endedByProxy }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $cluster }}
            - {name: cluster, mountPath: /secrets/cluster, readOnly: true}
            {{- end }}
            {{- if .Values.vault.address }}
            - {name: vault, mountPath: /secrets/vault, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes: # 288 is the mode 0440
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: metrics, secret: {secretName: {{ include "lacuna.metricsSecret" . }}, defaultMode: 288}}
        {{- if not .Values.tls.endedByProxy }}
        - {name: tls, secret: {secretName: {{ include "lacuna.tlsSecret" . }}, defaultMode: 288}}
        {{- end }}
        {{- if $cluster }}
        - {name: cluster, secret: {secretName: {{ .Values.cluster.secret | default (print .Release.Name "-cluster") | quote }}, defaultMode: 288}}
        {{- end }}
        {{- if .Values.vault.address }}
        - {name: vault, projected: {sources: [{serviceAccountToken: {path: token, audience: {{ quote .Values.vault.audience }}}}]}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    {{- include "lacuna.claim" (merge (dict "name" "data") .Values.volumes.data) | nindent 4 }}
    {{- include "lacuna.claim" (merge (dict "name" "keys") .Values.volumes.keys) | nindent 4 }}
    {{- if .Values.volumes.rootKeys.enabled }}
    {{- include "lacuna.claim" (merge (dict "name" "root-keys") .Values.volumes.rootKeys) | nindent 4 }}
    {{- end }}
