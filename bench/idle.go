package main

import (
	"context"
	"errors"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
)

const (
	idleTopics   = 2000
	idleSettling = 20 * time.Second
	idleCounted  = 2 * time.Minute // Go collects garbage at least that often
)

// stat reads the process's figures so far. It needs Linux.
func (p *process) stat() (procfs.ProcStat, error) {
	text, err := os.ReadFile(p.report + pidSuffix)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return procfs.ProcStat{}, err
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

// idle measures a worker whose topics have each had a few changes, and then none.
func (b *bench) idle(ctx context.Context) error {
	backlogs, err := b.spreadBacklog(ctx, b.scaled(idleTopics), 2)
	if err != nil {
		return err
	}
	ws, err := b.duckDB()
	if err != nil {
		return err
	}
	defer ws.Close()
	var r report
	for _, store := range []struct {
		name string
		more settings
	}{{"Warehouse", nil}, {"Direct", b.directly(nil)}} {
		name := b.newName("bench")
		config, err := b.writeConfig(ws, name, store.more, topicsOf(backlogs)...)
		if err != nil {
			return err
		}
		p, err := b.start(ctx, config)
		if err != nil {
			return err
		}
		err = p.await(func() (bool, error) {
			time.Sleep(time.Second)
			offsets, err := b.committed(ctx, name)
			return caughtUp(offsets, topicsOf(backlogs)...), err
		})
		if err == nil {
			err = p.measureIdling(&r, store.name)
		}
		if err := errors.Join(err, p.stop()); err != nil {
			return err
		}
	}
	r.print("Idle topics", "%s topics of one partition, each with a table, over %s without a change. The warehouse is the stand-in, and the lake a folder.",
		count(len(backlogs)), idleCounted)
	return b.deleteTopics(ctx, topicsOf(backlogs)...)
}

func (p *process) measureIdling(r *report, label string) error {
	log.Printf("idling for %s", idleSettling+idleCounted)
	time.Sleep(idleSettling)
	before, first := p.stat()
	time.Sleep(idleCounted)
	after, second := p.stat()
	r.add(label+": per cent of a core", samples{100 * (after.CPUTime() - before.CPUTime()) / idleCounted.Seconds()}, plain, under(2))
	r.add(label+": RSS", samples{float64(after.ResidentMemory() >> 20)}, mebibytes, bar{})
	return errors.Join(first, second)
}
