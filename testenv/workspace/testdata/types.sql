CREATE TABLE t (id SMALLINT, day DATE, at TIMESTAMP, wall TIMESTAMP_NTZ, f FLOAT, amount DECIMAL(38,10), bytes BINARY, v VARIANT, list ARRAY<INT>, code VARCHAR(2))

INSERT INTO t SELECT CAST(id AS SMALLINT), date_from_unix_date(days), timestamp_micros(micros), wall, CAST(ratio AS FLOAT), amount, bytes,
parse_json(text), from_json(text, 'ARRAY<INT>'), NULL FROM parquet.`/Volumes/main/default/files/batch.parquet`
----
3 | 3

SELECT * FROM t ORDER BY id
----
1 | 0001-01-01 | 0001-01-01T00:00:00.000Z | 0001-01-01T00:00:00.000 | NaN | 9999999999999999999999999999.9999999999 | AP8= | [1,null] | ["1",null] | NULL
2 | 9999-12-31 | 9999-12-31T23:59:59.999Z | 9999-12-31T23:59:59.999 | -Infinity | -0.5000000000 |  | {"a":"é","b":1.5} | NULL | NULL
3 | NULL | NULL | NULL | NULL | NULL | NULL | NULL | NULL | NULL

SELECT unix_micros(at), CAST(wall AS STRING), hex(bytes), to_json(v), to_json(list) FROM t ORDER BY id
----
-62135596800000000 | 0001-01-01 00:00:00.000001 | 00FF | [1,null] | [1,null]
253402300799999999 | 9999-12-31 23:59:59.999999 |  | {"a":"é","b":1.5} | NULL
NULL | NULL | NULL | NULL | NULL

INSERT INTO t (code) VALUES ('abc')
----
error DELTA_EXCEED_CHAR_VARCHAR_LIMIT

DESCRIBE TABLE t
----
id | smallint | NULL
day | date | NULL
at | timestamp | NULL
wall | timestamp_ntz | NULL
f | float | NULL
amount | decimal(38,10) | NULL
bytes | binary | NULL
v | variant | NULL
list | array<int> | NULL
code | varchar(2) | NULL

SELECT count(*) FROM parquet.`dbfs:/Volumes/main/default/files/{batch,other}.parquet`
----
3

SELECT count(*) FROM read_files('/Volumes/main/default/files/batch.parquet', format => 'parquet')
----
3

CREATE VIEW `Odd-View` AS SELECT id FROM t WHERE id > 1

SELECT max(id) FROM main.types.`odd-view`
----
3

DELETE FROM `odd-view`
----
error EXPECT_TABLE_NOT_VIEW

SELECT table_name, table_type FROM main.information_schema.tables WHERE table_schema = 'types' ORDER BY 1
----
odd-view | VIEW
t | MANAGED

CREATE TABLE copy AS SELECT id FROM t

SELECT count(*) FROM copy
----
3

DROP TABLE copy

SHOW TABLES
----
types | odd-view | false
types | t | false
