SELECT 1, -9223372036854775808, 18446744073709551615, 1.50, 1e10, 2L, true, NULL, "text", X'00ff'
----
1 | -9223372036854775808 | 18446744073709551615 | 1.50 | 1.0E10 | 2 | true | NULL | text | AP8=

SELECT hex('\'\\\u0000$\{x}\n\%\101é\uD83D\uDE00'), 'a${gone}b', r'\n', 'a' 'b', length(''), hex(X'')
----
275C00247B787D0A5C2541C3A9F09F9880 | ab | \n | ab | 0 | 

SELECT 'a''b'
----
error PARSE_SYNTAX_ERROR

SELECT CAST('NaN' AS DOUBLE), CAST('-Infinity' AS FLOAT), CAST('-0.0' AS DOUBLE), CAST(0.1 AS FLOAT), CAST(CAST(1e-7 AS DOUBLE) AS STRING), CAST('NaN' AS DOUBLE) = CAST('NaN' AS DOUBLE)
----
NaN | -Infinity | -0.0 | 0.1 | 1.0E-7 | true

SELECT DATE'0001-01-01', TIMESTAMP'2024-02-29 23:59:59.123456+01:00', TIMESTAMP_NTZ'9999-12-31T23:59:59.999999', unix_micros(TIMESTAMP'0001-01-01 00:00:00Z')
----
0001-01-01 | 2024-02-29T22:59:59.123Z | 9999-12-31T23:59:59.999 | -62135596800000000

SELECT CAST(TIMESTAMP'2024-01-01 00:00:00.120Z' AS STRING), CAST(TIMESTAMP_NTZ'2024-01-01 00:00:00' AS STRING), CAST(X'6162' AS STRING), hex(CAST('é\\' AS BINARY)), CAST(CAST(0.5 AS DECIMAL(5,3)) AS STRING), CAST(true AS STRING)
----
2024-01-01 00:00:00.12 | 2024-01-01 00:00:00 | ab | C3A95C | 0.500 | true

SELECT CAST(DATE'1500-03-01' AS TIMESTAMP_NTZ), unix_micros(CAST(TIMESTAMP_NTZ'1500-03-01 00:00:00.000001' AS TIMESTAMP)), CAST(timestamp_micros(-62135596800000000) AS TIMESTAMP_NTZ)
----
1500-03-01T00:00:00.000 | -14826671999999999 | 0001-01-01T00:00:00.000

SELECT DATE'infinity'
----
error INVALID_TYPED_LITERAL

SELECT NULL <=> NULL, 1 <=> NULL, NOT 1 <=> 2 AND 2 <=> 1 + 1, -7 % 3, greatest(1, NULL, 3), coalesce(NULL, 'b'), CASE WHEN 1 > 2 THEN 'x' ELSE 'y' END, concat('a', NULL)
----
true | false | true | -1 | 3 | b | y | NULL

SELECT count(*), count(c), max(c), sum(c) FROM (VALUES (1), (NULL), (3)) AS b (c)
----
3 | 2 | 3 | 4

SELECT c FROM VALUES (2), (NULL), (1) AS b (c) ORDER BY c
----
NULL
1
2

WITH a AS (SELECT 1 AS n), b AS (SELECT n + 1 AS m FROM a) SELECT n, m FROM a, b WHERE n IS DISTINCT FROM m
----
1 | 2

SELECT to_json(parse_json('{"b": 1.50, "a": [null, "é\\n", 12345678901234567890.123456789]}')), parse_json('null') IS NULL, parse_json(NULL), parse_json('"s"'), CAST(parse_json('"s"') AS STRING)
----
{"a":[null,"é\n",12345678901234567890.123456789],"b":1.5} | false | NULL | "s" | s

SELECT parse_json('{"a": 1, "a": 2}')
----
error MALFORMED_RECORD_IN_PARSING

SELECT parse_json('{')
----
error MALFORMED_RECORD_IN_PARSING

SELECT to_json(from_json('[1, null]', 'ARRAY<INT>')), from_json('oops', 'ARRAY<INT>'), from_json('["a", null]', 'ARRAY<STRING>'), from_json('["AP8="]', 'ARRAY<BINARY>'), from_json('[1.000000000000000000001]', 'ARRAY<DECIMAL(30,21)>')
----
[1,null] | NULL | ["a",null] | ["AP8="] | ["1.000000000000000000001"]

SELECT to_json(from_json('{"k": [1]}', 'MAP<STRING, ARRAY<BIGINT>>')), from_json('{"x y": 1.5, "at": "2024-01-01T00:00:00.5Z"}', 'STRUCT<`x y`: DOUBLE, at: TIMESTAMP, no: INT>'), from_json(NULL, 'STRUCT<a: INT>')
----
{"k":[1]} | {"x y":"1.5","at":"2024-01-01T00:00:00.500Z","no":null} | NULL

SELECT array(1, 2), map('a', 1), named_struct('a', 'x')
----
["1","2"] | {"a":"1"} | {"a":"x"}

SELECT CAST('x' AS INT)
----
error CAST_INVALID_INPUT

SELECT CAST(300 AS TINYINT)
----
error CAST_OVERFLOW

SELECT CAST(300.5 AS DECIMAL(2,1))
----
error NUMERIC_VALUE_OUT_OF_RANGE

SELECT 1 / 0
----
error DIVIDE_BY_ZERO

SELECT nothing FROM (SELECT 1 AS a)
----
error UNRESOLVED_COLUMN

SELECT * FROM nowhere
----
error TABLE_OR_VIEW_NOT_FOUND

SELECT FROM WHERE (
----
error PARSE_SYNTAX_ERROR

SELECT 1; SELECT 2
----
error PARSE_SYNTAX_ERROR

SET spark.databricks.delta.write.txnAppId = x
----
error CONFIG_NOT_AVAILABLE

SELECT conv(substr(sha2('é', 256), 1, 15), 16, 10), sha2(X'00ff', 256), regexp_replace('10.500', '[.]?0+$', ''), regexp_replace('aXbX', 'X', '-')
----
335963851935923253 | 06eb7d6a69ee19e5fbdf749018d3d2abfa04bcbd1365db312eb86dc7169389b8 | 10.5 | a-b-
