CREATE TABLE IF NOT EXISTS main.writes.t (`id` BIGINT NOT NULL, `note` STRING, `n` INT, CONSTRAINT `pk_t` PRIMARY KEY (`id`)) USING DELTA CLUSTER BY (`id`) TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')

INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (4, 'd', 4), (5, 'e', 5)
----
4 | 4

/* a comment */ MERGE INTO t AS t USING (SELECT b.id, b.gone, coalesce(old.note, 'new') AS note FROM parquet.`/Volumes/main/default/files/batch.parquet` AS b
LEFT JOIN (SELECT id, note FROM t WHERE id >= 1) AS old ON old.id = b.id + 1 UNION ALL SELECT 9, true, NULL) AS s
ON t.id <=> s.id AND (t.id >= 1 AND t.id <= 9 OR t.id IS NULL)
WHEN MATCHED AND s.gone THEN DELETE WHEN MATCHED THEN UPDATE SET t.note = CASE WHEN s.gone THEN t.note ELSE s.note END
WHEN NOT MATCHED AND NOT s.gone THEN INSERT (id, note) VALUES (s.id, s.note) WHEN NOT MATCHED BY SOURCE AND t.n > 4 THEN DELETE
----
4 | 1 | 2 | 1

SELECT * FROM t ORDER BY id
----
1 | b | 1
3 | d | NULL
4 | d | 4

MERGE INTO t USING (SELECT * FROM (VALUES (1, true), (1, false)) AS b (id, go)) AS s ON t.id = s.id WHEN MATCHED AND s.go THEN UPDATE SET n = 0
----
error DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE

MERGE INTO t USING (SELECT * FROM (VALUES (1), (1)) AS b (id)) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 0
----
error DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE

MERGE INTO t USING (SELECT * FROM (VALUES (1), (1)) AS b (id)) AS s ON t.id = s.id WHEN MATCHED THEN DELETE
----
1 | 0 | 1 | 0

MERGE INTO t USING (SELECT * FROM (VALUES (7, 'x', 1), (7, 'x', 1), (3, 'x', 1)) AS b (id, note, n)) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *
----
2 | 0 | 0 | 2

MERGE INTO t USING (SELECT 99 AS id) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 0
----
0 | 0 | 0 | 0

DESCRIBE HISTORY nowhere
----
error TABLE_OR_VIEW_NOT_FOUND

MERGE INTO t USING (SELECT 3 AS id) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET lacking = 0
----
error DELTA_MERGE_UNRESOLVED_EXPRESSION

MERGE INTO t USING (SELECT lacking AS id) AS s ON t.id = s.id WHEN MATCHED THEN DELETE
----
error UNRESOLVED_COLUMN

MERGE INTO t USING (SELECT CAST(NULL AS BIGINT) AS id) AS s ON t.id = s.id WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)
----
error DELTA_NOT_NULL_CONSTRAINT_VIOLATED

MERGE INTO t USING (SELECT 3 AS id, 3000000000 AS n) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n
----
error DELTA_CAST_OVERFLOW_IN_TABLE_WRITE

MERGE INTO t USING (SELECT * FROM parquet.`/Volumes/main/default/files/gone.parquet`) AS s ON t.id = s.id WHEN MATCHED THEN DELETE
----
error PATH_NOT_FOUND

INSERT OVERWRITE t (id, note) SELECT id + 10, note FROM t WHERE id < 7
----
2 | 2

ALTER TABLE t ADD CONSTRAINT small CHECK (id < 5)
----
error DELTA_NEW_CHECK_CONSTRAINT_VIOLATION

ALTER TABLE t ADD CONSTRAINT noted CHECK (note <> 'bad')

INSERT INTO t VALUES (20, 'bad', 1)
----
error DELTA_VIOLATE_CONSTRAINT_WITH_VALUES

INSERT INTO t VALUES (20, NULL, 1)
----
error DELTA_VIOLATE_CONSTRAINT_WITH_VALUES

ALTER TABLE t DROP CONSTRAINT noted

UPDATE t SET note = 'bad' WHERE id = 13
----
1

DELETE FROM t WHERE id = 14
----
1

SELECT * FROM t
----
13 | bad | NULL

INSERT OVERWRITE t (id) SELECT id FROM parquet.`/Volumes/main/default/files/batch.parquet` WHERE false
----
0 | 0

SELECT count(*) FROM t
----
0
