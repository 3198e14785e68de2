CREATE TABLE $t (`id` INT NOT NULL, `email` STRING, `old` STRING, `state` STRING, CONSTRAINT `pk_t` PRIMARY KEY (`id`)) USING DELTA
TBLPROPERTIES ('lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'mirror',
  'lakesink.source' = 'PREFIX-db.db.public.t', 'lakesink.topic' = 'PREFIX-db.public.t', 'lakesink.topic.id' = 'TOPIC-ID',
  'lakesink.owner' = 'OWNER', 'lakesink.connector' = 'shop',
  'lakesink.schema' = '{"revision":3,"time":5000,"emitted":5000000,"connector":"shop","columns":[{"name":"id","type":"INT","into":"id"},{"name":"email","type":"STRING","into":"email"},{"name":"state","type":"STRING","into":"state","since":5000,"returned":true,"fill":"bmV3","fillType":"STRING"},{"name":"old","into":"old","dropped":true}],"key":["id"],"rules":["email"]}',
  'lakesink.hidden' = '{"email":"hash:83be6d3a"}', 'lakesink.purge' = '["email"]',
  'lakesink.verified' = '{"version":0,"emitted":4000000}', 'lakesink.truncated' = '{"time":4000,"emitted":4000000}',
  'lakesink.incomplete.column' = '{"cause":"column","columns":["state"],"since":"2026-01-01T00:00:00Z","text":"older rows lack state","remedy":"repair","accepted":true}',
  'lakesink.incomplete.unswept' = '{"cause":"unswept","since":"2026-01-01T00:00:01Z","text":"the table has 2 rows that a snapshot lacked","remedy":"sweep","sweep":{"rows":2,"keys":"bbbbbbbbbbbbbbbbbbbbbbbbbb","offsets":{"0":0},"time":4500}}');
INSERT INTO $t VALUES (1, '97e7d492b99cf4dc6904795208a1c16d1748a6e0b43ecc285d06fb90751e031a', 'stale', 'new'), (2, '97e7d492b99cf4dc6904795208a1c16d1748a6e0b43ecc285d06fb90751e031a', 'kept', 'new');
