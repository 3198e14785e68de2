package sink

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// inspector is the part of a Feed that finds what no event of the topic tells: that someone removed the table's rows,
// or the source's table.
type inspector struct{ *Feed }

// The history is read before a write, so that it wakes no warehouse: after a fence, and after so long or so many writes.
const (
	historyInterval = 10 * time.Minute
	historyWrites   = 50
	historyDepth    = 4 * historyWrites
)

// baseline is the last moment at which a table was known to be whole. Its JSON is stored data.
type baseline struct {
	Version int64 `json:"version"` // of the Delta table
	Emitted int64 `json:"emitted"` // by Debezium's clock, in nanoseconds since 1970
}

func storedBaseline(table *databricks.Table) (b baseline, ok bool) {
	return b, json.Unmarshal([]byte(property(table, propVerified)), &b) == nil
}

// Drop says that a source dropped a table, or renamed it away.
type Drop struct {
	Source  schema.Source // without a Table, it stands for all of a database's
	Emitted int64
}

func (d Drop) covers(source string) bool {
	switch name := sourceName(d.Source); {
	case d.Source.Table == "":
		return strings.HasPrefix(source, name+".")
	case d.Source.Database == "":
		return strings.HasPrefix(source, d.Source.Name+".") && strings.HasSuffix(source, "."+d.Source.Table)
	default:
		return source == name
	}
}

// lastDrop returns when the table's source was last dropped, or 0.
func (f inspector) lastDrop(ctx context.Context, name databricks.Name, table *databricks.Table) (emitted int64) {
	s := storedSchema(table)
	if s == nil || s.Connector == "" || f.opts.Drops == nil || !f.replaces() {
		return 0
	}
	drops, err := f.opts.Drops(ctx, s.Connector)
	if err == nil {
		f.withdraw(name, "drops")
	} else if ctx.Err() == nil {
		f.warn(name, "drops", "%v", err)
	}
	for _, d := range drops {
		if d.covers(property(table, propSource)) {
			emitted = max(emitted, d.Emitted)
		}
	}
	return emitted
}

func (f inspector) sourceDropped(ctx context.Context, name databricks.Name, table *databricks.Table) mark.List {
	emitted := f.lastDrop(ctx, name, table)
	if since, ok := storedBaseline(table); !ok || emitted <= since.Emitted {
		return nil
	}
	return mark.List{mark.New(mark.Recreated, nil, "the source dropped or renamed its table at %s, and the table still has the rows from before",
		time.Unix(0, emitted).UTC().Format(time.RFC3339))}
}

type commit struct {
	version   int64
	operation string
}

// history returns the table's latest commits, newest first.
func (f inspector) history(ctx context.Context, name databricks.Name, limit int) ([]commit, error) {
	result, err := f.query(ctx, name, fmt.Sprintf("DESCRIBE HISTORY %s LIMIT %d", name.SQL(), limit))
	if err != nil {
		return nil, err
	}
	version, operation := slices.Index(result.Columns, "version"), slices.Index(result.Columns, "operation")
	var commits []commit
	for _, row := range result.Rows {
		if version >= 0 && operation >= 0 && row[version] != nil && row[operation] != nil {
			n, _ := strconv.ParseInt(*row[version], 10, 64)
			commits = append(commits, commit{n, *row[operation]})
		}
	}
	if len(commits) == 0 {
		return nil, fmt.Errorf("DESCRIBE HISTORY returned no version of %s", name)
	}
	return commits, nil
}

// verify stores that the table is whole as it is now, with more properties. emitted is the time up to which that is
// known, or 0 for the present.
func (f inspector) verify(ctx context.Context, name databricks.Name, table *databricks.Table, emitted int64, more map[string]string) error {
	commits, err := f.history(ctx, name, 1)
	if err != nil {
		return err
	}
	if emitted == 0 {
		emitted = max(f.lastDrop(ctx, name, table), time.Now().UnixNano())
	}
	properties := map[string]string{propVerified: catalog.PropertyJSON(baseline{commits[0].version, emitted})}
	maps.Copy(properties, more)
	return f.setProperties(ctx, name, properties)
}

// checkHistory looks for commits since the table's baseline that removed rows, and that we never make. If the table
// has no baseline, it puts one in properties.
func (f inspector) checkHistory(ctx context.Context, p *part, table *databricks.Table, properties map[string]string) (mark.List, error) {
	commits, err := f.history(ctx, p.name, historyDepth)
	if err != nil {
		return nil, err
	}
	since, ok := storedBaseline(table)
	if !ok || since.Version > commits[0].version || p.rebuilds {
		properties[propVerified] = catalog.PropertyJSON(baseline{commits[0].version, p.emitted})
		return nil, nil
	}
	if f.topic.Hooks != (config.Hooks{}) {
		return nil, nil // a hook's own statements cannot be told from anyone else's
	}
	// Where a table keeps more than its source does, or is not ours alone, its users have reason to delete some rows.
	pruned := p.mode != config.Mirror || p.shared || !f.replaces()
	for _, c := range commits {
		removes := c.operation == "DELETE" || c.operation == "TRUNCATE" || c.operation == "RESTORE" || strings.Contains(c.operation, "REPLACE TABLE")
		if c.version <= since.Version || !removes {
			continue
		}
		if c.operation == "DELETE" && pruned {
			if some, err := f.hasRows(ctx, p.name); some || err != nil {
				return nil, err
			}
		}
		return mark.List{mark.New(mark.Replaced, nil, "someone else removed rows from the table, by %s in version %d", c.operation, c.version)}, nil
	}
	return nil, nil
}

// hasRows reports whether the table, as t, has a row for which the conditions hold.
func (f *Feed) hasRows(ctx context.Context, name databricks.Name, conditions ...string) (bool, error) {
	result, err := f.query(ctx, name, fmt.Sprintf("SELECT 1 FROM %s AS t%s LIMIT 1", name.SQL(), clause(" WHERE ", conditions)))
	return err == nil && len(result.Rows) > 0, err
}
