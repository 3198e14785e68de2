package debezium

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/change"
	"github.com/lakesink/lakesink/schema/internal/dbtype"
	"github.com/lakesink/lakesink/schema/internal/ddl"
	"github.com/lakesink/lakesink/schema/internal/envelope"
	"github.com/lakesink/lakesink/schema/internal/format"
)

// SchemaChange is a record of Debezium's schema change topic. It changes no row, but creates, alters or drops tables.
var SchemaChange = envelope.Envelope{
	Match:  func(v format.Object, _ []byte) (bool, error) { return v.Has("ddl") && namesConnector(v), nil },
	Layout: envelope.Layout{Roles: EnvelopeRoles, Blocks: map[string]*envelope.Layout{"source": {Roles: SourceRoles}}},
	Open:   openSchemaChange,
}

// A schemaChange is what is read of such a record, besides its source block.
type schemaChange struct {
	DDL          string `json:"ddl"`
	DatabaseName string `json:"databaseName"`
	TableChanges []struct {
		Type  string `json:"type"`
		ID    string `json:"id"`
		Table struct {
			Key     []string      `json:"primaryKeyColumnNames"`
			Columns []tableColumn `json:"columns"`
		} `json:"table"`
	} `json:"tableChanges"`
}

type tableColumn struct {
	Name     string `json:"name"`
	TypeName string `json:"typeName"`
	Length   int    `json:"length"`
	Scale    *int   `json:"scale"`
	Optional bool   `json:"optional"`
}

func (c tableColumn) column(connector string) change.Column {
	t := dbtype.Type{Engine: connector, Name: c.TypeName, Length: c.Length}
	if c.Scale != nil {
		t.Scale, t.HasScale = *c.Scale, true
	}
	return change.Column{Name: c.Name, Type: t.Delta(), Optional: c.Optional}
}

// openSchemaChange goes through JSON, whatever the format was. These records are rare, so speed does not matter.
func openSchemaChange(m *envelope.Message, c *change.Change) error {
	text, err := m.Value.JSON()
	if err != nil {
		return err
	}
	var s schemaChange
	if err := json.Unmarshal(text, &s); err != nil {
		return fmt.Errorf("it is not a schema change as Debezium writes them: %w", err)
	}
	c.Position = m.Metadata.Position()
	switch snapshot := string(m.Metadata.Text(change.RoleSnapshot)); {
	case snapshot != "" && snapshot != "false" && snapshot != "incremental":
		c.Marker = m.Metadata.Marker() // a snapshot describes each table by dropping and creating it
	case m.Source().Schema == "":
		c.Dropped = s.droppedInMySQL(*m.Source())
	default:
		c.Dropped = s.dropped(*m.Source())
	}
	c.Tables = s.tables(*m.Source(), string(m.Metadata.Text(change.RoleConnector)), c.Marker != change.Streamed)
	return nil
}

// tables returns those that are created or altered.
func (s *schemaChange) tables(source change.Source, connector string, snapshot bool) (tables []change.TableChange) {
	for _, entry := range s.TableChanges {
		id := ddl.SplitID(entry.ID)
		if len(id) < 2 || entry.Type == "DROP" || len(entry.Table.Columns) == 0 {
			continue
		}
		t := change.TableChange{Source: source, Created: entry.Type == "CREATE", Snapshot: snapshot, Key: entry.Table.Key}
		t.Source.Table = id[len(id)-1]
		if len(id) == 2 && source.Schema == "" {
			t.Source.Database = id[0]
		} else {
			t.Source.Schema = id[len(id)-2]
		}
		for _, c := range entry.Table.Columns {
			t.Columns = append(t.Columns, c.column(connector))
		}
		tables = append(tables, t)
	}
	// A record holds one statement, and an ALTER TABLE has one table.
	if dialect, known := dialects[connector]; known && len(tables) == 1 {
		tables[0].Edits, tables[0].MovesRows = ddl.Edits(s.DDL, dialect), ddl.MovesRows(s.DDL, dialect)
	}
	return tables
}

var dialects = map[string]ddl.Dialect{"mysql": ddl.MySQL, "mariadb": ddl.MySQL, "oracle": ddl.Oracle}

// droppedInMySQL goes by the statement, because tableChanges has only the new name of a renamed table, and nothing
// for a dropped database.
func (s *schemaChange) droppedInMySQL(source change.Source) (dropped []change.Source) {
	database := cmp.Or(s.DatabaseName, source.Database)
	removals := ddl.Removals(s.DDL)
	// Debezium sends a record for each pair of a RENAME TABLE, and each lists the new names of them all.
	newNames := strings.Split(source.Table, ",")
	for _, r := range removals {
		newNames = append(newNames, r.To.Table)
	}
	for _, r := range removals {
		from, to := cmp.Or(r.Database, database), cmp.Or(r.To.Database, database)
		switch renamed := r.To.Table != ""; {
		case renamed && r.Table == r.To.Table && r.Database == "" && r.To.Database != "":
			from = "" // it has left the session's database, which the record does not name
		case renamed && r.Table == r.To.Table && from == to,
			renamed && isRetiredByTool(r.To.Table) && slices.Contains(newNames, r.Table):
			continue
		}
		dropped = append(dropped, change.Source{Name: source.Name, Database: from, Table: r.Table})
	}
	return dropped
}

// isRetiredByTool recognises the names that online schema changes give the old table when a copy takes its place:
// gh-ost's _t_del, pt-online-schema-change's and Spirit's _t_old, Vitess's _vt_… and LHM's lhma_…. After any other
// swap, the table need not have the rows that it had.
func isRetiredByTool(name string) bool {
	return strings.HasPrefix(name, "_") || strings.HasPrefix(name, "lhma_")
}

// dropped goes by tableChanges, for sources that have schemas within a database.
func (s *schemaChange) dropped(source change.Source) (dropped []change.Source) {
	for _, entry := range s.TableChanges {
		id, table := ddl.SplitID(entry.ID), source
		if len(id) < 2 {
			continue
		}
		table.Schema, table.Table = id[len(id)-2], id[len(id)-1]
		// Oracle's source block lists the old name of a renamed table, and then the new one.
		if old, renamed := strings.CutSuffix(source.Table, ","+table.Table); renamed && entry.Type == "ALTER" {
			table.Table = old
		} else if entry.Type != "DROP" {
			continue
		}
		dropped = append(dropped, table)
	}
	return dropped
}
