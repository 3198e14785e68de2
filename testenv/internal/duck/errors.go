package duck

import (
	"errors"
	"regexp"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

const multipleMatches = "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE"

// errorClasses gives the class of the first pattern that a DuckDB message matches.
var errorClasses = []struct {
	pattern *regexp.Regexp
	class   string
}{
	{regexp.MustCompile(`^Parser Error`), "PARSE_SYNTAX_ERROR"},
	{regexp.MustCompile(`^Conversion Error: Could not (cast value|convert string .* to DECIMAL.*range)|Casting value .* to type DECIMAL`), "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION"},
	{regexp.MustCompile(`^Conversion Error: Type .* out of range|^Conversion Error: Failed to cast decimal`), "CAST_OVERFLOW"},
	{regexp.MustCompile(`^Conversion Error: Unimplemented type`), "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION"},
	{regexp.MustCompile(`^Conversion Error`), "CAST_INVALID_INPUT"},
	{regexp.MustCompile(`^Out of Range Error`), "ARITHMETIC_OVERFLOW"},
	{regexp.MustCompile(`cannot affect the same target row`), multipleMatches},
	{regexp.MustCompile(`Division by zero`), "DIVIDE_BY_ZERO"},
	{regexp.MustCompile(`^IO Error: (No files found|Cannot open file)`), "PATH_NOT_FOUND"},
	{regexp.MustCompile(`(?i)magic bytes|too small to be a Parquet`), "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER"},
	{regexp.MustCompile(`^Catalog Error: Table with name`), "TABLE_OR_VIEW_NOT_FOUND"},
	{regexp.MustCompile(`^Catalog Error: .*Function with name`), "UNRESOLVED_ROUTINE"},
	{regexp.MustCompile(`^Binder Error: .*(Referenced (update )?column|Referenced table|does not have a column|column .* not found)`), "UNRESOLVED_COLUMN.WITH_SUGGESTION"},
	{regexp.MustCompile(`^Binder Error: Ambiguous`), "AMBIGUOUS_REFERENCE"},
	{regexp.MustCompile(`^Binder Error: .*(No function matches|Cannot (compare|mix|combine))`), "DATATYPE_MISMATCH"},
}

var (
	raised  = regexp.MustCompile(`^Invalid Input Error: [^\[]*\[([A-Z_.]+)\] (.*)`)
	notNull = regexp.MustCompile(`^Constraint Error: NOT NULL constraint failed: \w+\.(.*)`)
)

// classify gives an error of DuckDB's the class that Spark would use.
func classify(err error) error {
	failure, ok := errors.AsType[*duckdb.Error](err)
	if !ok {
		return err
	}
	message, _, _ := strings.Cut(failure.Msg, "\n\nLINE ") // the translated text would only confuse
	if m := raised.FindStringSubmatch(message); m != nil {
		return &sqltree.Error{Class: m[1], Message: m[2]}
	}
	if m := notNull.FindStringSubmatch(message); m != nil {
		return sqltree.Errorf("DELTA_NOT_NULL_CONSTRAINT_VIOLATED", "NOT NULL constraint violated for column: %s.", m[1])
	}
	for _, c := range errorClasses {
		if c.pattern.MatchString(message) {
			return &sqltree.Error{Class: c.class, Message: message}
		}
	}
	return &sqltree.Error{Message: message}
}
