CREATE TABLE $mirror (
  `id` INT NOT NULL, `doc` STRING,
  CONSTRAINT `pk_mirror` PRIMARY KEY (`id`)
) USING DELTA CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'mirror',
  'lakesink.source' = 'PREFIX-db.db.public.mirror', 'lakesink.topic' = 'PREFIX-db.public.mirror', 'lakesink.topic.id' = 'ID-OF-mirror');
INSERT INTO $mirror VALUES (1, 'kept');

CREATE TABLE $soft_delete (
  `id` INT NOT NULL, `doc` STRING, `_deleted` BOOLEAN, `_op_time` TIMESTAMP,
  CONSTRAINT `pk_soft_delete` PRIMARY KEY (`id`)
) USING DELTA CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'soft-delete',
  'lakesink.source' = 'PREFIX-db.db.public.soft_delete', 'lakesink.topic' = 'PREFIX-db.public.soft_delete', 'lakesink.topic.id' = 'ID-OF-soft_delete');
INSERT INTO $soft_delete VALUES (1, 'kept', false, TIMESTAMP'2026-01-01 00:00:00Z'), (2, 'gone', true, TIMESTAMP'2026-01-01 00:00:00Z');

CREATE TABLE $append (
  `id` INT, `doc` STRING, `_op` STRING, `_op_time` TIMESTAMP,
  `_topic_id` STRING NOT NULL, `_partition` INT NOT NULL, `_offset` BIGINT NOT NULL,
  CONSTRAINT `pk_append` PRIMARY KEY (`_topic_id`, `_partition`, `_offset`)
) USING DELTA CLUSTER BY (`_partition`, `_offset`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'append',
  'lakesink.source' = 'PREFIX-db.db.public.append', 'lakesink.topic' = 'PREFIX-db.public.append', 'lakesink.topic.id' = 'ID-OF-append');
INSERT INTO $append VALUES (1, 'kept', 'INSERT', TIMESTAMP'2026-01-01 00:00:00Z', 'q1Sh-9_ISia_zwGINzRvyQ', 0, 0);

CREATE TABLE $history (
  `id` INT NOT NULL, `doc` STRING, `_valid_from` TIMESTAMP, `_valid_to` TIMESTAMP,
  `_topic_id` STRING NOT NULL, `_partition` INT NOT NULL, `_offset` BIGINT NOT NULL,
  CONSTRAINT `pk_history` PRIMARY KEY (`_topic_id`, `_partition`, `_offset`)
) USING DELTA CLUSTER BY (`id`)
TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'lakesink.created' = 'true', 'lakesink.format' = '1', 'lakesink.mode' = 'history',
  'lakesink.source' = 'PREFIX-db.db.public.history', 'lakesink.topic' = 'PREFIX-db.public.history', 'lakesink.topic.id' = 'ID-OF-history');
INSERT INTO $history VALUES (1, 'kept', TIMESTAMP'2026-01-01 00:00:00Z', NULL, 'q1Sh-9_ISia_zwGINzRvyQ', 0, 0);
