/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
CREATE TABLE IF NOT EXISTS `main`.`shop`.`t` (
  `id` INT NOT NULL,
  `name` STRING,
  `doc` STRING,
  `_valid_from` TIMESTAMP,
  `_valid_to` TIMESTAMP,
  `_topic_id` STRING NOT NULL,
  `_partition` INT NOT NULL,
  `_offset` BIGINT NOT NULL,
  CONSTRAINT `ID` PRIMARY KEY (`_topic_id`, `_partition`, `_offset`)
) USING DELTA
CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.connector' = 'shop', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'history', 'lakesink.owner' = 'ID', 'lakesink.schema' = '{"revision":1,"time":1000,"emitted":1010000,"columns":[{"name":"id","type":"INT","into":"id"},{"name":"name","type":"STRING","into":"name"},{"name":"doc","type":"STRING","into":"doc"}],"key":["id"]}', 'lakesink.source' = 'shop-db.db.public.t', 'lakesink.topic' = 'shop-db.public.t', 'lakesink.topic.id' = 'TOPIC-ID', 'lakesink.verified' = '{"version":0,"emitted":1010000}');

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`shop`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 2 AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false)) OR (s.act = 0 AND t.`_topic_id` = 'TOPIC-ID' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = s.began
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'TOPIC-ID', s.part, s.pos);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 WHEN o.found IS NOT NULL THEN o.v2 ELSE own.v2 END AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`shop`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3 AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 2)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`shop`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3 AND t.`_valid_to` IS NULL) AS own ON own.k0 = b.c0
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`shop`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3 AND t.`_valid_to` IS NULL) AS o ON b.carried = 1 AND o.k0 = b.o0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 3 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 2)), false)) OR (s.act = 0 AND t.`_topic_id` = 'TOPIC-ID' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = s.began
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'TOPIC-ID', s.part, s.pos);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`shop`.`t` AS t WHERE t.`id` >= 4 AND t.`id` <= 4 AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 8)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 4 AND t.`id` <= 4 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 8)), false)) OR (s.act = 0 AND t.`_topic_id` = 'TOPIC-ID' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = greatest(TIMESTAMP'1970-01-01 00:00:00.005060Z', t.`_valid_from`)
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'TOPIC-ID', s.part, s.pos)
WHEN NOT MATCHED BY SOURCE AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 8)), false) THEN UPDATE SET `_valid_to` = greatest(TIMESTAMP'1970-01-01 00:00:00.005060Z', t.`_valid_from`);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
DESCRIBE HISTORY `main`.`shop`.`t` LIMIT 1;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
ALTER TABLE `main`.`shop`.`t` SET TBLPROPERTIES ('lakesink.verified' = '{"version":3,"emitted":5070000}');

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`shop`.`t` AS t WHERE t.`id` >= 5 AND t.`id` <= 6 AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 10)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 5 AND t.`id` <= 6 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 10)), false)) OR (s.act = 0 AND t.`_topic_id` = 'TOPIC-ID' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = s.began
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'TOPIC-ID', s.part, s.pos);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
SELECT count(*) AS total, count(CASE WHEN t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 10)), false) AND s.found IS NULL THEN 1 END) AS absent
FROM `main`.`shop`.`t` AS t
LEFT JOIN (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  ) AS u
) AS s ON t.`id` <=> s.k0
WHERE t.`_valid_to` IS NULL;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
DESCRIBE HISTORY `main`.`shop`.`t` LIMIT 1;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  ) AS u
) AS s
ON t.`id` <=> s.k0
WHEN NOT MATCHED BY SOURCE AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'TOPIC-ID' AND ((t.`_partition` = 0 AND t.`_offset` >= 10)), false) THEN UPDATE SET `_valid_to` = greatest(TIMESTAMP'1970-01-01 00:00:00.007080Z', t.`_valid_from`);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
DESCRIBE HISTORY `main`.`shop`.`t` LIMIT 1;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
ALTER TABLE `main`.`shop`.`t` SET TBLPROPERTIES ('lakesink.verified' = '{"version":6,"emitted":7090000}');
