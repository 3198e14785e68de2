# The least that installs, with the settings nested as --set writes them. Connectors come through the API.
config:
  bootstrap:
    servers: ${env:KAFKA_BOOTSTRAP_SERVERS}
  log:
    format: text
api:
  authDisabled: true
envFrom:
  - secretRef: {name: environment}
