package main

import (
	"context"
	"log"
)

const (
	snapshotRows = 10_000_000
	manyTopics   = 500
	peakLimit    = 512 // MiB, twice the default buffer.bytes

	// linearSlack is how far above proportion a time may be and still count as linear.
	linearSlack = 1.25

	memoryAbout = "One run of `lakesink run --once` with the default `buffer.bytes` of 256 MiB. Times include DuckDB's work on the same cores."
)

// measureMemory adds the figures of one run to r, and then deletes its topics.
func (b *bench) measureMemory(ctx context.Context, r *report, label string, backlogs ...backlog) (duckRun, error) {
	u, err := b.intoDuckDB(ctx, backlogs...)
	if err != nil {
		return u, err
	}
	r.add(label+": peak RSS", samples{float64(u.PeakBytes) / (1 << 20)}, mebibytes, under(peakLimit))
	r.add(label+": time", samples{u.Wall.Seconds()}, seconds, bar{})
	r.add(label+": DuckDB's writes, added up", samples{u.writing.Seconds()}, seconds, bar{})
	r.add(label+": lakesink's CPU time", samples{u.CPU.Seconds()}, seconds, bar{})
	return u, b.deleteTopics(ctx, topicsOf(backlogs)...)
}

func topicsOf(backlogs []backlog) (topics []*topic) {
	for _, l := range backlogs {
		topics = append(topics, l.topic)
	}
	return topics
}

func (b *bench) memoryBacklog(ctx context.Context) error {
	var r report
	var runs [2]duckRun
	for i, changes := range []int{b.scaled(backlogSize), 10 * b.scaled(backlogSize)} {
		l, err := b.newBacklog(ctx, withSchemas, changes)
		if err != nil {
			return err
		}
		if runs[i], err = b.measureMemory(ctx, &r, count(changes)+" changes", l); err != nil {
			return err
		}
	}
	r.add("Ten times the backlog: time", samples{runs[1].Wall.Seconds() / runs[0].Wall.Seconds()}, times, atMost(10*linearSlack))
	r.add("Ten times the backlog: CPU time", samples{runs[1].CPU.Seconds() / runs[0].CPU.Seconds()}, times, atMost(10*linearSlack))
	r.print("Memory: a backlog", memoryAbout)
	return nil
}

func (b *bench) memorySnapshot(ctx context.Context) error {
	rows := b.scaled(snapshotRows)
	log.Printf("producing a snapshot of %s rows", count(rows))
	t, err := b.createTopic(ctx, withSchemas)
	if err != nil {
		return err
	}
	s := newSource(rows)
	if err := t.produce(ctx, s.snapshot); err != nil {
		return err
	}
	var r report
	if _, err := b.measureMemory(ctx, &r, count(rows)+" rows", backlog{t, newOracle(withSchemas, s.rows)}); err != nil {
		return err
	}
	r.print("Memory: a snapshot", memoryAbout)
	return nil
}

// memoryTopics spreads the backlog over many topics, each with a table of its own.
func (b *bench) memoryTopics(ctx context.Context) error {
	const each = backlogSize / manyTopics
	log.Printf("producing to %d topics", b.scaled(manyTopics))
	topics, err := b.createTopics(ctx, b.scaled(manyTopics), 1, withSchemas)
	if err != nil {
		return err
	}
	// A producer waits for metadata on meeting a topic, so it meets them all at once.
	sources := make([]*source, len(topics))
	for i, t := range topics {
		sources[i] = newSource(tableRows / manyTopics)
		sources[i].random = random(i)
		t.sendNow(ctx, sources[i].changes(1))
	}
	for i, t := range topics {
		t.sendNow(ctx, sources[i].changes(each-1))
	}
	var backlogs []backlog
	for i, t := range topics {
		if err := t.flush(ctx); err != nil {
			return err
		}
		backlogs = append(backlogs, backlog{t, newOracle(withSchemas, sources[i].changedRows)})
	}
	var r report
	if _, err := b.measureMemory(ctx, &r, count(len(topics))+" topics", backlogs...); err != nil {
		return err
	}
	r.print("Memory: many topics", memoryAbout+" Each topic has one partition and %s changes.", count(each))
	return nil
}
