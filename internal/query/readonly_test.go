package query

import (
	"errors"
	"testing"
)

func TestReadOnlyAccepts(t *testing.T) {
	for _, sql := range []string{
		"SELECT 1",
		"select replace(a, 'x', 'y'), `delete`, t.update FROM t",
		"SHOW CREATE TABLE t",
		"DESC t",
		"DESCRIBE HISTORY t",
		"EXPLAIN FORMATTED SELECT 1",
		"EXPLAIN DELETE FROM t",
		"(SELECT 1) UNION (SELECT 2)",
		"WITH a AS (SELECT 1), `b``c` (x) AS (VALUES (1)) SELECT * FROM a",
		"WITH RECURSIVE r(n) MAX RECURSION LEVEL 9 AS (SELECT 1) SELECT * FROM r",
		"WITH insert AS (SELECT 1) SELECT * FROM insert",
		"-- DROP TABLE t;\r\nSELECT 1",
		"/* a /* nested; */ DELETE */ SELECT /*+ COALESCE(1) */ 1",
		`SELECT 'it\'s; DROP TABLE t', "a;b", r'\'`,
	} {
		if got, err := ReadOnly(sql + " ;\n;"); err != nil || got != sql {
			t.Errorf("ReadOnly(%q) = %q, %v", sql, got, err)
		}
	}
}

func TestReadOnlyRefuses(t *testing.T) {
	for _, sql := range []string{
		"INSERT INTO t VALUES (1)",
		"WITH a AS (SELECT 1) INSERT INTO t SELECT * FROM a",
		"WITH a AS (SELECT 1) MERGE INTO t USING a ON true WHEN MATCHED THEN DELETE",
		"WITH a AS (DELETE FROM t) SELECT 1",
		"WITH a AS (SELECT 1) FROM a INSERT INTO t SELECT *",
		"WITH a AS (SELECT ')') DELETE FROM t",
		"FROM a INSERT INTO t SELECT *",
		"SELECT 1; DROP TABLE t",
		"SELECT '--'; DROP TABLE t",
		"SELECT 1 -- x\r; DROP TABLE t",
		`SELECT r'\'; DROP TABLE t --'`,
		"SELECT `a\\`; DROP TABLE t --`",
		"/* SELECT */ DELETE FROM t",
		"/* /* */ SELECT */ DELETE FROM t",
		"-- a \\\nSELECT 1\nDELETE FROM t",
		"SELECT '${x}'",
		"SELECT 'open",
		"EXPLAIN EXECUTE IMMEDIATE 'DROP TABLE t'",
		"BEGIN SELECT 1 END",
		"CALL p()",
		"WITH",
	} {
		if _, err := ReadOnly(sql); !errors.Is(err, ErrWrites) {
			t.Errorf("ReadOnly(%q) = %v, want a refusal", sql, err)
		}
	}
}
