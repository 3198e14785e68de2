package databricks

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestStatementErrors(t *testing.T) {
	for _, c := range []struct {
		code, message string
		kind          Kind
		class         string
		settled       bool
	}{
		{"BAD_REQUEST", "[DELTA_CONCURRENT_APPEND.ROW_LEVEL_CHANGES] x SQLSTATE: 2D521", Conflict, "DELTA_CONCURRENT_APPEND", true},
		{"BAD_REQUEST", "[DELTA_CONCURRENT_APPEND.METADATA_CHANGE] x", StaleSchema, "DELTA_CONCURRENT_APPEND", true},
		{"BAD_REQUEST", "[DELTA_METADATA_CHANGED] x SQLSTATE: 2D521", StaleSchema, "DELTA_METADATA_CHANGED", true},
		{"BAD_REQUEST", "Job aborted: [FAILED_READ_FILE.FILE_NOT_EXIST] x", MissingFile, "FAILED_READ_FILE", true},
		{"BAD_REQUEST", "[FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH] x SQLSTATE: KD001", Refused, "FAILED_READ_FILE", true},
		{"BAD_REQUEST", "[CAST_INVALID_INPUT] The value '[PATH_NOT_FOUND] SQLSTATE: 58000' is bad", BadData, "CAST_INVALID_INPUT", true},
		{"BAD_REQUEST", "[SOMETHING_NEW] x SQLSTATE: 22023", BadData, "SOMETHING_NEW", true},
		{"BAD_REQUEST", "[DELTA_FAILED_TO_MERGE_FIELDS] x SQLSTATE: 22005", Refused, "DELTA_FAILED_TO_MERGE_FIELDS", true},
		{"BAD_REQUEST", "PERMISSION_DENIED: User does not have MODIFY", Refused, "PERMISSION_DENIED", true},
		{"BAD_REQUEST", "[INTERNAL_ERROR] x SQLSTATE: XX000", Transient, "INTERNAL_ERROR", false},
		{"TEMPORARILY_UNAVAILABLE", "try later", Transient, "", false},
		{"BAD_REQUEST", "no class at all", Refused, "", false},
	} {
		e := statementError(c.code, "", c.message)
		equal(t, c.message, []any{KindOf(fmt.Errorf("wrapped: %w", e)), e.Class, Settled(e)}, []any{c.kind, c.class, c.settled})
	}
	equal(t, "another error", []any{KindOf(errors.ErrUnsupported), Settled(errors.ErrUnsupported), Settled(nil)}, []any{Kind(0), false, false})
}

func TestStatementErrorsLeaveOutTheSQL(t *testing.T) {
	for _, echo := range []string{"\n\n== SQL ==\nVALUES ('private')", "; line 1 pos 7;\n'Project [private]", "\n\tat org.private.Main"} {
		message := statementError("BAD_REQUEST", "", "\n[UNRESOLVED_COLUMN] No `a`. SQLSTATE: 42703"+echo).Error()
		if strings.Contains(message, "private") || !strings.HasPrefix(message, "[UNRESOLVED_COLUMN] No `a`.") {
			t.Errorf("got %s", message)
		}
	}
}

func TestResponseErrors(t *testing.T) {
	for body, want := range map[string]string{
		`{"error_code":403,"message":"Invalid access token."}`: "HTTP 403 Forbidden: Invalid access token.",
		`{"error_code":"PERMISSION_DENIED","message":"no"}`:    "HTTP 403 PERMISSION_DENIED: no",
		`{"detail":"from SCIM","status":"403"}`:                "HTTP 403 Forbidden: from SCIM",
		`PERMISSION_DENIED: plain`:                             "HTTP 403 PERMISSION_DENIED: plain",
		`<html>a page</html>`:                                  "HTTP 403 Forbidden",
		``:                                                     "HTTP 403 Forbidden",
	} {
		equal(t, body, responseError(403, []byte(body)).Error(), want)
	}
}

func FuzzErrors(f *testing.F) {
	f.Add("\n[PARSE_SYNTAX_ERROR] x SQLSTATE: 42601\n== SQL ==\nSELECT", "4")
	f.Add(`{"error_code":403,"message":"`+strings.Repeat("é", maxMessage)+`"}`, "")
	f.Fuzz(func(t *testing.T, message, state string) {
		for _, e := range []*Error{statementError("BAD_REQUEST", state, message), responseError(400, []byte(message))} {
			if e.Kind == 0 || len(e.Message) > maxMessage+100 || strings.ContainsAny(e.Message, "\r\n") {
				t.Errorf("got kind %v and message %q", e.Kind, e.Message)
			}
			if e.Kind == Transient && e.Settled {
				t.Errorf("a warehouse that broke cannot settle a write: %v", e)
			}
		}
	})
}
