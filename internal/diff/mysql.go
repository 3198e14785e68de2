package diff

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"

	"github.com/lakesink/lakesink/internal/rows"
)

// mysqlBegin opens every transaction. A long write timeout lets the server wait while rows go to disk. MySQL 8 would
// otherwise answer for information_schema from a cache that lasts a day; MariaDB passes over that comment.
var mysqlBegin = []string{
	"SET time_zone = '+00:00', net_write_timeout = 3600 /*!80003 , information_schema_stats_expiry = 0 */", "START TRANSACTION READ ONLY",
}

// The server's error numbers.
const noSuchDatabase, noSuchTable = 1049, 1146

// mySQL is MySQL or MariaDB.
type mySQL struct {
	db      *sql.DB
	timeout time.Duration
}

func openMySQL(ctx context.Context, address string, timeout time.Duration) (database, error) {
	u, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.Net, config.Addr = "tcp", net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "3306"))
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.TLSConfig, config.Timeout, config.Logger = "preferred", connectTimeout, &mysql.NopLogger{}
	for name, values := range u.Query() {
		switch name {
		case "user":
			config.User = values[0]
		case "password":
			config.Passwd = values[0]
		case "tls":
			config.TLSConfig = values[0]
		default:
			return nil, fmt.Errorf("the URL has the option %s; MySQL's are user, password and tls "+
				"(true, false, preferred or skip-verify)", name)
		}
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	m := &mySQL{sql.OpenDB(connector), timeout}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := m.db.PingContext(ctx); err != nil {
		m.close()
		return nil, fmt.Errorf("connecting to %s: %w", config.Addr, err)
	}
	return m, nil
}

func (m *mySQL) close() { _ = m.db.Close() }

// read runs a statement in a read-only transaction.
func (m *mySQL) read(ctx context.Context, statement string, use func(*sql.Rows) error) error {
	return limited(ctx, m.timeout, func(ctx context.Context) error {
		ctx, abandon := context.WithCancel(ctx)
		defer abandon()
		conn, err := m.db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		var id int64
		err = conn.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&id)
		for _, begin := range mysqlBegin {
			if err == nil {
				_, err = conn.ExecContext(ctx, begin)
			}
		}
		if err != nil {
			return err
		}
		rows, err := conn.QueryContext(ctx, statement)
		if err == nil {
			defer rows.Close()
			err = cmp.Or(use(rows), rows.Err())
			if err == nil {
				err = rows.Close()
			}
		}
		if err != nil {
			abandon()
			m.kill(id)
			return err
		}
		_, err = conn.ExecContext(ctx, "ROLLBACK")
		return err
	})
}

// kill ends a connection's statement, which would run on if the driver only hung up.
func (m *mySQL) kill(id int64) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_, _ = m.db.ExecContext(ctx, fmt.Sprint("KILL QUERY ", id)) // it may have ended
}

func (m *mySQL) query(ctx context.Context, statement string, visit func([][]byte) error) error {
	return m.read(ctx, statement, func(rows *sql.Rows) error {
		names, err := rows.Columns()
		row, pointers := make([][]byte, len(names)), make([]any, len(names))
		for i := range row {
			pointers[i] = (*sql.RawBytes)(&row[i])
		}
		for err == nil && rows.Next() {
			err = rows.Scan(pointers...)
			if err == nil {
				err = visit(row)
			}
		}
		return err
	})
}

// mysqlQuote writes hex, whose meaning no sql_mode changes.
func mysqlQuote(s string) string { return fmt.Sprintf("_utf8mb4 X'%x'", s) }

func mysqlName(s string) string { return "`" + strings.ReplaceAll(s, "`", "``") + "`" }

func (m *mySQL) tables(ctx context.Context, _ string) ([]string, error) {
	rows, err := textRows(ctx, m, `SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema = DATABASE() OR
		DATABASE() IS NULL AND table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') ORDER BY 1, 2`)
	return mapped(rows, func(row []string) string { return joinName(row...) }), err
}

func (m *mySQL) describeTable(ctx context.Context, name string) (*relation, error) {
	parts, err := splitName(name, "database", "table")
	if err != nil {
		return nil, err
	}
	server, err := textRows(ctx, m, "SELECT DATABASE(), VERSION()")
	if err != nil {
		return nil, err
	}
	parts[0] = cmp.Or(parts[0], server[0][0])
	if parts[0] == "" {
		return nil, fmt.Errorf("the URL names no database, so write the table as database.%s", name)
	}
	r := &relation{name: joinName(slices.Clone(parts)...), parts: parts, from: strings.Join(mapped(parts, mysqlName), "."), unique: true}
	r.columns, err = m.columns(ctx, r.from)
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && (refusal.Number == noSuchTable || refusal.Number == noSuchDatabase) {
		return nil, &absentTable{error: err}
	}
	if err != nil {
		return nil, err
	}
	declared, err := textRows(ctx, m, "SHOW COLUMNS FROM "+r.from)
	if err != nil {
		return nil, err
	}
	key, err := textRows(ctx, m, "SHOW KEYS FROM "+r.from+" WHERE Key_name = 'PRIMARY'")
	if err != nil {
		return nil, err
	}
	r.key = mapped(key, func(row []string) string { return row[4] })
	// MariaDB's JSON is text with a check.
	var checks [][]string
	if strings.Contains(server[0][1], "MariaDB") {
		checks, err = textRows(ctx, m, fmt.Sprintf("SELECT check_clause FROM information_schema.check_constraints "+
			"WHERE constraint_schema = %s AND table_name = %s", mysqlQuote(parts[0]), mysqlQuote(parts[1])))
	}
	for i := range r.columns {
		c := &r.columns[i]
		if at := slices.IndexFunc(declared, func(row []string) bool { return row[0] == c.Name }); at >= 0 {
			c.Type = declared[at][1]
		}
		if slices.Contains(slices.Concat(checks...), "json_valid("+c.ref+")") {
			c.kind, c.Type = kindJSON, "json"
		}
	}
	return r, err
}

func (m *mySQL) columns(ctx context.Context, from string) (columns []column, err error) {
	err = m.read(ctx, "SELECT * FROM "+from+" LIMIT 0", func(rows *sql.Rows) error {
		types, err := rows.ColumnTypes()
		columns = mapped(types, mysqlColumn)
		return err
	})
	return columns, err
}

func mysqlColumn(t *sql.ColumnType) column {
	name := strings.ToLower(t.DatabaseTypeName())
	nullable, _ := t.Nullable()
	c := column{Column: Column{t.Name(), name}, engine: "mysql", base: strings.TrimPrefix(name, "unsigned ")}
	c.ref, c.required = mysqlName(t.Name()), !nullable
	expr := "%s"
	switch c.base {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "year":
		c.kind, expr = kindInteger, "(%s + 0)" // without ZEROFILL
	case "decimal":
		_, scale, _ := t.DecimalSize()
		c.kind, c.parse, c.whole, expr = kindDecimal, rows.AppendTrimmed, scale == 0, "(%s + 0)"
	case "float":
		c.kind, c.parse, expr = kindFloat32, parseFloat(64), "(%s + 0e0)" // alone, a FLOAT prints six digits
	case "double":
		c.kind, c.parse, expr = kindFloat64, parseFloat(64), "(%s + 0e0)"
	case "bit", "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "geometry", "vector":
		c.kind, c.parse = kindBinary, base64.StdEncoding.AppendEncode
	case "json":
		c.kind = kindJSON
	case "date":
		c.kind = kindDate
	case "datetime":
		c.kind, c.parse = kindWall, parseMoment(kindWall)
	case "timestamp":
		c.kind, c.parse = kindInstant, parseMoment(kindInstant)
	case "time":
		expr = "TIME_FORMAT(%s, '%%H:%%i:%%s.%%f')"
	}
	c.expr = fmt.Sprintf(expr, c.ref)
	return c
}

func (*mySQL) adapt(c *column, other column) {
	switch {
	case c.Type == "bit(1)" && other.base != "bit" && other.kind != kindBinary:
		c.kind, c.parse, c.expr = kindBool, parseBool, "("+c.ref+" + 0)"
	case c.base == "bit" && other.kind.number():
		c.kind, c.parse, c.expr = kindInteger, nil, "CAST("+c.ref+" AS UNSIGNED)"
	case c.kind.moment() && other.engine != c.engine:
		// Debezium sends a zero date as NULL, or where the column allows none, as the epoch.
		zero := "NULL"
		if c.required && c.kind == kindDate {
			zero = "DATE '1970-01-01'"
		} else if c.required {
			zero = "TIMESTAMP '1970-01-01 00:00:00'"
		}
		c.expr = fmt.Sprintf("IF(CAST(%s AS CHAR) LIKE '%%-00%%', %s, %[1]s)", c.ref, zero)
	}
}

func (*mySQL) checksumText(c column, asInstant bool) string {
	x := c.expr
	trimmed := func(text string) string { return "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM " + text + "))" }
	switch {
	case c.kind == kindDecimal && !c.whole:
		return trimmed("CAST(" + x + " AS CHAR)")
	case c.kind.float():
		mantissa, exponent := floatParts(x, "SIGNED")
		return fmt.Sprintf("IF(%s = 0, '0', CONCAT(%s, 'p', %s))", x, mantissa, exponent)
	case c.base == "bit" && c.kind == kindBinary:
		return "" // as an argument, it is bytes in some versions and digits in others
	case c.kind == kindBinary:
		return "CONVERT(SHA2(" + x + ", 256) USING utf8mb4)"
	case c.kind == kindInstant || c.kind == kindWall && asInstant:
		return fmt.Sprintf("COALESCE(CAST(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', %s) AS CHAR), CAST(%[1]s AS CHAR))", x)
	case c.kind == kindWall:
		return fmt.Sprintf("COALESCE(%s, CAST(%s AS CHAR))", trimmed("DATE_FORMAT("+x+", '%Y-%m-%d %H:%i:%s.%f')"), x)
	default:
		return "CONVERT(" + x + " USING utf8mb4)"
	}
}

// lengthPrefixed has the text's hash stand in when CONCAT gives NULL for exceeding max_allowed_packet.
func (*mySQL) lengthPrefixed(text string) string {
	return fmt.Sprintf("CAST(COALESCE(CONCAT(CHAR_LENGTH(%s), ':', %[1]s), CONVERT(SHA2(%[1]s, 256) USING utf8mb4)) AS BINARY)", text)
}

// hash makes a row that is too long for CONCAT differ, so that it is fetched.
func (*mySQL) hash(text string) string {
	return fmt.Sprintf("COALESCE(CAST(CONV(LEFT(SHA2(%s, 256), 15), 16, 10) AS SIGNED), %d)", text, -buckets*(1+rand.Int64N(1<<48)))
}

func (*mySQL) sum(hash string) string { return "SUM(" + hash + ")" }

func (*mySQL) among(c column, values []string) string {
	switch {
	case c.base == "bit":
		return ""
	case c.kind == kindInteger, c.kind == kindDecimal:
		c.expr = c.ref // which an index can serve
		return amongNumbers(c, values)
	case c.kind != kindText || c.expr != c.ref:
		return ""
	}
	values = slices.DeleteFunc(values, func(v string) bool { return !utf8.ValidString(v) })
	if slices.ContainsFunc(values, func(v string) bool { return utf8.RuneCountInString(v) != len(v) }) {
		c.expr = "CONVERT(" + c.ref + " USING utf8mb4)" // the column's own character set may lack some letter
	}
	return in(c.expr, mapped(values, mysqlQuote))
}

// logEnd takes a server that only reads for a replica, as to ask outright needs a privilege.
func (m *mySQL) logEnd(ctx context.Context) (logPoint, error) {
	rows, err := textRows(ctx, m, "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)), @@global.read_only")
	if err != nil {
		return logPoint{}, err
	}
	micros, err := strconv.ParseInt(rows[0][0], 10, 64)
	return logPoint{clock: time.UnixMicro(micros), replica: rows[0][1] != "0" && rows[0][1] != "OFF"}, err
}
