package warehouse

import (
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// This file is the SQL of a batch.Conversion. None of it depends on the session's time zone, and only nested types can fail.

// converted is a column's value in its new type, or NULL if it is unfit.
func converted(c batch.Conversion) string {
	ref := "t." + databricks.Ident(c.From.Name).String()
	if c.Exact() {
		return cast(ref, c.From.Type, c.To.Type)
	}
	return fmt.Sprintf("CASE WHEN %s THEN %s END", fits(ref, c.From.Type, c.To.Type), cast(ref, c.From.Type, c.To.Type))
}

// unfit holds for the rows whose value the new type lacks.
func unfit(c batch.Conversion) string {
	ref := "t." + databricks.Ident(c.From.Name).String()
	return fmt.Sprintf("%s IS NOT NULL AND NOT coalesce(%s, false)", ref, fits(ref, c.From.Type, c.To.Type))
}

// fits holds if a value can be had back from what it becomes.
func fits(ref string, from, to schema.Type) string {
	there := cast(ref, from, to)
	switch {
	case isJSON(to), to.Kind == schema.Binary:
		return there + " IS NOT NULL"
	case isJSON(from), from.Kind == schema.Binary:
		return textOf(there, to) + " = " + textOf(ref, from)
	case from.Kind == schema.String: // which may have a decimal's trailing zeros, or a blank in a timestamp
		return fmt.Sprintf("%s IN (%s, CAST(%s AS STRING))", ref, textOf(there, to), there)
	default:
		return cast(there, to, from) + " = " + ref
	}
}

// cast is what a value's text means in another type, or NULL.
func cast(ref string, from, to schema.Type) string {
	text := textOf(ref, from)
	switch {
	case from.String() == to.String():
		return ref
	case to.Kind == schema.String:
		return text
	case schema.Widens(from, to), from.Kind == schema.Double && to.Kind == schema.Float:
		return fmt.Sprintf("CAST(%s AS %s)", ref, to)
	case to.Kind == schema.Binary:
		return "CAST(NULL AS BINARY)"
	case to.Kind == schema.Variant:
		return "try_parse_json(" + text + ")"
	case isJSON(to):
		return fmt.Sprintf("from_json(%s, %s, map('mode', 'FAILFAST'))", text, databricks.Quote(to.String()))
	case from.Kind == schema.Boolean:
		text = fmt.Sprintf("CASE WHEN %s THEN '1' WHEN NOT %[1]s THEN '0' END", ref)
	case from.Kind == schema.Date && to.Kind == schema.Timestamp:
		text = fmt.Sprintf("concat(%s, 'T00:00:00Z')", text)
	case from.Kind == schema.TimestampNTZ && to.Kind == schema.Timestamp:
		text = fmt.Sprintf("concat(%s, 'Z')", text)
	}
	return fmt.Sprintf("try_cast(%s AS %s)", text, to)
}

// textOf is a value as a STRING column holds it.
func textOf(ref string, typ schema.Type) string {
	plain := "CAST(" + ref + " AS STRING)"
	switch {
	case typ.Kind == schema.String:
		return ref
	case typ.Kind == schema.Decimal && typ.Scale > 0:
		// Outside ANSI mode, a decimal near zero has an exponent.
		return fmt.Sprintf("CASE WHEN %s = 0 THEN '0' WHEN %s LIKE '%%E%%' THEN %[2]s ELSE regexp_replace(%[2]s, '[.]?0*$', '') END", ref, plain)
	case typ.Kind == schema.Float, typ.Kind == schema.Double:
		return respelledFloat("CAST(CAST(" + ref + " AS DOUBLE) AS STRING)")
	case typ.Kind == schema.TimestampNTZ:
		return fmt.Sprintf("concat(regexp_replace(regexp_replace(%s, '[.].*', ''), ' ', 'T'), '.', "+
			"rpad(regexp_replace(%[1]s, '^[^.]*[.]?', ''), 6, '0'))", plain)
	case typ.Kind == schema.Timestamp:
		utc := fmt.Sprintf("TIMESTAMP_NTZ'1970-01-01 00:00:00' + unix_micros(%s) * INTERVAL '0.000001' SECOND", ref)
		return "concat(" + textOf(utc, schema.Type{Kind: schema.TimestampNTZ}) + ", 'Z')"
	case typ.Kind == schema.Binary: // Spark may break it into lines
		return fmt.Sprintf("regexp_replace(base64(%s), '[^A-Za-z0-9+/=]', '')", ref)
	case isJSON(typ):
		return "to_json(" + ref + ")"
	default:
		return plain
	}
}

// respelledFloat respells Java's text of a double, which has an exponent from 1e7 on, where ours has one from 1e21 on.
func respelledFloat(java string) string {
	return strings.NewReplacer(
		"{java}", java,
		"{sign}", "regexp_replace("+java+", '[^-].*', '')",
		"{digits}", "regexp_replace("+java+", '^-|[.]0E.*|[.]|E.*', '')",
		"{e}", "CAST(regexp_replace("+java+", '.*E', '') AS INT)",
	).Replace(`CASE WHEN {java} NOT LIKE '%E%' THEN regexp_replace({java}, '[.]0$', '')` +
		` WHEN {e} >= 21 THEN regexp_replace({java}, '([.]0)?E', 'e+')` +
		` WHEN {e} < -9 THEN regexp_replace({java}, '([.]0)?E', 'e')` +
		` WHEN {e} < -7 THEN regexp_replace({java}, '([.]0)?E-', 'e-0')` +
		` WHEN {e} < 0 THEN concat({sign}, '0.', repeat('0', -1 - {e}), {digits})` +
		` WHEN length({digits}) <= {e} + 1 THEN concat({sign}, rpad({digits}, {e} + 1, '0'))` +
		` ELSE concat({sign}, substr({digits}, 1, {e} + 1), '.', substr({digits}, {e} + 2)) END`)
}

func isJSON(t schema.Type) bool {
	return t.Kind == schema.Variant || t.Kind == schema.Array || t.Kind == schema.Map || t.Kind == schema.Struct
}
