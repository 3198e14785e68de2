package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/internal/policy"
)

// shortRetention is less than it takes to notice and fix a stopped topic over a weekend.
const shortRetention = 48 * time.Hour

// partition is the offsets of one partition.
type partition struct {
	start, stable, end int64 // a reader of committed records gets as far as stable
	committed          int64 // the group's; negative if it has none
}

func (k *cluster) checkOffsets(ctx context.Context, topics []*topic, committed kadm.OffsetResponses) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	starts, startErr := k.client.StartOffsets(ctx, names(topics)...)
	stables, stableErr := k.client.StableOffsets(ctx, names(topics)...)
	ends, endErr := k.client.EndOffsets(ctx, names(topics)...)
	for _, t := range topics {
		for i := range min(len(starts[t.name]), len(stables[t.name]), len(ends[t.name])) {
			p := partition{starts[t.name][i], stables[t.name][i], ends[t.name][i], -1}
			if o, ok := committed.Lookup(t.name, int32(i)); ok && o.Err == nil {
				p.committed = o.At
			}
			t.partitions = append(t.partitions, p)
		}
		if len(t.partitions) == 0 {
			t.unread = true
			t.report.add(failed, "offsets", "%v; check that every broker can be reached at the address that it advertises",
				cmp.Or(startErr, stableErr, endErr))
		} else if t.settings != nil {
			t.checkGaps()
		}
	}
}

// checkGaps looks for changes that are gone from the topic and not yet in its table.
func (t *topic) checkGaps() {
	var gaps, expired []string
	for i, p := range t.partitions {
		switch {
		case p.committed < 0 && p.start > 0 && t.settings.Start == policy.Start{}:
			expired = append(expired, fmt.Sprintf("partition %d starts at offset %d", i, p.start))
		case p.committed < 0:
		case p.committed < p.start:
			gaps = append(gaps, fmt.Sprintf("partition %d is to go on at offset %d but starts at %d", i, p.committed, p.start))
		case p.committed > p.end:
			gaps = append(gaps, fmt.Sprintf("partition %d is to go on at offset %d but ends at %d", i, p.committed, p.end))
		}
	}
	if len(expired) > 0 {
		t.report.add(warned, "offsets", "the oldest changes have expired (%s), so the table will be marked incomplete; "+
			"run lakesink diff --repair after the first run", few(expired))
	}
	switch {
	case len(gaps) == 0:
	case t.settings.SkipGaps:
		t.report.add(warned, "offsets",
			"changes were lost (%s), and a run goes on without them, as offsets.lost says; take a new snapshot", few(gaps))
	default:
		t.report.add(failed, "offsets", "changes were lost (%s); set offsets.lost=continue, then take a new snapshot", few(gaps))
	}
}

func (k *cluster) checkRetention(ctx context.Context, topics []*topic) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	described, fault := k.client.Admin.DescribeTopicConfigs(ctx, names(topics)...)
	var short []string
	for _, d := range described {
		fault = cmp.Or(fault, d.Err)
		values := map[string]string{}
		for _, c := range d.Configs {
			values[c.Key] = c.MaybeValue()
		}
		ms, err := strconv.ParseInt(values["retention.ms"], 10, 64)
		if err == nil && ms >= 0 && ms < shortRetention.Milliseconds() && strings.Contains(values["cleanup.policy"], "delete") {
			short = append(short, fmt.Sprintf("%s (%s)", d.Name, time.Duration(ms)*time.Millisecond))
		}
	}
	if len(short) > 0 {
		k.report.add(warned, "retention", "changes that wait longer than a topic keeps them are lost; raise retention.ms of %s", few(short))
	}
	if fault != nil {
		k.report.add(unknown, "retention",
			"not checked: %v; a run does not need it, but the check needs DescribeConfigs on the topics", fault)
	}
}

// sampleSize is how many offsets are read at each end of a partition.
const sampleSize = 10

// oldest begins where a run would: what lies before the group's offset can no longer do harm.
func (p partition) oldest() kafka.Range {
	from := max(p.start, min(p.committed, p.stable-sampleSize))
	return kafka.Range{From: from, To: min(from+sampleSize, p.stable)}
}

func (p partition) newest() kafka.Range {
	return kafka.Range{From: max(p.oldest().To, p.stable-sampleSize), To: p.stable}
}

// sample adds one range of each partition to its topic's sample.
func (k *cluster) sample(ctx context.Context, topics []*topic, rangeOf func(partition) kafka.Range) {
	byName, ranges := map[string]*topic{}, kafka.Ranges{}
	for _, t := range topics {
		byName[t.name] = t
		for i, p := range t.partitions {
			if !t.unread {
				ranges[kafka.Partition{Topic: t.name, Number: int32(i)}] = rangeOf(p)
			}
		}
	}
	// After compaction the first record can lie past the range. It is kept, or there would be none.
	for r, err := range k.connector.Kafka().Read(ctx, ranges, kafka.ReadOptions{FetchBytes: 8 << 20, Overshoot: true}) {
		if e, ok := errors.AsType[*kafka.ReadError](err); ok {
			byName[e.Topic].failSample(fmt.Errorf("partition %d: %w", e.Number, e.Err))
		} else if !r.Attrs.IsControl() {
			byName[r.Topic].keep(r)
		}
	}
}
