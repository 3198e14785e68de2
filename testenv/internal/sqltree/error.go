package sqltree

import (
	"fmt"
	"strings"
)

// Error is a statement's failure, with its Databricks error class.
type Error struct {
	Class   string // may be empty
	Message string
}

// Errorf makes an Error.
func Errorf(class, format string, args ...any) error {
	return &Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

func syntaxError(near string) error {
	return Errorf("PARSE_SYNTAX_ERROR", "Syntax error at or near %s.", near)
}

// Error spells the failure as a warehouse does.
func (e *Error) Error() string {
	if e.Class == "" {
		return e.Message
	}
	text := "[" + e.Class + "] " + e.Message
	class, _, _ := strings.Cut(e.Class, ".")
	if state := sqlStates[class]; state != "" && !strings.Contains(text, "SQLSTATE") {
		text += " SQLSTATE: " + state
	}
	return text
}

var sqlStates = map[string]string{
	"CAST_INVALID_INPUT":                                     "22018",
	"CAST_OVERFLOW":                                          "22003",
	"DATATYPE_MISMATCH":                                      "42K09",
	"DELTA_CANNOT_MODIFY_APPEND_ONLY":                        "42809",
	"DELTA_CAST_OVERFLOW_IN_TABLE_WRITE":                     "22003",
	"DELTA_CONCURRENT_APPEND":                                "2D521",
	"DELTA_CONCURRENT_DELETE_DELETE":                         "2D521",
	"DELTA_CONCURRENT_DELETE_READ":                           "2D521",
	"DELTA_CONCURRENT_TRANSACTION":                           "2D521",
	"DELTA_CONCURRENT_WRITE":                                 "2D521",
	"DELTA_EXCEED_CHAR_VARCHAR_LIMIT":                        "22001",
	"DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT":               "42000",
	"DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES":               "42K05",
	"DELTA_MERGE_UNRESOLVED_EXPRESSION":                      "42601",
	"DELTA_METADATA_CHANGED":                                 "2D521",
	"DELTA_NOT_NULL_CONSTRAINT_VIOLATED":                     "23502",
	"DELTA_PROTOCOL_CHANGED":                                 "2D521",
	"DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP":            "0AKDC",
	"DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE": "21506",
	"DELTA_UNSUPPORTED_RENAME_COLUMN":                        "0AKDC",
	"DELTA_VIOLATE_CONSTRAINT_WITH_VALUES":                   "23001",
	"FIELD_ALREADY_EXISTS":                                   "42710",
	"INSUFFICIENT_PERMISSIONS":                               "42501",
	"MALFORMED_RECORD_IN_PARSING":                            "22023",
	"NO_SUCH_CATALOG_EXCEPTION":                              "42704",
	"NUMERIC_VALUE_OUT_OF_RANGE":                             "22003",
	"PARSE_SYNTAX_ERROR":                                     "42601",
	"PATH_NOT_FOUND":                                         "42K03",
	"SCHEMA_NOT_FOUND":                                       "42704",
	"TABLE_OR_VIEW_ALREADY_EXISTS":                           "42P07",
	"TABLE_OR_VIEW_NOT_FOUND":                                "42P01",
	"UNRESOLVED_COLUMN":                                      "42703",
}
