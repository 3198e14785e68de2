# The top level of lakesink's config file: the worker's settings, and defaults for every connector (docs/settings.md).
# It goes in a ConfigMap, so refer to secrets and do not write them here. Quote ids and the word off.
config: {}
#  bootstrap.servers: kafka:9092
#  databricks.host: dbc-a1b2c3d4-e5f6.cloud.databricks.com
#  databricks.warehouse.id: "1234567890abcdef"
#  databricks.token: ${dir:/etc/lakesink/secrets/databricks:token}

# Connectors that the release owns. The API can pause them, but not edit them.
connectors: []
#  - name: shop
#    topics.regex: shop\..*

# Existing Secrets, each mounted at /etc/lakesink/secrets/<name>. Workers follow a change without a restart.
secrets: []
# The same, at /etc/lakesink/connector-secrets/<name>. Connectors that are sent to the API may read these.
connectorSecrets: []

env: []
envFrom: []

# Sign in to Databricks with a token of the service account. Set databricks.client.id in config.
federation:
  enabled: false
  # One of the audiences of the federation policy. Empty means the API server's.
  audience: ""
  expirationSeconds: 3600

api:
  # An existing Secret with the API's token. It is required, unless authDisabled is true.
  existingSecret: ""
  tokenKey: token
  authDisabled: false
  # An existing Secret of the type kubernetes.io/tls, with which the pods serve HTTPS.
  tlsSecret: ""
  # Names by which the API is reached, beside those of the Service and the Ingress.
  hostNames: []
  # Keeps connectors from the API, and what is paused, in the topic <namespace>.<name>.config. If false, only
  # the connectors above run, and the workers share their status through <namespace>.<name>.status.
  # Secrets in that topic are sealed with a key that the chart makes once, in the Secret <name>-storage-key. With
  # helm template or Argo CD, bring your own: list it under secrets, and refer to it in config.storage.key.
  editable: true

replicaCount: 2

image:
  repository: lakesink
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# buffer.bytes of each worker. Its memory request and limit are twice this, plus 128 MiB.
bufferMiB: 256
# Laid over those figures.
resources:
  requests:
    cpu: 500m

spool:
  # Room for two batches of each topic, and their Parquet files. It is also the request for ephemeral storage.
  sizeLimit: 4Gi

# A worker needs up to 45 s to finish or cancel its writes.
terminationGracePeriodSeconds: 60

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

serviceAccount:
  create: true
  name: ""
  annotations: {}

service:
  type: ClusterIP
  port: 8083
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # With api.tlsSecret: laid over a serverName of <name>.<namespace>.svc.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for the dashboard sidecar of Grafana's chart.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# The default spreads the pods over nodes where it can.
topologySpreadConstraints: []
