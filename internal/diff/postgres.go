package diff

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"github.com/lakesink/lakesink/internal/rows"
)

const connectTimeout = 20 * time.Second

// pgBegin opens every transaction. The settings are local to it, so that they suit a connection pooler. They fix how
// values are printed, and let the checksums be summed in a hash table.
const pgBegin = `BEGIN READ ONLY; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = postgres;
	SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL standard_conforming_strings = on;
	SET LOCAL work_mem = '32MB'; SET LOCAL jit = off`

type postgres struct {
	config  *pgconn.Config
	timeout time.Duration
	conn    *pgconn.PgConn
}

func openPostgres(ctx context.Context, address string, timeout time.Duration) (database, error) {
	u, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	// The driver's complaints quote the URL, so it sees the password only afterwards.
	options := u.Query()
	password, _ := u.User.Password()
	if options.Has("password") {
		password = options.Get("password")
	}
	options.Del("password")
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	u.RawQuery = strings.ReplaceAll(options.Encode(), "+", "%20")
	config, err := pgconn.ParseConfig(u.String())
	if err != nil {
		return nil, err
	}
	if password != "" {
		config.Password = password
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "lakesink diff"
	}
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: 3 * time.Second}
	}
	p := &postgres{config: config, timeout: timeout}
	if err := p.connect(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// parseAddress refuses a URL in which a piece of the password may have been taken for something else.
func parseAddress(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath(), "@") {
		return nil, errAddress
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil || u.Path == "" && strings.Contains(u.RawQuery, "@") {
		return nil, errAddress
	}
	for name := range options {
		if strings.Contains(name, "@") {
			return nil, errAddress
		}
	}
	return u, nil
}

func (p *postgres) connect(ctx context.Context) (err error) {
	p.close()
	p.conn, err = pgconn.ConnectConfig(ctx, p.config)
	return err
}

func (p *postgres) close() {
	if p.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = p.conn.Close(ctx)
		p.conn = nil
	}
}

// read runs in a read-only transaction. The server may have dropped the connection while it was idle.
func (p *postgres) read(ctx context.Context, run func(context.Context) error) error {
	return limited(ctx, p.timeout, func(ctx context.Context) error {
		begun := false
		if p.conn != nil {
			begun = p.conn.Exec(ctx, pgBegin).Close() == nil
		}
		if !begun {
			if err := p.connect(ctx); err != nil {
				return err
			}
			if err := p.conn.Exec(ctx, pgBegin).Close(); err != nil {
				return err
			}
		}
		if err := run(ctx); err != nil {
			p.close()
			return err
		}
		return p.conn.Exec(ctx, "ROLLBACK").Close()
	})
}

func (p *postgres) query(ctx context.Context, sql string, visit func([][]byte) error) error {
	return p.read(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		// The extended protocol takes one statement only, so a user's text cannot end the transaction.
		rows := p.conn.ExecParams(ctx, sql, nil, nil, nil, nil)
		for rows.NextRow() {
			if err := visit(rows.Values()); err != nil {
				cancel()
				_, _ = rows.Close()
				return err
			}
		}
		_, err := rows.Close()
		return err
	})
}

func pgQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

const pgRelations = ` FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')`

func (p *postgres) tables(ctx context.Context, _ string) ([]string, error) {
	rows, err := textRows(ctx, p, "SELECT n.nspname, c.relname"+pgRelations+` AND NOT c.relispartition
		AND n.nspname !~ '^(pg_|information_schema$)' AND has_table_privilege(c.oid, 'SELECT') ORDER BY 1, 2`)
	return mapped(rows, func(row []string) string { return joinName(row...) }), err
}

func (p *postgres) describeTable(ctx context.Context, name string) (*relation, error) {
	parts, err := splitName(name, "database", "schema", "table")
	if err != nil {
		return nil, err
	}
	// A name in any case will do, but the exact one wins.
	found, err := textRows(ctx, p, fmt.Sprintf(`SELECT current_database(), n.nspname, c.relname, c.oid,
		c.relkind = 'r' AND c.relhassubclass, row_security_active(c.oid) %s
		AND lower(c.relname) = lower(%s) AND (lower(n.nspname) = lower(%s) OR %[3]s = '' AND pg_table_is_visible(c.oid))
		ORDER BY c.relname = %[2]s DESC, n.nspname = %[3]s DESC, c.relname = lower(%[2]s) DESC LIMIT 1`,
		pgRelations, pgQuote(parts[2]), pgQuote(parts[1])))
	if err != nil {
		return nil, err
	}
	if len(found) == 0 || parts[0] != "" && !strings.EqualFold(parts[0], found[0][0]) {
		database := cmp.Or(p.config.Database, p.config.User)
		err := fmt.Errorf("database %s has no table %s; check the URL, and name the table's schema too", database, name)
		return nil, &absentTable{err, database}
	}
	row := found[0]
	// A primary key does not reach the tables that inherit from this one.
	r := &relation{name: joinName(slices.Clone(row[:3])...), from: pgx.Identifier(row[1:3]).Sanitize(), unique: row[4] == "f"}
	r.parts, r.rowSecurity = row[:3], row[5] == "t"
	key, err := textRows(ctx, p, `SELECT a.attname FROM pg_catalog.pg_constraint k
		CROSS JOIN unnest(k.conkey) WITH ORDINALITY AS u (number, place)
		JOIN pg_catalog.pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = u.number
		WHERE k.contype = 'p' AND k.conrelid = `+row[3]+" ORDER BY u.place")
	if err != nil {
		return nil, err
	}
	r.key = slices.Concat(key...)
	r.columns, err = p.columns(ctx, r.from)
	return r, err
}

func (p *postgres) columns(ctx context.Context, from string) ([]column, error) {
	var fields []pgconn.FieldDescription
	err := p.read(ctx, func(ctx context.Context) error {
		description, err := p.conn.Prepare(ctx, "", "SELECT * FROM "+from, nil)
		if err == nil {
			fields = description.Fields
		}
		return err
	})
	if err != nil || len(fields) == 0 {
		return nil, err
	}
	var values []string
	for i, f := range fields {
		values = append(values, fmt.Sprintf("(%d, %d::oid, %d)", i, f.DataTypeOID, f.TypeModifier))
	}
	types, err := textRows(ctx, p, `SELECT format_type(t.oid, v.modifier), t.typname, e.typname
		FROM (VALUES `+commas(values)+`) AS v (place, type, modifier) JOIN pg_catalog.pg_type t ON t.oid = v.type
		LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem AND t.typcategory = 'A' ORDER BY v.place`)
	var columns []column
	for i, t := range types {
		columns = append(columns, pgColumn(Column{fields[i].Name, t[0]}, t[1], t[2]))
	}
	return columns, err
}

// pgTypes has the types that are more than text. The %s of an expression is the column.
var pgTypes = map[string]struct {
	kind  kind
	expr  string
	parse parser
}{
	"bool": {kindBool, "", parseBool},
	"int2": {kind: kindInteger}, "int4": {kind: kindInteger}, "int8": {kind: kindInteger}, "oid": {kindInteger, "%s::int8", nil},
	"numeric": {kindDecimal, "", rows.AppendTrimmed}, "money": {kindDecimal, "%s::numeric", rows.AppendTrimmed},
	"float4": {kindFloat32, "", parseFloat(32)}, "float8": {kindFloat64, "", parseFloat(64)},
	"bytea": {kindBinary, "", parseBytea},
	"json":  {kind: kindJSON}, "jsonb": {kind: kindJSON}, "hstore": {kindJSON, "to_json(%s)", nil},
	"vector": {kind: kindJSON}, "halfvec": {kind: kindJSON},
	"date": {kindDate, "", parseMoment(kindDate)}, "timestamp": {kindWall, "", parseMoment(kindWall)},
	"timestamptz": {kindInstant, "", parseMoment(kindInstant)},
	"time":        {kindText, "to_char(%s::interval, 'HH24:MI:SS.US')", nil},
	"timetz":      {kindText, "(to_char((%s AT TIME ZONE 'UTC')::time::interval, 'HH24:MI:SS.US') || '+00:00')", nil},
}

func pgColumn(described Column, base, element string) column {
	c := column{Column: described, engine: "postgres", base: base, ref: pgx.Identifier{described.Name}.Sanitize()}
	t, expr := pgTypes[base], "%s"
	switch e := pgTypes[element]; {
	case element == "":
		c.kind, c.parse = t.kind, t.parse
		if t.expr != "" {
			expr = t.expr
		}
	case e.kind.number() && e.expr == "", element == "text", element == "varchar":
		c.kind, expr = kindJSON, "to_json(%s)"
	case e.expr != "":
		c.kind = kindJSON
		expr = "CASE WHEN %[1]s IS NOT NULL THEN to_json(ARRAY(SELECT " + fmt.Sprintf(e.expr, "e") + " FROM unnest(%[1]s) AS e)) END"
	default:
		c.kind, c.parse, expr = kindJSON, parseElements(e.parse), "to_json(%s::text[])"
	}
	c.expr = fmt.Sprintf(expr, c.ref)
	return c
}

func parseBytea(dst, raw []byte) []byte {
	value, _ := hex.AppendDecode(nil, raw[2:]) // after \x
	return base64.StdEncoding.AppendEncode(dst, value)
}

// parseBits reads 0101 as big-endian bytes.
func parseBits(dst, raw []byte) []byte {
	value := make([]byte, (len(raw)+7)/8)
	if n, ok := new(big.Int).SetString(string(raw), 2); ok {
		n.FillBytes(value)
	}
	return base64.StdEncoding.AppendEncode(dst, value)
}

func parseBitsAsNumber(dst, raw []byte) []byte {
	n, _ := new(big.Int).SetString("0"+string(raw), 2)
	return n.Append(dst, 10)
}

// parseElements converts the strings in a JSON array of any depth.
func parseElements(parse parser) parser {
	if parse == nil {
		return nil
	}
	return func(dst, raw []byte) []byte {
		return append(dst, jsonString.ReplaceAllFunc(raw, func(quoted []byte) []byte {
			var element string
			_ = json.Unmarshal(quoted, &element) // the server wrote it
			return append(parse([]byte{'"'}, []byte(element)), '"')
		})...)
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func (*postgres) adapt(c *column, other column) {
	part := func(name string) string { return fmt.Sprintf("date_part('%s', %s)::int8", name, c.ref) }
	switch bits := c.base == "bit" || c.base == "varbit"; {
	case c.base == "interval" && other.kind.number():
		// Debezium's month is a twelfth of 365.25 days.
		c.kind, c.expr = kindInteger, fmt.Sprintf("(((%s * 12 + %s) * 2629800 + %s * 86400 + %s * 3600 + %s * 60)::numeric * 1000000 + %s)",
			part("year"), part("month"), part("day"), part("hour"), part("minute"), part("microseconds"))
	case c.base == "interval" && other.engine != c.engine:
		c.expr = fmt.Sprintf("('P' || %s || 'Y' || %s || 'M' || %s || 'DT' || %s || 'H' || %s || 'M' || trim_scale(%s / 1000000.0) || 'S')",
			part("year"), part("month"), part("day"), part("hour"), part("minute"), part("microseconds"))
	case !bits || other.engine == c.engine:
	case c.Type == "bit(1)":
		c.kind, c.parse, c.expr = kindBool, parseBool, "("+c.ref+" = B'1')"
	case other.kind.number():
		c.kind, c.parse, c.expr = kindInteger, parseBitsAsNumber, c.ref
	default:
		c.kind, c.parse = kindBinary, parseBits
	}
}

func (*postgres) checksumText(c column, asInstant bool) string {
	x := c.expr
	switch {
	case (c.base == "bit" || c.base == "varbit") && c.kind != kindBool && c.parse != nil:
		return ""
	case c.kind == kindBool:
		return x + "::int4::text"
	case c.kind == kindDecimal:
		return "trim_scale(" + x + ")::text"
	case c.kind.float():
		x += "::float8"
		mantissa, exponent := floatParts(x, "int8")
		return fmt.Sprintf("CASE WHEN %s = 0 THEN '0' WHEN abs(%[1]s) >= 'Infinity' THEN %[1]s::text ELSE %s || 'p' || %s END",
			x, mantissa, exponent)
	case c.kind == kindBinary:
		return "encode(sha256(" + x + "), 'hex')"
	case c.kind == kindInstant || c.kind == kindWall && asInstant:
		// Each part is exact as a double, which the whole is not.
		return fmt.Sprintf("CASE WHEN isfinite(%s) THEN (date_part('epoch', date_trunc('minute', %[1]s))::int8::numeric * 1000000 + "+
			"date_part('microseconds', %[1]s)::int8)::text ELSE %[1]s::text END", x)
	case c.kind == kindText && c.base != "text" && c.base != "varchar":
		// A cast would drop the padding of a char, and add a mask to an inet.
		return fmt.Sprintf("CASE WHEN num_nulls(%s) = 0 THEN concat(%[1]s) END", x)
	default:
		return "(" + x + ")::text"
	}
}

func (*postgres) lengthPrefixed(text string) string {
	return fmt.Sprintf(`length(%s) || ':' || (%[1]s) COLLATE "C"`, text)
}

func (*postgres) hash(text string) string {
	return "('x' || left(encode(sha256(convert_to(" + text + ", 'UTF8')), 'hex'), 15))::bit(60)::int8"
}

// pgOwnHash is much quicker than hash, but only another PostgreSQL gets the same.
func pgOwnHash(columns []column) string {
	return `hashtextextended(ROW(` + commas(mapped(columns, func(c column) string { return c.ref })) + `)::text COLLATE "C", 0)`
}

func (*postgres) sum(hash string) string { return "sum(" + hash + ")" }

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (*postgres) among(c column, values []string) string {
	switch c.base {
	case "int2", "int4", "int8", "numeric":
		return amongNumbers(c, values)
	case "text", "varchar", "bpchar", "citext", "uuid":
		// The column cannot hold these, and the server would refuse them.
		values = slices.DeleteFunc(values, func(v string) bool {
			return strings.Contains(v, "\x00") || !utf8.ValidString(v) || c.base == "uuid" && !uuidPattern.MatchString(v)
		})
		return in(c.expr, mapped(values, pgQuote))
	default:
		return ""
	}
}
