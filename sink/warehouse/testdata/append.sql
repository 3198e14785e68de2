-- The table.
CREATE TABLE IF NOT EXISTS `main`.`suite`.`t` (
  `id` INT,
  `name` STRING,
  `doc` STRING,
  `_op` STRING,
  `_op_time` TIMESTAMP,
  `_topic_id` STRING NOT NULL,
  `_partition` INT NOT NULL,
  `_offset` BIGINT NOT NULL,
  CONSTRAINT `pk_t_ID` PRIMARY KEY (`_topic_id`, `_partition`, `_offset`)
) USING DELTA
CLUSTER BY (`_partition`, `_offset`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.connector' = 'test', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'append', 'lakesink.owner' = '9f86d081884c7d65', 'lakesink.schema' = '{"revision":1,"time":1000,"emitted":1010000,"columns":[{"name":"id","type":"INT","into":"id"},{"name":"name","type":"STRING","into":"name"},{"name":"doc","type":"STRING","into":"doc"}]}', 'lakesink.source' = 'db.db.suite.t', 'lakesink.topic' = 'db.suite.t', 'lakesink.topic.id' = 'topic-id', 'lakesink.verified' = '{"version":0,"emitted":1010000}');

-- A first snapshot.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.op, timestamp_micros(b.began) AS began, b.part, b.pos
  FROM staged AS b
) AS s
ON t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos AND ((t.`_partition` = 0 AND t.`_offset` >= 0))
WHEN NOT MATCHED THEN INSERT (`id`, `name`, `doc`, `_op`, `_op_time`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.op, s.began, 'topic-id', s.part, s.pos);

-- An update that leaves a large value out, and a delete.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.c3 AS c3, b.op, timestamp_micros(b.began) AS began, b.part, b.pos
  FROM staged AS b
) AS s
ON t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos AND ((t.`_partition` = 0 AND t.`_offset` >= 0))
WHEN NOT MATCHED THEN INSERT (`id`, `name`, `doc`, `_unchanged`, `_op`, `_op_time`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.c3, s.op, s.began, 'topic-id', s.part, s.pos);

-- One piece of that, after a timeout.
MERGE INTO `main`.`suite`.`t` AS t
USING (
  SELECT b.act, b.c0 AS c0, b.c1 AS c1, b.c2 AS c2, b.c3 AS c3, b.op, timestamp_micros(b.began) AS began, b.part, b.pos
  FROM staged AS b
  WHERE b.piece % 4 = 3
) AS s
ON t.`_topic_id` = 'topic-id' AND t.`_partition` = s.part AND t.`_offset` = s.pos AND ((t.`_partition` = 0 AND t.`_offset` >= 0))
WHEN NOT MATCHED THEN INSERT (`id`, `name`, `doc`, `_unchanged`, `_op`, `_op_time`, `_topic_id`, `_partition`, `_offset`) VALUES (s.c0, s.c1, s.c2, s.c3, s.op, s.began, 'topic-id', s.part, s.pos);

