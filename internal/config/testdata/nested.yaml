---
bootstrap:
  servers: [PLAINTEXT://a:9092, b:9092]
databricks:
  host: ws.example.com/?o=
  token: "dapi-hush "
  warehouse: {id: 0012345678900e10}
connectors:
  - <<:
      flush.rows: 5
      snapshot.replace: off
    name: shop
    topics:
      regex: 'shop\..*'
    flush.rows: "1000" # a number as text
    table.change.feed: TRUE
    column:
      exclude:
        - größe
        - notes
      types:
        Price: DECIMAL(10,2)
        id: BIGINT
    overrides:
      audit:
        topics: [shop\.public\.payments]
        table: {mode: APPEND}
