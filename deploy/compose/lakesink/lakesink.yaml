bootstrap.servers: ${env:KAFKA_BOOTSTRAP_SERVERS}
config.storage.topic: lakesink-config
config.storage.key: ${env:LAKESINK_STORAGE_KEY}

listeners: ${env:LAKESINK_LISTENER}
rest.host.names: lakesink
rest.auth.password: ${env:LAKESINK_PASSWORD}
rest.metrics.public: true
rest.allow.writes: true
sources.shop: ${env:SHOP_URL}

# The workspace is that of the DATABRICKS_* variables. Only the stand-in needs plain HTTP.
databricks.catalog: ${env:DATABRICKS_CATALOG}
databricks.allow.http: true

connectors:
  - name: shop
    topics.regex: shop\.public\..*
    table.name: lakesink_shop.{table}
    flush.interval: 5s
    diff.source: shop
    diff.interval: 30s
    heal.source: shop
    heal.signal.topic: shop-signal
