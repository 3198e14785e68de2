package e2e

import (
	"fmt"
	"testing"
)

// These tests run on both engines, since they depend on how one reads SQL.

func TestAWatermarkMissesNoRowWhateverItsCursor(t *testing.T) {
	t.Parallel()
	o := newFixture(t).outlet(env.Workspace, "CREATE TABLE $t (id INT NOT NULL, at TIMESTAMP_NTZ, CONSTRAINT pk PRIMARY KEY (id))",
		"INSERT INTO $t VALUES (1, TIMESTAMP_NTZ '2020-01-01 00:00:00'), (2, TIMESTAMP_NTZ '2021-01-01 00:00:00'), (3, TIMESTAMP_NTZ '9999-12-31 00:00:00')")
	args := []string{"--table", "$t", "--mode", "watermark", "--cursor", "at", "--columns", "id", "--split-key", "none"}
	o.export(args...).end(0, "up to at 2021-01-01T00:00:00.000000")
	o.equal(o.take("$t"), "1", "2", "3")

	// Row 5 takes the place of row 1, which leaves the count of its range as it was.
	o.do("INSERT OVERWRITE $t SELECT * FROM $t WHERE id > 1 UNION ALL SELECT * FROM VALUES (4, TIMESTAMP_NTZ '1960-01-01 00:00:00'), " +
		"(5, TIMESTAMP_NTZ '2020-01-01 00:00:00'), (6, NULL), (7, TIMESTAMP_NTZ '2022-01-01 00:00:00'), (8, TIMESTAMP_NTZ '3000-01-01 00:00:00') AS v(id, at)")
	o.export(args...).end(0, "up to at 2022-01-01T00:00:00.000000")
	o.equal(o.take("$t"), "4", "5", "6", "7", "8")
}

// sameDay makes a table whose rows up to that id share a day, behind the watermark.
func sameDay(rows int) []string {
	return []string{
		"CREATE TABLE $t (id BIGINT NOT NULL, day DATE, CONSTRAINT pk PRIMARY KEY (id))",
		fmt.Sprintf("INSERT INTO $t SELECT id, CASE WHEN id < %d THEN DATE '2020-01-01' ELSE DATE '2021-01-01' END FROM range(%d) AS r(id)", rows, rows+1),
	}
}

var byDay = []string{"--table", "$t", "--mode", "watermark", "--cursor", "day", "--columns", "id", "--split-key", "none"}
