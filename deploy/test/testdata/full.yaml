# Every part of the chart.
config:
  bootstrap.servers: ${env:KAFKA_BOOTSTRAP_SERVERS}
  databricks.host: ${dir:/etc/lakesink/secrets/environment:DATABRICKS_HOST}
  databricks.warehouse.id: "0123456789abcdef"
  databricks.client.id: ${dir:/etc/lakesink/secrets/principal.v2:id}
connectors:
  - name: shop
    topics.regex: .*\.public\..*
    table.name: chart.{table}
    table.optimize.interval: "off"
    flush.interval: 1s
    flush.rows: 1000000
secrets: [environment, principal.v2]
connectorSecrets: [team]
env:
  - name: KAFKA_BOOTSTRAP_SERVERS
    valueFrom:
      secretKeyRef: {name: environment, key: KAFKA_BOOTSTRAP_SERVERS}
federation: {enabled: true, audience: databricks}
api:
  existingSecret: api
  tokenKey: bearer
  tlsSecret: certificate
  hostNames: [lakesink.internal]
bufferMiB: 1024
resources:
  limits: {cpu: 4}
podDisruptionBudget: {maxUnavailable: 50%}
serviceAccount:
  annotations: {example.com/role: sink}
ingress: {enabled: true, className: nginx, host: lakesink.example.com, tlsSecret: public}
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
  tlsConfig:
    ca:
      secret: {name: certificate, key: tls.crt}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
imagePullSecrets: [{name: pull}]
podAnnotations: {example.com/owner: data}
podLabels: {tier: data}
priorityClassName: high
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, operator: Exists}]
