bootstrap.servers: a:9092,b:9092
databricks.host: https://ws.example.com
databricks.token: dapi-hush
databricks.warehouse.id: "0012345678900e10"
connectors:
  - name: shop
    topics.regex: shop\..*
    flush.rows: 1000
    snapshot.replace: "off"
    table.change.feed: true
    column.exclude: größe,notes
    column.types: price:DECIMAL(10,2),id:BIGINT
    overrides: audit
    overrides.audit.topics: shop\.public\.payments
    overrides.audit.table.mode: append
