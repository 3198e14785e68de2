package check

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lakesink/lakesink/internal/config"
)

// shortRetention is less than it takes to notice and mend a stopped topic over a weekend.
const shortRetention = 48 * time.Hour

// partition is the offsets of one partition.
type partition struct {
	start, stable, end int64 // a reader of committed records gets as far as stable
	committed          int64 // the group's; negative if it has none
}

func names(topics []*topic) []string {
	var all []string
	for _, t := range topics {
		all = append(all, t.name)
	}
	return all
}

func (k *cluster) checkOffsets(ctx context.Context, topics []*topic, committed kadm.OffsetResponses) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	starts, startErr := k.admin.ListStartOffsets(ctx, names(topics)...)
	stables, stableErr := k.admin.ListCommittedOffsets(ctx, names(topics)...)
	ends, endErr := k.admin.ListEndOffsets(ctx, names(topics)...)
	for _, t := range topics {
		var fault error
		offset := func(listed kadm.ListedOffsets, err error, i int32) int64 {
			o, ok := listed.Lookup(t.name, i)
			if !ok {
				o.Err = cmp.Or(err, fmt.Errorf("partition %d has no leader", i))
			}
			fault = cmp.Or(fault, o.Err)
			return o.Offset
		}
		for i := range int32(max(1, len(starts[t.name]), len(ends[t.name]))) {
			p := partition{offset(starts, startErr, i), offset(stables, stableErr, i), offset(ends, endErr, i), -1}
			if o, ok := committed.Lookup(t.name, i); ok && o.Err == nil {
				p.committed = o.At
			}
			t.partitions = append(t.partitions, p)
		}
		if fault != nil {
			t.partitions, t.unread = nil, true
			t.report.add(failed, "offsets", "%v; check that every broker can be reached at the address that it advertises", fault)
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
		case p.committed < 0 && p.start > 0 && t.settings.Start == config.Start{}:
			expired = append(expired, fmt.Sprintf("partition %d starts at offset %d", i, p.start))
		case p.committed < 0:
		case p.committed < p.start:
			gaps = append(gaps, fmt.Sprintf("partition %d is to go on at offset %d but starts at %d", i, p.committed, p.start))
		case p.committed > p.end:
			gaps = append(gaps, fmt.Sprintf("partition %d is to go on at offset %d but ends at %d", i, p.committed, p.end))
		}
	}
	if len(expired) > 0 {
		t.report.add(warned, "offsets", "the oldest changes have expired (%s), so the table will be marked incomplete; run lakesink diff --repair after the first run", few(expired))
	}
	switch {
	case len(gaps) == 0:
	case t.settings.SkipGaps:
		t.report.add(warned, "offsets", "changes were lost (%s), and a run goes on without them, as offsets.lost says; take a new snapshot", few(gaps))
	default:
		t.report.add(failed, "offsets", "changes were lost (%s); set offsets.lost=continue, then take a new snapshot", few(gaps))
	}
}

func (k *cluster) checkRetention(ctx context.Context, topics []*topic) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, fault := k.admin.DescribeTopicConfigs(ctx, names(topics)...)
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
		k.report.add(unknown, "retention", "not checked: %v; a run does not need it, but the check needs DescribeConfigs on the topics", fault)
	}
}
