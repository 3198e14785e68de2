-- The table.
CREATE TABLE IF NOT EXISTS `main`.`suite`.`t` (
  `id` INT NOT NULL,
  `name` STRING,
  `doc` STRING,
  `_valid_from` TIMESTAMP,
  `_valid_to` TIMESTAMP,
  `_topic_id` STRING NOT NULL,
  `_partition` INT NOT NULL,
  `_offset` BIGINT NOT NULL,
  CONSTRAINT `pk_t_ID` PRIMARY KEY (`_topic_id`, `_partition`, `_offset`)
) USING DELTA
CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.connector' = 'test', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'history', 'lakesink.owner' = '9f86d081884c7d65', 'lakesink.schema' = '{"revision":1,"time":1000,"emitted":1010000,"columns":[{"name":"id","type":"INT","into":"id"},{"name":"name","type":"STRING","into":"name"},{"name":"doc","type":"STRING","into":"doc"}],"key":["id"]}', 'lakesink.source' = 'db.db.suite.t', 'lakesink.topic' = 'db.suite.t', 'lakesink.topic.id' = 'topic-id', 'lakesink.verified' = '{"version":0,"emitted":1010000}');

-- A first snapshot.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM staged AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 2 AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false)) OR (s.act = 0 AND t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = s.began
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'topic-id', s.part, s.pos);

-- An update that leaves a large value out, and a delete.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 ELSE own.v2 END AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM staged AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 2 AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 2 AND t.`_valid_to` IS NULL) AS own ON own.k0 = b.c0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false)) OR (s.act = 0 AND t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = s.began
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'topic-id', s.part, s.pos);

-- One piece of that, after a timeout.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 ELSE own.v2 END AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM staged AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 2 AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 2 AND t.`_valid_to` IS NULL) AS own ON own.k0 = b.c0
  WHERE b.piece % 4 = 3
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false)) OR (s.act = 0 AND t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = s.began
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'topic-id', s.part, s.pos);

-- The values that it lost.
SELECT count(CASE WHEN s.f2 = 2 AND t.`doc` IS NULL THEN 1 END) AS lost2
FROM `main`.`suite`.`t` AS t
JOIN (
  SELECT b.act, b.c0 AS c0, b.f2, b.part, b.pos
  FROM staged AS b
) AS s ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2 AND t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos;

-- A key change that leaves a large value out.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 WHEN o.found IS NOT NULL THEN o.v2 ELSE own.v2 END AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM staged AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3 AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3 AND t.`_valid_to` IS NULL) AS own ON own.k0 = b.c0
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3 AND t.`_valid_to` IS NULL) AS o ON b.carried = 1 AND o.k0 = b.o0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 3 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false)) OR (s.act = 0 AND t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = s.began
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'topic-id', s.part, s.pos);

-- A truncate.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act
  FROM staged AS b
) AS s
ON s.act < 0
WHEN NOT MATCHED BY SOURCE AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) THEN UPDATE SET `_valid_to` = greatest(TIMESTAMP'1970-01-01 00:00:00.005060Z', t.`_valid_from`);

-- A truncate, and a row after it.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, greatest(timestamp_micros(b.began), past.reach) AS began, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM staged AS b
  LEFT JOIN (SELECT t.`id` AS k0, max(coalesce(t.`_valid_to`, t.`_valid_from`)) AS reach FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 4 AND t.`id` <= 4 AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) GROUP BY t.`id`) AS past ON past.k0 = b.c0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 4 AND t.`id` <= 4 AND ((s.act = 1 AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false)) OR (s.act = 0 AND t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET `_valid_to` = greatest(TIMESTAMP'1970-01-01 00:00:00.006070Z', t.`_valid_from`)
WHEN MATCHED AND t.`_valid_to` IS NULL AND s.ended IS NOT NULL THEN UPDATE SET `_valid_to` = greatest(s.ended, t.`_valid_from`)
WHEN NOT MATCHED AND s.act = 0 THEN INSERT (`id`, `name`, `doc`, `_valid_from`, `_valid_to`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.began, s.ended, 'topic-id', s.part, s.pos)
WHEN NOT MATCHED BY SOURCE AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) THEN UPDATE SET `_valid_to` = greatest(TIMESTAMP'1970-01-01 00:00:00.006070Z', t.`_valid_from`);

-- A new column's default.
MERGE INTO `main`.`suite`.`t` AS t
USING (SELECT count(*) AS n FROM staged AS b) AS s
ON s.n >= 0 AND t.`_valid_to` IS NULL AND t.`it's new` IS NULL
WHEN MATCHED THEN UPDATE SET `it's new` = 'it\'s';

-- A renamed column.
MERGE INTO `main`.`suite`.`t` AS t
USING (SELECT count(*) AS n FROM staged AS b) AS s
ON s.n >= 0
WHEN MATCHED THEN UPDATE SET `it's new` = t.`name`;

-- Rows beyond a first snapshot's.
SELECT a.n - b.n AS surplus
FROM (SELECT count(*) AS n FROM `main`.`suite`.`t` AS t WHERE t.`_valid_to` IS NULL) AS a
CROSS JOIN (SELECT 0 AS n) AS b;

-- Rows beyond a later one's.
SELECT a.n - b.n AS surplus
FROM (SELECT count(*) AS n FROM `main`.`suite`.`t` AS t WHERE t.`_valid_to` IS NULL) AS a
CROSS JOIN (SELECT count(*) AS n FROM (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s) AS b;

-- The rows that a snapshot lacks.
SELECT count(*) AS total, count(CASE WHEN t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) AND s.found IS NULL THEN 1 END) AS absent
FROM `main`.`suite`.`t` AS t
LEFT JOIN (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s ON t.`id` <=> s.k0
WHERE t.`_valid_to` IS NULL;

-- The sweep.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s
ON t.`id` <=> s.k0
WHEN NOT MATCHED BY SOURCE AND t.`_valid_to` IS NULL AND NOT coalesce(t.`_topic_id` = 'topic-id' AND ((t.`_partition` = 0 AND t.`_offset` >= 0)), false) THEN UPDATE SET `_valid_to` = greatest(TIMESTAMP'1970-01-01 00:00:00.009000Z', t.`_valid_from`);

