package worker

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// levels is the level of the worker's one logger.
type levels struct {
	level   *slog.LevelVar
	changed atomic.Pointer[time.Time]
}

func (l *levels) set(level slog.Level) {
	l.level.Set(level)
	l.changed.Store(new(time.Now()))
}

// LogLevel returns the least severe level that is logged, and when that last changed, or nil.
func (w *Worker) LogLevel() (slog.Level, *time.Time) {
	return w.levels.level.Level(), w.levels.changed.Load()
}

// SetLogLevel changes it until the next restart, here or on every worker.
func (w *Worker) SetLogLevel(ctx context.Context, level slog.Level, everywhere bool) error {
	if !everywhere {
		w.levels.set(level)
		return nil
	}
	return w.askAll(ctx, request{Action: setLevel, Level: level})
}
