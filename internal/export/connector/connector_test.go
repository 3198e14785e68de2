package connector

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/processor"
)

func TestAnOffsetMustSuitTheMode(t *testing.T) {
	version, watermark := Offset{Version: new(int64(1))}, Offset{Watermark: new("5")}
	for _, c := range []struct {
		mode   string
		offset Offset
		ok     bool
	}{
		{"changes", version, true}, {"changes", watermark, false}, {"changes", Offset{Version: new(int64(-1))}, false},
		{"watermark", watermark, true}, {"watermark", version, false}, {"full", version, false},
	} {
		p, err := c.offset.position(config.Export{Mode: c.mode, Cursor: "`at`"})
		if (err == nil) != c.ok || c.ok && (p.Cursor != "at" || p.Check() != nil) {
			t.Errorf("%+v: got %+v, %v", c, p, err)
		}
	}
}

func TestATableThatIsNotReadCanOnlyLoseItsOffset(t *testing.T) {
	e := config.Export{Catalog: "main", Tables: []string{"shop.o*"}}
	if name, err := tableName(e, "shop.orders", true); err != nil || name != "main.shop.orders" {
		t.Errorf("got %s, %v", name, err)
	}
	_, setting := tableName(e, "shop.items", true)
	_, removing := tableName(e, "shop.items", false)
	if setting == nil || removing != nil {
		t.Errorf("setting: %v; removing: %v", setting, removing)
	}
}

func TestStatusFollowsATable(t *testing.T) {
	orders := &table{spec: export.Spec{Query: "SELECT 1"}, topic: "orders", wake: make(chan struct{}, 1)}
	c := &Connector{config: &config.Connector{}, log: slog.New(slog.DiscardHandler), tables: map[string]*table{"orders": orders}}
	expect := func(want processor.State) {
		t.Helper()
		if got := c.Status().Topics[0].State; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	c.SetPaused(func(string) bool { return false }, nil)
	expect(processor.Unassigned)
	if err := c.Retry("orders"); !errors.Is(err, processor.ErrElsewhere) {
		t.Errorf("a worker that does not lead got %v", err)
	}

	c.leading, orders.err = true, errors.New("no")
	expect(processor.Retrying)
	orders.stopped = true
	expect(processor.Stopped)
	if err := c.outcome(); !errors.Is(err, processor.ErrStopped) {
		t.Errorf("a single pass ended with %v", err)
	}
	if err := c.Retry("orders"); err != nil {
		t.Fatal(err)
	}
	expect(processor.Running)

	c.progress("query", 10, 3)
	c.warn("query", "twice")
	c.warn("query", "twice")
	if s := c.Status().Topics[0]; s.Lag != 7 || len(s.Warnings) != 1 {
		t.Errorf("%+v", s)
	}

	interrupted := false
	orders.interrupt = func() { interrupted = true }
	c.SetPaused(func(string) bool { return true }, nil)
	expect(processor.Paused)
	if !interrupted {
		t.Error("a pause did not end the poll")
	}
}
