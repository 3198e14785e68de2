package databricks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

const maxMessage = 700

// kindOfClass is looked up by class and subclass, then by class alone.
// The classes are listed at https://docs.databricks.com/error-messages/error-classes.html.
var kindOfClass = map[string]Kind{
	"DELTA_CONCURRENT_APPEND":           Conflict,
	"DELTA_CONCURRENT_DELETE_READ":      Conflict,
	"DELTA_CONCURRENT_DELETE_DELETE":    Conflict,
	"DELTA_CONCURRENT_WRITE":            Conflict,
	"DELTA_CONCURRENT_TRANSACTION":      Conflict,
	"DELTA_MAX_COMMIT_RETRIES_EXCEEDED": Conflict,

	"DELTA_CONCURRENT_APPEND.METADATA_CHANGE": StaleSchema,
	"DELTA_METADATA_CHANGED":                  StaleSchema,
	"DELTA_PROTOCOL_CHANGED":                  StaleSchema,
	"DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS":      StaleSchema,
	"DELTA_MERGE_UNRESOLVED_EXPRESSION":       StaleSchema,
	"DELTA_TABLE_NOT_FOUND":                   StaleSchema,
	"UNRESOLVED_COLUMN":                       StaleSchema,
	"TABLE_OR_VIEW_NOT_FOUND":                 StaleSchema,
	"TABLE_OR_VIEW_ALREADY_EXISTS":            StaleSchema,
	"SCHEMA_NOT_FOUND":                        StaleSchema,
	"COLUMN_ALREADY_EXISTS":                   StaleSchema,
	"FIELD_ALREADY_EXISTS":                    StaleSchema,
	"FIELDS_ALREADY_EXISTS":                   StaleSchema,

	"PATH_NOT_FOUND":                        MissingFile,
	"CF_PATH_DOES_NOT_EXIST_FOR_READ_FILES": MissingFile,
	"FAILED_READ_FILE.FILE_NOT_EXIST":       MissingFile,
	"FAILED_READ_FILE.DBR_FILE_NOT_EXIST":   MissingFile,

	"CAST_INVALID_INPUT":                   BadData,
	"CAST_OVERFLOW":                        BadData,
	"CAST_OVERFLOW_IN_TABLE_INSERT":        BadData,
	"NUMERIC_VALUE_OUT_OF_RANGE":           BadData,
	"DELTA_CAST_OVERFLOW_IN_TABLE_WRITE":   BadData,
	"MALFORMED_RECORD_IN_PARSING":          BadData,
	"VARIANT_DUPLICATE_KEY":                BadData,
	"VARIANT_SIZE_LIMIT":                   BadData,
	"DUPLICATED_MAP_KEY":                   BadData,
	"NULL_MAP_KEY":                         BadData,
	"NOT_NULL_ASSERT_VIOLATION":            BadData,
	"DELTA_NOT_NULL_CONSTRAINT_VIOLATED":   BadData,
	"DELTA_VIOLATE_CONSTRAINT_WITH_VALUES": BadData,
	"DELTA_EXCEED_CHAR_VARCHAR_LIMIT":      BadData,
	"EXCEED_LIMIT_LENGTH":                  BadData,

	"DELTA_MERGE_MATERIALIZE_SOURCE_FAILED_REPEATEDLY": Transient,
	"FAILED_READ_FILE.NO_HINT":                         Transient,
	"TASK_WRITE_FAILED":                                Transient,
	"INTERNAL_ERROR":                                   Transient,

	// Its SQLSTATE is that of a data error, but no row is at fault.
	"DELTA_FAILED_TO_MERGE_FIELDS": Refused,
}

// kindOfState serves the classes that are not listed. It is looked up by SQLSTATE, then by its first two characters.
var kindOfState = map[string]Kind{
	"2D521": Conflict,
	"42K03": MissingFile,
	"42703": StaleSchema,
	"42P01": StaleSchema,
	"22005": Refused,
	"22":    BadData,
	"23":    BadData,
	"08":    Transient,
	"40":    Transient,
	"53":    Transient,
	"57":    Transient,
	"58":    Transient,
	"XX":    Transient,
}

// transientCodes are the values of error_code that blame the service, not the request.
var transientCodes = map[string]bool{
	"ABORTED":                           true,
	"CANCELLED":                         true,
	"DEADLINE_EXCEEDED":                 true,
	"INTERNAL_ERROR":                    true,
	"IO_ERROR":                          true,
	"REQUEST_LIMIT_EXCEEDED":            true,
	"RESOURCE_EXHAUSTED":                true,
	"SERVICE_UNDER_MAINTENANCE":         true,
	"TEMPORARILY_UNAVAILABLE":           true,
	"UNAUTHENTICATED":                   true,
	"UNKNOWN":                           true,
	"WORKSPACE_TEMPORARILY_UNAVAILABLE": true,
}

var (
	classPattern  = regexp.MustCompile(`\[(([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)(?:\.[A-Z0-9_.]+)?)\]|^\s*(PERMISSION_DENIED):`)
	statePattern  = regexp.MustCompile(`SQLSTATE: ([0-9A-Z]{5})`)
	echoPattern   = regexp.MustCompile(`== SQL|\n\s*(?:at |JVM stacktrace|LINE \d+:)|;\n`)
	signedPattern = regexp.MustCompile(`((?:https?|abfss|wasbs|s3a?|gs)://[^\s?]*)\?[^\s"']+`)
	codePattern   = regexp.MustCompile(`^([A-Z_]{4,}): (?s)(.*)`)
)

// statementError classifies a statement that ended as FAILED. The class appears nowhere but in the message.
func statementError(code, state, message string) *Error {
	// What follows is the statement, a query plan or a stack, and the first two can hold rows.
	if echo := echoPattern.FindStringIndex(message); echo != nil {
		message = message[:echo[0]]
	}
	if m := statePattern.FindStringSubmatch(message); m != nil {
		state = cmp.Or(state, m[1])
	}
	var class, subclass string
	if m := classPattern.FindStringSubmatch(message); m != nil {
		subclass, class = m[1], m[2]+m[3]
	}

	kind := cmp.Or(kindOfClass[subclass], kindOfClass[class], kindOfState[state], kindOfState[state[:min(2, len(state))]])
	explained := class != "" || state != ""
	switch {
	case kind != 0:
	case !explained && transientCodes[code]:
		kind = Transient
	default:
		kind = Refused
	}
	return &Error{
		Kind:    kind,
		Code:    code,
		Class:   class,
		Message: cmp.Or(sanitize(message), code, "failed with no message"),
		// A warehouse that broke may have done so just after the commit.
		Settled: explained && kind != Transient,
		Ended:   explained,
	}
}

// responseError classifies a reply that is not a success.
func responseError(status int, body []byte) *Error {
	var reply struct {
		Code    any    `json:"error_code"` // a string, or a number when the token is at fault
		Message string `json:"message"`
		Error   string `json:"error"`
		Detail  string `json:"detail"`
	}
	var code, message string
	if json.Unmarshal(body, &reply) == nil {
		code, _ = reply.Code.(string)
		message = cmp.Or(reply.Message, reply.Error, reply.Detail)
	} else if m := codePattern.FindSubmatch(body); m != nil {
		code, message = string(m[1]), string(m[2])
	} else if !strings.Contains(string(body), "<") { // a page of HTML tells nobody anything
		message = string(body)
	}

	e := &Error{Kind: KindOfStatus(status), Status: status, Code: code}
	e.Message = strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, cmp.Or(code, http.StatusText(status))))
	message = sanitize(message)
	if message != "" {
		e.Message += ": " + message
	}
	if transientCodes[code] && !e.tokenRefused() {
		e.Kind = Transient
	}
	return e
}

// KindOfStatus classifies a failed HTTP request by its status alone.
func KindOfStatus(status int) Kind {
	busy := status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
	if busy || status >= 500 && status != http.StatusNotImplemented {
		return Transient
	}
	return Refused
}

// tokenRefused tells a bad token from a missing privilege. Both can be a 403, but only the second has a code.
func (e *Error) tokenRefused() bool {
	return e.Status == http.StatusUnauthorized ||
		e.Status == http.StatusForbidden && (e.Code == "" || e.Code == "403" || e.Code == "UNAUTHENTICATED")
}

// NotFound reports whether err says that the file or object of a REST call does not exist.
func NotFound(err error) bool {
	e := errorIn(err)
	return e.Status == http.StatusNotFound || strings.HasSuffix(e.Code, "_DOES_NOT_EXIST")
}

func alreadyExists(err error) bool {
	e := errorIn(err)
	return strings.HasSuffix(e.Code, "ALREADY_EXISTS") || strings.HasSuffix(e.Class, "ALREADY_EXISTS")
}

// sanitize makes a message from outside fit for a log: one short line, with no signature of a link.
func sanitize(message string) string {
	return shorten(signedPattern.ReplaceAllString(message, "$1"), maxMessage)
}
