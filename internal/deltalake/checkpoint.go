package deltalake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lakesink/lakesink/internal/cells"
	"github.com/lakesink/lakesink/internal/datafile"
	"github.com/lakesink/lakesink/internal/objects"
	"github.com/lakesink/lakesink/schema"
)

const (
	defaultCheckpointInterval = 10
	// A table that commits twice a second would gather millions of tombstones within a week's retention, and every reader would
	// have to go through them. So past maxTombstones, a checkpoint leaves out those of files that lived for less than one part
	// in briefShare of the retention. Vacuum keeps any file that has no tombstone for that much longer.
	maxTombstones = 1000
	briefShare    = 100
)

var textType = schema.Type{Kind: schema.String}

func structOf(fields ...schema.Field) schema.Type {
	return schema.Type{Kind: schema.Struct, Fields: fields}
}

// actionColumns returns those of a checkpoint, with more fields for add. Only one that is read may have sidecars.
func actionColumns(more []schema.Field, sidecars bool) (columns []datafile.Column) {
	const (
		texts = "MAP<STRING, STRING>"
		file  = "path STRING, partitionValues " + texts + ", size BIGINT, dataChange BOOLEAN, baseRowId BIGINT, defaultRowCommitVersion BIGINT, " +
			"deletionVector STRUCT<storageType STRING, pathOrInlineDv STRING, offset INT, sizeInBytes INT, cardinality BIGINT>"
	)
	for _, a := range [][2]string{
		{"add", file + ", modificationTime BIGINT, tags " + texts + ", clusteringProvider STRING, stats STRING"},
		{"remove", file + ", deletionTimestamp BIGINT, extendedFileMetadata BOOLEAN"},
		{"metaData", "id STRING, name STRING, description STRING, format STRUCT<provider STRING, options " + texts + ">, " +
			"schemaString STRING, partitionColumns ARRAY<STRING>, createdTime BIGINT, configuration " + texts},
		{"protocol", "minReaderVersion INT, minWriterVersion INT, readerFeatures ARRAY<STRING>, writerFeatures ARRAY<STRING>"},
		{"txn", "appId STRING, version BIGINT, lastUpdated BIGINT"},
		{"domainMetadata", "domain STRING, configuration STRING, removed BOOLEAN"},
		{"sidecar", "path STRING, sizeInBytes BIGINT"},
	} {
		t, err := schema.ParseType("STRUCT<" + a[1] + ">")
		if err != nil {
			panic(err) // the types are part of the program
		}
		if a[0] == "add" {
			t.Fields = append(t.Fields, more...)
		}
		if sidecars || a[0] != "sidecar" {
			columns = append(columns, datafile.NewColumn(a[0], t))
		}
	}
	return columns
}

// CheckpointDue reports whether the table, as it was last seen, has had its interval of commits since the last checkpoint.
func (t *Table) CheckpointDue() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest == nil {
		return false
	}
	interval, _ := strconv.ParseInt(t.latest.Configuration[propCheckpoints], 10, 64) // it need not be set
	return t.latest.Version-t.checkpointed >= cmp.Or(max(interval, 0), defaultCheckpointInterval)
}

// Checkpoint writes one for the latest version.
func (t *Table) Checkpoint(ctx context.Context) error {
	s, err := t.Latest(ctx)
	if err != nil || !s.Exists() {
		return err
	}
	if err := s.CheckWritable(); err != nil {
		return err
	}
	kept, err := s.keptTombstones(time.Now())
	if err != nil {
		return err
	}
	actions := s.actions(kept)
	data, err := s.encodeCheckpoint(actions)
	if err != nil {
		return err
	}
	if placed, err := t.placeCheckpoint(ctx, s, data, len(actions)); !placed {
		return err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.checkpointed = s.Version
	// Tombstones are only ever added, so the latest snapshot begins with this one's unless the log has been read anew.
	n, latest := len(s.tombstones), *t.latest
	if n > 0 && len(latest.tombstones) >= n && latest.tombstones[n-1] == s.tombstones[n-1] {
		latest.tombstones = append(kept, latest.tombstones[n:]...)
		t.latest = &latest
	}
	return nil
}

// placeCheckpoint takes the checkpoint away again if the table has been dropped meanwhile. Left there, it would stand for a table
// whose files are gone, also in the place of one that is made anew.
func (t *Table) placeCheckpoint(ctx context.Context, s *Snapshot, data []byte, actions int) (placed bool, _ error) {
	name := fmt.Sprintf("%020d.checkpoint.parquet", s.Version)
	_, err := t.log.Create(ctx, name, data)
	ours := err == nil
	if ours || errors.Is(err, objects.ErrExists) {
		err = t.log.Put(ctx, lastCheckpointName, objects.Bytes(toJSON(lastCheckpoint{s.Version, actions})))
	}
	if err != nil {
		return false, err
	}
	if placed, err = t.stands(ctx, s); placed || err != nil {
		return placed, err
	}
	if ours {
		err = t.log.Delete(ctx, name)
	}
	return false, cmp.Or(err, t.log.Delete(ctx, lastCheckpointName))
}

// keptTombstones returns those that a checkpoint has.
func (s *Snapshot) keptTombstones(now time.Time) (kept []tombstone, _ error) {
	retention, err := s.retention(propFileRetention)
	if err != nil {
		return nil, err
	}
	seen := map[[2]string]bool{}
	for _, f := range s.files {
		seen[[2]string{f.path, f.add.Vector.id()}] = true
	}
	for _, t := range slices.Backward(s.tombstones) {
		id := [2]string{unescape(t.Path), t.Vector.id()}
		if !seen[id] && t.Deleted > now.Add(-retention).UnixMilli() {
			kept = append(kept, t)
		}
		seen[id] = true
	}
	if slices.Reverse(kept); len(kept) > maxTombstones {
		kept = slices.DeleteFunc(kept, func(t tombstone) bool { return t.lived >= 0 && t.lived < retention/briefShare })
	}
	return kept, nil
}

func (s *Snapshot) actions(tombstones []tombstone) []action {
	actions := []action{{Protocol: s.protocol}, {Metadata: s.Metadata}}
	for _, id := range slices.Sorted(maps.Keys(s.apps)) {
		actions = append(actions, action{App: new(s.apps[id])})
	}
	for _, name := range slices.Sorted(maps.Keys(s.domains)) {
		actions = append(actions, action{Domain: &domain{Name: name, Configuration: s.domains[name]}})
	}
	for _, f := range s.Files() {
		add := *f.add
		add.DataChange, actions = false, append(actions, action{Add: &add})
	}
	for _, t := range tombstones {
		remove := *t.fileAction
		remove.DataChange, actions = false, append(actions, action{Remove: &remove})
	}
	return actions
}

func (s *Snapshot) encodeCheckpoint(actions []action) ([]byte, error) {
	var parsed []schema.Field
	if s.is(propStatsAsStruct) {
		parsed = append(parsed, schema.Field{Name: "stats_parsed", Type: s.statsType()})
		if len(s.PartitionBy) > 0 {
			parsed = append(parsed, schema.Field{Name: "partitionValues_parsed", Type: s.Schema.partitionType()})
		}
	}
	columns, whole := actionColumns(parsed, false), structOf()
	for _, c := range columns {
		whole.Fields = append(whole.Fields, schema.Field{Name: c.Name, Type: c.Type})
	}
	var file bytes.Buffer
	out, err := datafile.NewWriter(&file, columns, false)
	if err != nil {
		return nil, err
	}
	read, readStats := cells.FromJSON(whole), cells.FromJSON(s.statsType())
	for _, a := range actions {
		if a.Add != nil && parsed != nil {
			if err := s.addParsed(a.Add, readStats); err != nil {
				return nil, err
			}
		}
		row, err := read(nil, toJSON(a))
		if err == nil {
			err = out.Write(schema.Row(row).Cells(nil))
		}
		if err != nil {
			return nil, fmt.Errorf("write a checkpoint: %w", err)
		}
	}
	err = out.Close()
	return file.Bytes(), err
}

// addParsed gives an add its statistics and its partition in the table's own types. Statistics that do not parse stay as text.
func (s *Snapshot) addParsed(add *fileAction, readStats cells.Func) error {
	if _, err := readStats(nil, []byte(add.Stats)); err == nil {
		if add.ParsedStats = []byte(add.Stats); s.isOff(propStatsAsJSON) {
			add.Stats = ""
		}
	}
	var partition schema.Row
	for i := range s.Schema.Fields {
		if f := &s.Schema.Fields[i]; f.partition {
			c, err := f.partitionCell(add.Partition)
			if err != nil {
				return err
			}
			partition = partition.AppendCell(c)
		}
	}
	text, err := cells.Text(s.Schema.partitionType())(nil, partition)
	add.ParsedPartition = text
	return err
}
