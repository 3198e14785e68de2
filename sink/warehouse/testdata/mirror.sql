-- The table.
CREATE TABLE IF NOT EXISTS `main`.`suite`.`t` (
  `id` INT NOT NULL,
  `name` STRING,
  `doc` STRING,
  CONSTRAINT `pk_t_ID` PRIMARY KEY (`id`)
) USING DELTA
CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.connector' = 'test', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'mirror', 'lakesink.owner' = '9f86d081884c7d65', 'lakesink.schema' = '{"revision":1,"time":1000,"emitted":1010000,"columns":[{"name":"id","type":"INT","into":"id"},{"name":"name","type":"STRING","into":"name"},{"name":"doc","type":"STRING","into":"doc"}],"key":["id"]}', 'lakesink.source' = 'db.db.suite.t', 'lakesink.topic' = 'db.suite.t', 'lakesink.topic.id' = 'topic-id', 'lakesink.verified' = '{"version":0,"emitted":1010000}');

-- A first snapshot.
INSERT INTO `main`.`suite`.`t` (`id`, `name`, `doc`)
SELECT s.c0, s.c1, s.c2
FROM (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2
  FROM staged AS b
) AS s;

-- An update that leaves a large value out, and a delete.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.f2 IS NOT NULL AS keep2
  FROM staged AS b
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2
WHEN MATCHED AND s.act = 1 THEN DELETE
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`) VALUES (s.c0, s.c1, s.c2);

-- One piece of that, after a timeout.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.f2 IS NOT NULL AS keep2
  FROM staged AS b
  WHERE b.piece % 4 = 3
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2
WHEN MATCHED AND s.act = 1 THEN DELETE
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`) VALUES (s.c0, s.c1, s.c2);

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
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 ELSE o.v2 END AS c2, b.f2 IS NOT NULL AND o.found IS NULL AS keep2
  FROM staged AS b
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 3) AS o ON b.carried = 1 AND o.k0 = b.o0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 3
WHEN MATCHED AND s.act = 1 THEN DELETE
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`) VALUES (s.c0, s.c1, s.c2);

-- A truncate.
INSERT OVERWRITE `main`.`suite`.`t` (`id`, `name`, `doc`)
SELECT b.c0, b.c1, b.c2
FROM staged AS b
WHERE b.act = 0;

-- A truncate, and a row after it.
INSERT OVERWRITE `main`.`suite`.`t` (`id`, `name`, `doc`)
SELECT b.c0, b.c1, b.c2
FROM staged AS b
WHERE b.act = 0;

-- A new column's default.
MERGE INTO `main`.`suite`.`t` AS t
USING (SELECT count(*) AS n FROM staged AS b) AS s
ON s.n >= 0 AND t.`it's new` IS NULL
WHEN MATCHED THEN UPDATE SET `it's new` = 'it\'s';

-- A renamed column.
MERGE INTO `main`.`suite`.`t` AS t
USING (SELECT count(*) AS n FROM staged AS b) AS s
ON s.n >= 0
WHEN MATCHED THEN UPDATE SET `it's new` = t.`name`;

-- Rows beyond a first snapshot's.
SELECT a.n - b.n AS surplus
FROM (SELECT count(*) AS n FROM `main`.`suite`.`t` AS t) AS a
CROSS JOIN (SELECT 0 AS n) AS b;

-- Rows beyond a later one's.
SELECT a.n - b.n AS surplus
FROM (SELECT count(*) AS n FROM `main`.`suite`.`t` AS t) AS a
CROSS JOIN (SELECT count(*) AS n FROM (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s) AS b;

-- The rows that a snapshot lacks.
SELECT count(*) AS total, count(CASE WHEN s.found IS NULL THEN 1 END) AS absent
FROM `main`.`suite`.`t` AS t
LEFT JOIN (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s ON t.`id` <=> s.k0;

-- The sweep.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT DISTINCT 1 AS found, k0 FROM (
    SELECT b.c0 AS k0 FROM staged AS b
    UNION ALL SELECT k0 FROM earlier_keys AS b
  ) AS u
) AS s
ON t.`id` <=> s.k0
WHEN NOT MATCHED BY SOURCE THEN DELETE;

-- Whether counts that are too high come of keys with several rows.
SELECT count(*) AS doubled
FROM (SELECT 1 AS one FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 1 AND t.`id` <= 2 GROUP BY t.`id` HAVING count(*) > 1) AS d;

-- A link of a chain of key changes.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, CASE WHEN b.f2 IS NULL THEN b.c2 ELSE o.v2 END AS c2, b.f2 IS NOT NULL AND o.found IS NULL AND b.carried IS NULL AS keep2
  FROM staged AS b
  LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 5 AND t.`id` <= 6) AS o ON b.carried = 1 AND o.k0 = b.o0
) AS s
ON t.`id` = s.c0 AND t.`id` >= 5 AND t.`id` <= 6
WHEN MATCHED AND s.act = 1 THEN DELETE
WHEN MATCHED AND s.act <> 1 THEN UPDATE SET `name` = s.c1, `doc` = CASE WHEN s.keep2 THEN t.`doc` ELSE s.c2 END
WHEN NOT MATCHED AND s.act <> 1 THEN INSERT (`id`, `name`, `doc`) VALUES (s.c0, s.c1, s.c2);

-- Whether an earlier attempt has applied it.
SELECT count(CASE WHEN (b.act = 0) = (own.found IS NULL) THEN 1 END) AS unmoved
FROM staged AS b
LEFT JOIN (SELECT 1 AS found, t.`id` AS k0, t.`doc` AS v2 FROM `main`.`suite`.`t` AS t WHERE t.`id` >= 5 AND t.`id` <= 6) AS own ON own.k0 = b.c0
WHERE b.carried = 1 OR b.act <> 0;

-- The rows that break a constraint.
SELECT lakesink_part, lakesink_pos, lakesink_rule FROM (
  SELECT lakesink_part, lakesink_pos, CASE
    WHEN (`id` IS NOT NULL
    ) IS NOT TRUE THEN 0
    WHEN lakesink_gap2 IS NULL AND (length(doc) < 9
    ) IS NOT TRUE THEN 1 END AS lakesink_rule
  FROM (
    SELECT b.part AS lakesink_part, b.pos AS lakesink_pos, b.c0 AS `id`, b.c1 AS `name`, b.c2 AS `doc`, b.f2 AS lakesink_gap2
    FROM staged AS b
    WHERE b.act = 0
  ) AS r
) AS v
WHERE lakesink_rule IS NOT NULL
ORDER BY lakesink_pos
LIMIT 10000;

-- A repair of keys that have several rows.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, two.inserts, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2
  FROM staged AS b
  CROSS JOIN (SELECT 0 AS inserts UNION ALL SELECT 1) AS two
) AS s
ON t.`id` = s.c0 AND t.`id` >= 1 AND t.`id` <= 2 AND s.inserts = 0
WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND s.inserts = 1 THEN INSERT (`id`, `name`, `doc`) VALUES (s.c0, s.c1, s.c2);

