# One daemon. It needs an image built from deploy/Dockerfile, and a TLS secret named lacuna-tls.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lacuna
data:
  lacuna.yaml: |
    listen: ":7411"
    http: ":7412"
    keys: {dir: /keys/lacuna, root: /root-keys} # or Vault: see docs/vault.md
    tls: {cert: /tls/tls.crt, key: /tls/tls.key}
    log: {format: json}
---
apiVersion: v1
kind: Service
metadata:
  name: lacuna
spec:
  clusterIP: None
  # The pod is unready while any one tenant cannot write. Reads, erasures and the
  # other tenants go on, and there is no second pod to send them to.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: lacuna}
  ports:
    - {name: grpc, port: 7411}
    - {name: https, port: 7412}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lacuna
spec:
  serviceName: lacuna
  # A second replica would be a second, unrelated ledger behind the same name.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lacuna}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lacuna}
    spec:
      automountServiceAccountToken: false
      # A service named lacuna would otherwise set LACUNA_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lacuna
          image: lacuna:devel
          env:
            - {name: LACUNA_DATA, value: /data/lacuna}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: https, containerPort: 7412}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          # Nothing answers until every tenant has recovered.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: keys, mountPath: /keys}
            - {name: root-keys, mountPath: /root-keys}
            - {name: config, mountPath: /etc/lacuna, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: config, configMap: {name: lacuna}}
        - {name: tls, secret: {secretName: lacuna-tls, defaultMode: 288}} # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOncePod]
        resources: {requests: {storage: 100Gi}}
    - metadata:
        name: keys
      spec:
        accessModes: [ReadWriteOncePod]
        resources: {requests: {storage: 20Gi}}
    # Keep this volume out of volume snapshots and backups. A copy of the other two then loses its keys at the next rotation.
    # If this one is lost, only a restore brings the ledger back, so configure a snapshot store.
    - metadata:
        name: root-keys
      spec:
        accessModes: [ReadWriteOncePod]
        resources: {requests: {storage: 1Gi}}
