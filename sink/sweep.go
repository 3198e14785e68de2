package sink

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
)

// sweep is the removal of the rows that a whole snapshot lacks.
type sweep struct {
	keys string // the newest key file of the loads before the last
	at   int64
}

// sweep removes the rows that the snapshot which p ends did not have. Markers do not prove that a snapshot was
// unfiltered, so in any doubt it removes nothing and says so.
func (b *Batch) sweep(ctx context.Context, p *part) error {
	f := b.feed
	files, whole, err := f.chain(ctx, p.sweep.keys)
	if err != nil {
		return err
	}
	table, err := f.sink.client.Table(ctx, p.name)
	switch {
	case err != nil:
		return err
	case !whole:
		f.reportUnswept(p.name, "a file of its keys is gone from the staging area")
		return nil
	case f.sharedByRecord(table, p.source):
		f.reportUnswept(p.name, doubts[doubtShared])
		return nil
	}

	s := b.statement(p)
	keys := s.snapshotKeys(f.relations(files))
	counts, err := f.query(ctx, p.name, s.countAbsent(keys))
	if err != nil {
		return err
	}
	total, okTotal := counts.Count("total")
	absent, okAbsent := counts.Count("absent")
	switch {
	case !okTotal || !okAbsent:
		return fmt.Errorf("%s: the count before a sweep returned no numbers", p.name)
	case absent == 0:
		f.withdraw(p.name, "sweep")
		return nil
	case float64(absent) > f.topic.SweepLimit*float64(total):
		f.reportUnswept(p.name, fmt.Sprintf("%d of %d rows would go, which is over snapshot.sweep.limit (%g%%)", absent, total, 100*f.topic.SweepLimit))
		return nil
	}

	history, err := f.query(ctx, p.name, "DESCRIBE HISTORY "+p.name.SQL()+" LIMIT 1")
	if err != nil {
		return err
	}
	version, ok := history.Count("version")
	if !ok {
		return fmt.Errorf("%s: DESCRIBE HISTORY returned no version to restore a sweep from", p.name)
	}
	f.log.Info("sweeping the rows that the snapshot lacks", "table", p.name.String(), "rows", absent,
		"to_undo", fmt.Sprintf("RESTORE TABLE %s TO VERSION AS OF %d", p.name.SQL(), version))
	if _, err := b.write(ctx, p, s.removeAbsent(keys)); err != nil {
		return err
	}
	f.withdraw(p.name, "sweep")
	return nil
}

func (f *Feed) reportUnswept(table databricks.Name, reason string) {
	f.warn(table, "sweep", "a snapshot was loaded, but rows that it lacks were not removed, because %s. The table may hold rows "+
		"that the source has deleted. Remove them by hand, or mend the cause and run lakesink backfill --blocking", reason)
}

// snapshotKeys is the subquery of the keys in the given key files and in the part itself. Reading the part's own
// file is what lets a fence stop the sweep.
func (s statement) snapshotKeys(relations []string) string {
	var inFiles, inPart, typed []string
	for j, i := range s.layout.keys {
		inFiles = append(inFiles, fmt.Sprint("k", j))
		inPart = append(inPart, fmt.Sprintf("c%d AS k%d", i, j))
		typed = append(typed, fmt.Sprintf("%s AS k%d", unstage(fmt.Sprint("k", j), s.layout.columns[i].typ), j))
	}
	selects := []string{fmt.Sprintf("SELECT %s FROM %s AS b", commas(inPart), s.relation)}
	for _, relation := range relations {
		selects = append(selects, fmt.Sprintf("SELECT %s FROM %s AS b", commas(inFiles), relation))
	}
	return fmt.Sprintf("(\n  SELECT DISTINCT 1 AS found, %s FROM (\n    %s\n  ) AS u\n)", commas(typed), strings.Join(selects, "\n    UNION ALL "))
}

func (s statement) onSnapshotKeys() string {
	var on []string
	for j, i := range s.layout.keys {
		on = append(on, fmt.Sprintf("%s <=> s.k%d", s.stored(i), j))
	}
	return and(on...)
}

func (s statement) countAbsent(keys string) string {
	return fmt.Sprintf("SELECT count(*) AS total, count(CASE WHEN %s THEN 1 END) AS absent\nFROM %s AS t\nLEFT JOIN %s AS s ON %s%s",
		and(append(s.current(), "s.found IS NULL")...), s.name.SQL(), keys, s.onSnapshotKeys(), clause("\nWHERE ", s.live()))
}

func (s statement) removeAbsent(keys string) string {
	return s.mergeInto(keys, []string{s.onSnapshotKeys()}, s.removal(s.sweep.at))
}
