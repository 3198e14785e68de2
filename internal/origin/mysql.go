package origin

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/schema"
)

// mysql is MySQL or MariaDB. It joins the views of information_schema itself, as MariaDB would open every table to do so.
type mysql struct{ conn *diff.Connection }

func (m *mysql) list(ctx context.Context) (tables []schema.Source, _ error) {
	rows, err := m.conn.Query(ctx, `SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_type <> 'VIEW' AND table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') ORDER BY 1, 2`)
	for _, row := range rows {
		tables = append(tables, schema.Source{Database: row[0], Table: row[1]})
	}
	return tables, err
}

// mysqlDescribe has a row for each table, each column and each column of a primary key, in that order.
const mysqlDescribe = `SELECT 1, 0, table_schema, table_name, CAST(create_time AS CHAR), VERSION(),
		CAST(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) AS CHAR) FROM information_schema.tables WHERE %s
	UNION ALL SELECT 2, ordinal_position, table_schema, table_name, CONVERT(column_name USING utf8mb4), CONVERT(column_type USING utf8mb4),
		CONVERT(is_nullable USING utf8mb4) FROM information_schema.columns WHERE %[1]s
	UNION ALL SELECT 3, seq_in_index, table_schema, table_name, CONVERT(column_name USING utf8mb4), NULL, NULL
		FROM information_schema.statistics WHERE index_name = 'PRIMARY' AND %[1]s
	ORDER BY 1, 2`

func (m *mysql) describe(ctx context.Context, tables []schema.Source) (found looks, clock int64, _ error) {
	if len(tables) == 0 {
		return looks{}, 0, nil
	}
	databases, names := map[string]bool{}, map[string]bool{}
	for _, t := range tables {
		databases[m.conn.Literal(t.Database)], names[m.conn.Literal(t.Table)] = true, true
	}
	list := func(set map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(set)), ", ") }
	among := fmt.Sprintf("table_schema IN (%s) AND table_name IN (%s)", list(databases), list(names))
	rows, err := m.conn.Query(ctx, fmt.Sprintf(mysqlDescribe, among))
	found, version := looks{}, ""
	for _, row := range rows {
		table := schema.Source{Database: row[2], Table: row[3]}
		switch look := found[table]; {
		case row[0] == "1":
			found[table], version = &fingerprint.Look{Engine: "mysql", Source: table, ID: row[4]}, row[5]
			clock, _ = strconv.ParseInt(row[6], 10, 64) // the server wrote it
		case look == nil:
		case row[0] == "2":
			look.Columns = append(look.Columns, fingerprint.Attribute{Name: row[4], Type: shortType(row[5]), Optional: row[6] == "YES"})
		default:
			look.Key = append(look.Key, row[4])
		}
	}
	maps.DeleteFunc(found, func(_ schema.Source, look *fingerprint.Look) bool { return len(look.Columns) == 0 })
	if len(found) > 0 {
		m.addFiles(ctx, found, strings.Contains(version, "MariaDB"))
	}
	return found, clock, err
}

// shortType keeps the members of an ENUM or a SET out of properties and marks, as they are the column's values.
func shortType(text string) string {
	if name, _, _ := strings.Cut(text, "("); name == "enum" || name == "set" {
		return name + " " + fingerprint.Digest(text)
	}
	return text
}

// innodbName is database/table, with any partition after it. A character that a file's name cannot have is @ and its code.
var (
	innodbName   = regexp.MustCompile(`^([^/]+)/([^#]+)`)
	innodbEscape = regexp.MustCompile(`@[0-9a-f]{4}`)
)

// addFiles gives each look InnoDB's ids of its table, which show a truncate. They take the PROCESS privilege, and the rest
// does without them.
func (m *mysql) addFiles(ctx context.Context, found looks, mariaDB bool) {
	view := "innodb_tables"
	if mariaDB {
		view = "innodb_sys_tables"
	}
	rows, err := m.conn.Query(ctx, "SELECT name, table_id FROM information_schema."+view)
	if err != nil {
		return
	}
	for _, row := range rows {
		name := innodbName.FindStringSubmatch(row[0])
		for i := range name {
			name[i] = innodbEscape.ReplaceAllStringFunc(name[i], func(escape string) string {
				code, _ := strconv.ParseInt(escape[1:], 16, 32)
				return string(rune(code))
			})
		}
		if name == nil {
			continue
		}
		if look := found[schema.Source{Database: name[1], Table: name[2]}]; look != nil {
			look.Files = append(look.Files, numbers(row[1])...)
			slices.Sort(look.Files)
		}
	}
}

// captured returns them all, as the binlog has every table.
func (*mysql) captured(_ context.Context, tables []schema.Source) ([]schema.Source, error) {
	return tables, nil
}

func (*mysql) areEmpty(context.Context, []uint64) (bool, error) { return false, nil }

// lacks asks for the table itself, as information_schema hides what this user may not read.
func (m *mysql) lacks(ctx context.Context, name string) (bool, error) {
	parts := strings.Split(name, ".")
	return m.conn.Lacks(ctx, parts[len(parts)-2], parts[len(parts)-1])
}

func (*mysql) words() int { return 3 }

func (*mysql) quote(t schema.Source) string {
	escape := strings.NewReplacer("`", "``").Replace
	return "`" + escape(t.Database) + "`.`" + escape(t.Table) + "`"
}
