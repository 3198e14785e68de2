package sink

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/mark"
)

// endedSnapshot is a snapshot that a part ends. Its Keys are those of the loads before.
type endedSnapshot struct {
	Snapshot
	at int64
}

// sweeper deals with the rows that a snapshot lacked, once its last load is written.
//
// Markers do not prove that a snapshot is whole, so it removes rows only on other evidence. Otherwise it marks the
// table, and keeps the snapshot's keys for an operator to decide.
type sweeper struct {
	*Batch
	part *part
}

func (w sweeper) run(ctx context.Context) error {
	f, p, s := w.feed, w.part, w.part.ended
	switch {
	case !s.Replaces:
		return w.certify(ctx, "")
	case !s.counts() && s.InRun:
		return nil
	case !s.counts():
		return w.leave(ctx, doubts[s.Doubt], nil)
	}
	files, whole, err := f.chain(ctx, s.Keys)
	if err != nil {
		return err
	}
	table, err := f.sink.client.Table(ctx, p.name)
	switch {
	case err != nil:
		return err
	case !whole:
		return w.leave(ctx, "a file of its keys is gone from the staging area", nil)
	case f.sharedByRecord(table, p.source):
		return w.leave(ctx, doubts[doubtShared], nil)
	}

	keys := w.statement(p).snapshotKeys(f.relations(files))
	total, absent, err := w.count(ctx, keys)
	switch {
	case err != nil:
		return err
	case absent == 0:
		return w.certify(ctx, keys)
	case s.Doubt != "":
		return w.leave(ctx, doubts[s.Doubt], &mark.Sweep{Rows: absent})
	case float64(absent) > f.topic.SweepLimit*float64(total):
		return w.leave(ctx, fmt.Sprintf("%d of %d rows would go, which is over snapshot.sweep.limit (%g%%)", absent, total, 100*f.topic.SweepLimit),
			&mark.Sweep{Rows: absent})
	}
	if err := w.remove(ctx, keys, absent); err != nil {
		return err
	}
	return w.certify(ctx, keys)
}

func (w sweeper) count(ctx context.Context, keys string) (total, absent int64, err error) {
	counts, err := w.feed.query(ctx, w.part.name, w.statement(w.part).countAbsent(keys))
	if err != nil {
		return 0, 0, err
	}
	total, okTotal := counts.Count("total")
	absent, okAbsent := counts.Count("absent")
	if !okTotal || !okAbsent {
		return 0, 0, errors.New("the count before a sweep returned no numbers")
	}
	return total, absent, nil
}

func (w sweeper) remove(ctx context.Context, keys string, rows int64) error {
	f, p := w.feed, w.part
	commits, err := inspector{f}.history(ctx, p.name, 1)
	if err != nil {
		return err
	}
	f.log.Info("sweeping the rows that the snapshot lacks", "table", p.name.String(), "rows", rows,
		"to_undo", fmt.Sprintf("RESTORE TABLE %s TO VERSION AS OF %d", p.name.SQL(), commits[0].version))
	_, err = w.write(ctx, p, w.statement(p).removeAbsent(keys))
	return err
}

// leave marks the table for the rows that stay. If they were counted, it keeps what it takes to remove them later.
func (w sweeper) leave(ctx context.Context, why string, list *mark.Sweep) error {
	f, p := w.feed, w.part
	reason := mark.New(mark.Unswept, nil, "a snapshot was loaded, but rows that it lacks were not removed, because %s", why)
	if list != nil {
		keys := p.ended.Snapshot
		if err := f.upload(ctx, path.Join(f.dir, keys.nextKeyFile()), p.keyColumns(), p); err != nil {
			return err
		}
		w.spentKeys = slices.DeleteFunc(w.spentKeys, func(id string) bool { return id == p.ended.Keys })
		list.Keys, list.Offsets, list.Time = keys.Keys, w.start, p.ended.at
		reason.Text = fmt.Sprintf("the table has %d rows that a snapshot lacked. They were not removed, because %s", list.Rows, why)
		reason.Sweep, reason.Remedy = list, "run lakesink sweep if the snapshot was whole, or lakesink sweep --keep if it was filtered"
	}
	return f.monitor.mark(ctx, p.name, reason)
}

// certify clears the marks that the snapshot disproves, given that the table has no rows but its own. keys is
// their subquery, or empty if the table had none before.
func (w sweeper) certify(ctx context.Context, keys string) error {
	f, p, s := w.feed, w.part, w.part.ended
	state := f.state(p.name)
	// No snapshot gives an append table the events that it lacks.
	if s.Again || p.mode == config.Append || s.Doubt != "" && (s.Doubt != doubtRun || keys == "") || len(state.marks) == 0 && (s.Doubt != "" || keys == "") {
		return nil
	}
	if len(state.marks) > 0 {
		// Someone may have removed rows during the snapshot, and it removes no duplicates.
		result, err := f.query(ctx, p.name, w.statement(p).countSurplus(keys))
		if err != nil {
			return err
		}
		if surplus, ok := result.Count("surplus"); !ok || surplus < 0 || surplus > 0 && f.replaces() {
			return nil
		}
	}
	if s.Doubt == doubtRun {
		// Every row has been written anew, but the snapshot may have been filtered, and rows may still be missing.
		return f.monitor.clear(ctx, p.name, func(c mark.Cause) bool { return c.AboutValues() || c == mark.Unswept })
	}
	if err := (inspector{f}).verify(ctx, p.name, nil, s.Began, nil); err != nil {
		return err
	}
	return f.monitor.clear(ctx, p.name, func(c mark.Cause) bool {
		return c != mark.Rewinding && (c != mark.Duplicates || f.replaces()) && (c != mark.Repeats || p.mode != config.History)
	})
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

// countSurplus counts by how many the live rows are more than the snapshot's. Without its keys, it goes by its records.
func (s statement) countSurplus(keys string) string {
	theirs := fmt.Sprintf("(SELECT %d AS n)", s.ended.Rows)
	if keys != "" {
		theirs = "(SELECT count(*) AS n FROM " + keys + " AS s)"
	}
	return fmt.Sprintf("SELECT a.n - b.n AS surplus\nFROM (SELECT count(*) AS n FROM %s AS t%s) AS a\nCROSS JOIN %s AS b",
		s.name.SQL(), clause(" WHERE ", s.live()), theirs)
}

func (s statement) removeAbsent(keys string) string {
	return s.mergeInto(keys, []string{s.onSnapshotKeys()}, s.removal(s.ended.at))
}
