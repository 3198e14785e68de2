/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
CREATE TABLE IF NOT EXISTS `main`.`shop`.`t` (
  `id` INT NOT NULL,
  `name` STRING,
  `doc` STRING,
  CONSTRAINT `ID` PRIMARY KEY (`id`)
) USING DELTA
CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.connector' = 'shop', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'mirror', 'lakesink.owner' = 'ID', 'lakesink.schema' = '{"revision":1,"time":1000,"emitted":1010000,"columns":[{"name":"id","type":"INT","into":"id"},{"name":"name","type":"STRING","into":"name"},{"name":"doc","type":"STRING","into":"doc"}],"key":["id"]}', 'lakesink.source' = 'shop-db.db.public.t', 'lakesink.topic' = 'shop-db.public.t', 'lakesink.topic.id' = 'TOPIC-ID', 'lakesink.verified' = '{"version":0,"emitted":1010000}');

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
INSERT INTO `main`.`shop`.`t` (`id`, `name`, `doc`)
SELECT s.c0, s.c1, s.c2
FROM (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
) AS s;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 ELSE o.v2 END AS c2, b.f2 IS NOT NULL AND o.found IS NULL AS keep2
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`shop`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3) AS o ON b.carried = 1 AND o.k0 = b.o0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 3
WHEN MATCHED AND s.act = 1 THEN DELETE
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`) VALUES (s.c0, s.c1, s.c2);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
INSERT OVERWRITE `main`.`shop`.`t` (`id`, `name`, `doc`)
SELECT b.c0, b.c1, b.c2
FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
WHERE b.act = 0;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
DESCRIBE HISTORY `main`.`shop`.`t` LIMIT 1;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
ALTER TABLE `main`.`shop`.`t` SET TBLPROPERTIES ('lakesink.truncated' = '{"time":5060,"emitted":5070000}', 'lakesink.verified' = '{"version":3,"emitted":5070000}');

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
MERGE INTO `main`.`shop`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2
  FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
) AS s
ON t.`id` = s.c0 AND t.`id` >= 5 AND t.`id` <= 6
WHEN MATCHED AND s.act = 1 THEN DELETE
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = s.c2
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`) VALUES (s.c0, s.c1, s.c2);

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
SELECT count(*) AS total, count(CASE WHEN s.found IS NULL THEN 1 END) AS absent
FROM `main`.`shop`.`t` AS t
LEFT JOIN (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM parquet.`/Volumes/main/lakesink_staging/files/lakesink/g-ID/t-shop-db.public.t/batch-ID.parquet` AS b
  ) AS u
) AS s ON t.`id` <=> s.k0;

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
WHEN NOT MATCHED BY SOURCE THEN DELETE;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
DESCRIBE HISTORY `main`.`shop`.`t` LIMIT 1;

/* lakesink connector=shop topic=shop-db.public.t owner=ID table=main.shop.t */
ALTER TABLE `main`.`shop`.`t` SET TBLPROPERTIES ('lakesink.verified' = '{"version":6,"emitted":7090000}');
