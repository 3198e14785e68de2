package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/testenv/workspace"
)

const (
	lagRate     = 5000 // changes a second
	lagInterval = time.Second
	lagSettling = 10 * time.Second // at the start, and not counted
	lagCounted  = 35 * time.Second
)

// lagMeter times changes from when they were made until their offsets are committed, which follows the table's commit.
type lagMeter struct {
	from time.Time // what began earlier is not counted

	mu           sync.Mutex
	waiting      [partitions][]pending
	mergeBegan   time.Time
	lags, merges samples
}

type pending struct {
	offset int64
	made   time.Time
}

func (m *lagMeter) stored(r *kgo.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Value != nil && r.Timestamp.After(m.from) {
		m.waiting[r.Partition] = append(m.waiting[r.Partition], pending{r.Offset, r.Timestamp})
	}
}

func (m *lagMeter) committed(partition int32, next int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for queue := &m.waiting[partition]; len(*queue) > 0 && (*queue)[0].offset < next; *queue = (*queue)[1:] {
		m.lags = append(m.lags, time.Since((*queue)[0].made).Seconds())
	}
}

func (m *lagMeter) submitted(st *workspace.Statement) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if isMerge(st.SQL) {
		m.mergeBegan = time.Now()
	}
}

func (m *lagMeter) merged(string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mergeBegan.After(m.from) {
		m.merges = append(m.merges, time.Since(m.mergeBegan).Seconds())
	}
}

func (b *bench) lag(ctx context.Context) error {
	if err := b.needOrders(ctx); err != nil {
		return err
	}
	f, err := b.newFeed(ctx, b.orders)
	if err != nil {
		return err
	}
	if err := b.restore(ctx, b.orders); err != nil {
		return err
	}
	name, config, err := b.resume(ctx, f, settings{"flush.interval": lagInterval.String()})
	if err != nil {
		return err
	}
	p, err := b.start(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = p.stop() }() // for the paths that have failed already

	rate, began := b.scaled(lagRate), time.Now()
	counted := max(time.Duration(float64(lagCounted)*min(b.scale, 1)), 5*time.Second)
	log.Printf("producing %s changes a second for %s", count(rate), lagSettling+counted)
	m := &lagMeter{from: began.Add(lagSettling)}
	f.onStored = m.stored
	b.spark.OnStatement(m.submitted)
	b.spark.OnCommit(m.merged)
	defer b.spark.OnStatement(nil)
	defer b.spark.OnCommit(nil)

	s := newRecentSource(b.orders.rows)
	producing, stop := context.WithCancel(ctx)
	defer stop()
	produced := make(chan error, 1)
	go func() {
		// A change is timed from when it was due, so a producer that falls behind hides nothing.
		step := time.Second / time.Duration(rate)
		for due := began; due.Sub(began) < lagSettling+counted && producing.Err() == nil; due = due.Add(step) {
			if early := time.Until(due); early > 0 {
				time.Sleep(max(early, 5*time.Millisecond))
			}
			f.send(producing, s.next(), due)
		}
		produced <- f.flush(producing)
	}()
	allSent := false
	err = p.await(func() (bool, error) {
		select {
		case err := <-produced:
			if allSent = true; err != nil {
				return false, err
			}
		default:
		}
		offsets, err := b.committed(ctx, name)
		for partition, o := range offsets[f.name] {
			m.committed(partition, o.At)
		}
		return allSent && caughtUp(offsets, f.topic), err
	})
	if err != nil {
		return err
	}
	if err := p.stop(); err != nil {
		return err
	}
	if err := newOracle(withSchemas, s.rows).check(ctx, b.spark, b.orders.name); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.merges) == 0 {
		return errors.New("no MERGE began in the time that counts")
	}

	var r report
	r.add(fmt.Sprintf("Time of a MERGE, of %d", len(m.merges)), m.merges, seconds, bar{})
	r.add("Lag, median", m.lags, seconds, bar{})
	r.add("Lag, p99, against the interval and two median MERGEs", samples{m.lags.quantile(0.99)}, seconds, under(lagInterval.Seconds()+2*m.merges.median()))
	r.print("Lag", "One run of %s at %s changes/s to recent keys of %s rows, with a `flush.interval` of %s. "+
		"Lag runs from the making of a change until its offset is seen to be committed, which is looked at every 50 ms.",
		counted, count(rate), count(b.orders.rows), lagInterval)
	return nil
}
