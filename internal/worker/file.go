package worker

import (
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/lakesink/lakesink/internal/config"
)

// configFile is the last version of the worker's config file that was valid.
type configFile struct {
	current atomic.Pointer[config.File]
	fault   atomic.Pointer[string] // why the file on disk is not in use, if it is not
}

func (f *configFile) get() *config.File { return f.current.Load() }

// reload reads the file again if it or its secrets have changed. It is for one goroutine.
func (f *configFile) reload(log *slog.Logger) {
	old, before := f.get(), f.fault.Load()
	if before == nil && !old.Stale() {
		return
	}
	file, err := config.Load(old.Path)
	if err == nil && (file.Cluster != old.Cluster || !slices.Equal(file.API.Listeners, old.API.Listeners)) {
		err = errors.New("listeners and the storage topics change only with a restart")
	}
	if err != nil {
		fault := "the config file has changed, but the last good one stays in use: " + err.Error()
		if before == nil || *before != fault {
			log.Error(fault)
		}
		f.fault.Store(&fault)
		return
	}
	f.current.Store(file)
	f.fault.Store(nil)
	log.Info("read the config again")
	for _, warning := range file.Warnings {
		log.Warn(warning)
	}
}
