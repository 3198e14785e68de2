-- The table.
CREATE TABLE IF NOT EXISTS `main`.`suite`.`t` (
  `id` INT NOT NULL,
  `name` STRING,
  `doc` STRING,
  `_deleted` BOOLEAN,
  `_op_time` TIMESTAMP,
  CONSTRAINT `pk_t_ID` PRIMARY KEY (`id`)
) USING DELTA
CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.connector' = 'test', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'soft-delete', 'lakesink.owner' = '9f86d081884c7d65', 'lakesink.schema' = '{"revision":1,"time":1000,"emitted":1010000,"columns":[{"name":"id","type":"INT","into":"id"},{"name":"name","type":"STRING","into":"name"},{"name":"doc","type":"STRING","into":"doc"}],"key":["id"]}', 'lakesink.source' = 'db.db.suite.t', 'lakesink.topic' = 'db.suite.t', 'lakesink.topic.id' = 'topic-id', 'lakesink.verified' = '{"version":0,"emitted":1010000}');

-- A first snapshot.
INSERT INTO `main`.`suite`.`t` (`id`, `name`, `doc`, `_deleted`, `_op_time`)
SELECT s.c0, s.c1, s.c2, s.act <> 0, s.began
FROM (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, timestamp_micros(b.began) AS began
  FROM staged AS b
) AS s;

-- An update that leaves a large value out, and a delete.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.f2 IS NOT NULL AS keep2, timestamp_micros(b.began) AS began
  FROM staged AS b
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2
WHEN MATCHED AND s.act = 1 AND NOT coalesce(t.`_deleted`, false) THEN UPDATE SET `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END, `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`, `_deleted`, `_op_time`) VALUES (s.c0, s.c1, s.c2, s.act <> 0, s.began);

-- One piece of that, after a timeout.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.f2 IS NOT NULL AS keep2, timestamp_micros(b.began) AS began
  FROM staged AS b
  WHERE b.piece % 4 = 3
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2
WHEN MATCHED AND s.act = 1 AND NOT coalesce(t.`_deleted`, false) THEN UPDATE SET `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END, `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`, `_deleted`, `_op_time`) VALUES (s.c0, s.c1, s.c2, s.act <> 0, s.began);

-- The values that it lost.
SELECT count(CASE WHEN s.f2 = 2 AND t.`doc` IS NULL THEN 1 END) AS lost2
FROM `main`.`suite`.`t` AS t
JOIN (
  SELECT b.act, b.c0 AS c0, b.f2
  FROM staged AS b
) AS s ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2;

-- A key change that leaves a large value out.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 ELSE o.v2 END AS c2, b.f2 IS NOT NULL AND o.found IS NULL AS keep2, timestamp_micros(b.began) AS began
  FROM staged AS b
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3 AND NOT coalesce(t.`_deleted`, false)) AS o ON b.carried = 1 AND o.k0 = b.o0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 3
WHEN MATCHED AND s.act = 1 AND NOT coalesce(t.`_deleted`, false) THEN UPDATE SET `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END, `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`, `_deleted`, `_op_time`) VALUES (s.c0, s.c1, s.c2, s.act <> 0, s.began);

-- A truncate.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act
  FROM staged AS b
) AS s
ON s.act < 0
WHEN NOT MATCHED BY SOURCE AND NOT coalesce(t.`_deleted`, false) THEN UPDATE SET `_deleted` = true, `_op_time` = TIMESTAMP'1970-01-01 00:00:00.005060Z';

-- A truncate, and a row after it.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, timestamp_micros(b.began) AS began
  FROM staged AS b
) AS s
ON t.`id` = s.c0 AND t.`id` >= 4 AND t.`id` <= 4
WHEN MATCHED AND s.act = 1 AND NOT coalesce(t.`_deleted`, false) THEN UPDATE SET `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = s.c2, `_deleted` = s.act <> 0, `_op_time` = s.began
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`, `_deleted`, `_op_time`) VALUES (s.c0, s.c1, s.c2, s.act <> 0, s.began)
WHEN NOT MATCHED BY SOURCE AND NOT coalesce(t.`_deleted`, false) THEN UPDATE SET `_deleted` = true, `_op_time` = TIMESTAMP'1970-01-01 00:00:00.006070Z';

-- A new column's default.
MERGE INTO `main`.`suite`.`t` AS t
USING (SELECT count(*) AS n FROM staged AS b) AS s
ON s.n >= 0 AND NOT coalesce(t.`_deleted`, false) AND t.`it's new` IS NULL
WHEN MATCHED THEN UPDATE SET `it's new` = 'it\'s';

-- A renamed column.
MERGE INTO `main`.`suite`.`t` AS t
USING (SELECT count(*) AS n FROM staged AS b) AS s
ON s.n >= 0
WHEN MATCHED THEN UPDATE SET `it's new` = t.`name`;

-- Rows beyond a first snapshot's.
SELECT a.n - b.n AS surplus
FROM (SELECT count(*) AS n FROM `main`.`suite`.`t` AS t WHERE NOT coalesce(t.`_deleted`, false)) AS a
CROSS JOIN (SELECT 0 AS n) AS b;

-- Rows beyond a later one's.
SELECT a.n - b.n AS surplus
FROM (SELECT count(*) AS n FROM `main`.`suite`.`t` AS t WHERE NOT coalesce(t.`_deleted`, false)) AS a
CROSS JOIN (SELECT count(*) AS n FROM (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s) AS b;

-- The rows that a snapshot lacks.
SELECT count(*) AS total, count(CASE WHEN NOT coalesce(t.`_deleted`, false) AND s.found IS NULL THEN 1 END) AS absent
FROM `main`.`suite`.`t` AS t
LEFT JOIN (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s ON t.`id` <=> s.k0
WHERE NOT coalesce(t.`_deleted`, false);

-- The sweep.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s
ON t.`id` <=> s.k0
WHEN NOT MATCHED BY SOURCE AND NOT coalesce(t.`_deleted`, false) THEN UPDATE SET `_deleted` = true, `_op_time` = TIMESTAMP'1970-01-01 00:00:00.009000Z';

