package databricks

import (
	"context"
	"fmt"
	"slices"
	"strconv"
)

// Version returns the latest version of a Delta table.
func (c *Client) Version(ctx context.Context, name Name) (int64, error) {
	_, latest, err := c.Versions(ctx, name, 1)
	return latest, err
}

// Versions returns the ends of a Delta table's history, looking at no more than its last limit commits.
func (c *Client) Versions(ctx context.Context, name Name, limit int64) (oldest, latest int64, err error) {
	history, err := c.Query(ctx, fmt.Sprintf("DESCRIBE HISTORY %s LIMIT %d", name.SQL(), limit))
	if err != nil {
		return 0, 0, err
	}
	latest, ok := history.Count("version")
	if !ok {
		return 0, 0, &Error{Kind: Refused, Op: "read the history of " + name.String(), Message: "it shows no version"}
	}
	oldest, err = strconv.ParseInt(cell(history.Rows[len(history.Rows)-1], slices.Index(history.Columns, "version")), 10, 64)
	return oldest, latest, err
}

// Text returns a cell of the first row, or nothing if it is NULL or missing.
func (r *Result) Text(name string) string {
	if i := slices.Index(r.Columns, name); i >= 0 && len(r.Rows) > 0 {
		return cell(r.Rows[0], i)
	}
	return ""
}
