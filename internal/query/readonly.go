package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrWrites is in the chain of the error for a statement that is not known to only read.
var ErrWrites = errors.New("only one SELECT, WITH, SHOW, DESCRIBE or EXPLAIN is read-only")

// ReadOnly returns the statement without its final semicolons, or else why it may write. It checks the statement,
// and cannot see into the functions that it calls: only grants can stop those.
func ReadOnly(sql string) (string, error) { return checkReadOnly(sql, tokens.statement) }

// Subquery is ReadOnly for a statement that must be a query, so that it can stand in parentheses.
func Subquery(sql string) (string, error) { return checkReadOnly(sql, tokens.query) }

func checkReadOnly(sql string, rule func(tokens) error) (string, error) {
	ts, err := scan(sql)
	for err == nil && ts.at(len(ts)-1) == ";" {
		sql, ts = sql[:ts[len(ts)-1].offset], ts[:len(ts)-1]
	}
	switch {
	case err != nil:
	case len(ts) == 0:
		return "", errors.New("there is no statement")
	case slices.ContainsFunc(ts, func(t token) bool { return t.text == ";" }):
		err = errors.New("a second statement follows the first")
	default:
		err = rule(ts)
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", err, ErrWrites)
	}
	return strings.TrimSpace(sql), nil
}

func (ts tokens) statement() error {
	switch ts.at(0) {
	case "SHOW", "DESCRIBE", "DESC":
		return nil
	case "EXPLAIN":
		return ts[1:].explained()
	case "VALUES", "TABLE":
		return ts.notAQuery()
	}
	return ts.query()
}

// explained allows what is planned without being run. Some statements, such as EXECUTE IMMEDIATE, run as they are planned.
func (ts tokens) explained() error {
	if slices.Contains([]string{"EXTENDED", "CODEGEN", "COST", "FORMATTED", "LOGICAL"}, ts.at(0)) {
		ts = ts[1:]
	}
	if slices.Contains([]string{"INSERT", "UPDATE", "DELETE", "MERGE"}, ts.at(0)) {
		return nil
	}
	return ts.query()
}

// query accepts a statement by how it begins, as nothing in a query's later clauses can write.
func (ts tokens) query() error {
	for {
		switch ts.at(0) {
		case "SELECT", "VALUES", "TABLE":
			return nil
		case "(":
			ts = ts[1:]
		case "WITH":
			var err error
			ts, err = ts.afterWith()
			if err != nil {
				return err
			}
		default:
			return ts.notAQuery()
		}
	}
}

// afterWith skips WITH [RECURSIVE] name [(columns)] [MAX RECURSION LEVEL n] [AS] (query), and so on.
func (ts tokens) afterWith() (tokens, error) {
	if ts.at(1) == "RECURSIVE" && ts.at(2) != "AS" && ts.at(2) != "(" {
		ts = ts[1:]
	}
	for more := true; more; more = ts.at(0) == "," {
		ts = ts[min(2, len(ts)):] // WITH or the comma, and the name
		if _, after := ts.group(); ts.at(0) == "(" && (after.at(0) == "AS" || after.at(0) == "MAX") {
			ts = after
		}
		if ts.at(0) == "MAX" {
			ts = ts[min(4, len(ts)):]
		}
		if ts.at(0) == "AS" {
			ts = ts[1:]
		}
		if ts.at(0) != "(" {
			return nil, errors.New("WITH is not followed by name AS (query)")
		}
		var body tokens
		body, ts = ts.group()
		if err := body.query(); err != nil {
			return nil, err
		}
	}
	return ts, nil
}

// group splits tokens that begin with a parenthesis into what is inside it and what follows.
func (ts tokens) group() (inside, after tokens) {
	depth := 0
	for i, t := range ts {
		switch t.text {
		case "(":
			depth++
		case ")":
			depth--
			if depth == 0 {
				return ts[1:i], ts[i+1:]
			}
		}
	}
	return nil, nil
}

func (ts tokens) notAQuery() error {
	if len(ts) == 0 {
		return errors.New("the statement is not complete")
	}
	return fmt.Errorf("%.40s stands where a query should begin", ts.at(0))
}
