# docs/deployment.md has the steps. Every object is named after the release.

# Required: an image built from deploy/Dockerfile, with its tag or digest.
image: ""
imagePullSecrets: []

# 1 for one daemon, or 3 or 5 for a cluster.
members: 1
cluster:
  # A secret whose key "cluster.key" holds what `lacuna cluster keygen` prints. By default RELEASE-cluster.
  secret: ""
  # The domain of Kubernetes' own DNS names.
  domain: cluster.local
  # No two members share a value of this label of the nodes. Empty lets them, so that one failure can take a majority.
  apartBy: kubernetes.io/hostname

tls:
  # A secret of the type kubernetes.io/tls, for both ports. By default RELEASE-tls.
  secret: ""
  # true serves plain text, for a mesh that encrypts.
  endedByProxy: false

# Further settings for the daemon, as in docs/configuration.md. The chart sets the ports, and the paths and members that it makes itself.
config:
  log: {format: json}

# The volumes' sizes and classes cannot be changed by an upgrade.
volumes:
  data: {size: 100Gi, storageClass: ""}
  keys: {size: 20Gi, storageClass: ""}
  # Give it a class that no volume snapshot or backup takes. A copy of the other two then loses its keys at the next rotation.
  # If it is lost, only a restore brings the ledger back, so configure a snapshot store. With Vault, a new ledger needs none.
  rootKeys: {enabled: true, size: 1Gi, storageClass: ""}

# With an address, the root keys are in Vault, where the pods sign in as the service account RELEASE. See docs/vault.md.
vault: {address: "", mount: lacuna, role: lacuna, audience: vault}

metrics:
  # A secret whose key "token" opens /metrics. By default the chart makes RELEASE-metrics.
  secret: ""
  # For the Prometheus operator. It takes the authority from the key "ca.crt" of the TLS secret, and expects
  # serverName, by default RELEASE.NAMESPACE.svc, in the certificate.
  podMonitor: {enabled: false, labels: {}, serverName: ""}

resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 2Gi}

# These go into the pods as they are: OTEL_ and AWS_ variables, a folder for the deletion ledger, and so on.
env: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
serviceAccountAnnotations: {}
