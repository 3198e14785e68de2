/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
CREATE TABLE IF NOT EXISTS `main`.`shop`.`t` (
  `id` INT,
  `name` STRING,
  `doc` STRING,
  `_op` STRING,
  `_op_time` TIMESTAMP,
  `_topic_id` STRING NOT NULL,
  `_partition` INT NOT NULL,
  `_offset` BIGINT NOT NULL,
  CONSTRAINT `ID` PRIMARY KEY (`_topic_id`, `_partition`, `_offset`)
) USING DELTA
CLUSTER BY (`_partition`, `_offset`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.connector' = 'shop', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'append', 'lakesink.owner' = 'ID', 'lakesink.schema' = '{"revision":1,"time":1000,"emitted":1010000,"columns":[{"name":"id","type":"INT","into":"id"},{"name":"name","type":"STRING","into":"name"},{"name":"doc","type":"STRING","into":"doc"}]}', 'lakesink.source' = 'shop-db.db.public.t', 'lakesink.topic' = 'shop-db.public.t', 'lakesink.topic.id' = 'TOPIC-ID', 'lakesink.verified' = '{"version":0,"emitted":1010000}');

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.op, timestamp_micros(b.began) AS began, b.part, b.pos
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
) AS s
ON t.`_topic_id` = 'TOPIC-ID' AND t.`_partition` = s.part AND t.`_offset` = s.pos AND ((t.`_partition` = 0 AND t.`_offset` >= 0))
WHEN NOT MATCHED THEN INSERT (`id`, `name`, `doc`, `_op`, `_op_time`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.op, s.began, 'TOPIC-ID', s.part, s.pos);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
ALTER TABLE `main`.`shop`.`t` ADD COLUMNS (`_unchanged` STRING);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.c3 AS c3, b.op, timestamp_micros(b.began) AS began, b.part, b.pos
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
) AS s
ON t.`_topic_id` = 'TOPIC-ID' AND t.`_partition` = s.part AND t.`_offset` = s.pos AND ((t.`_partition` = 0 AND t.`_offset` >= 2))
WHEN NOT MATCHED THEN INSERT (`id`, `name`, `doc`, `_unchanged`, `_op`, `_op_time`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.c3, s.op, s.began, 'TOPIC-ID', s.part, s.pos);
