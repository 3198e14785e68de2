package server

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/lakesink/lakesink/internal/worker"
)

// loggersAPI serves Kafka Connect's /admin/loggers.
type loggersAPI struct{ control *worker.Control }

// rootLogger is the only one there is.
const rootLogger = "root"

// levels has Log4j's names, which Connect's clients send.
var levels = map[string]slog.Level{
	"TRACE": slog.LevelDebug - 4, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARN": slog.LevelWarn,
	"ERROR": slog.LevelError, "FATAL": slog.LevelError + 4, "OFF": slog.LevelError + 8,
}

type loggerLevel struct {
	Level        string `json:"level"`
	LastModified *int64 `json:"last_modified"`
}

func (a loggersAPI) level() (l loggerLevel) {
	level, changed := a.control.LogLevel()
	for name, known := range levels {
		if known == level {
			l.Level = name
		}
	}
	if changed != nil {
		l.LastModified = new(changed.UnixMilli())
	}
	return l
}

func (a loggersAPI) list(http.ResponseWriter, *http.Request) (any, error) {
	return map[string]loggerLevel{rootLogger: a.level()}, nil
}

func checkLogger(r *http.Request) error {
	if name := r.PathValue("logger"); !strings.EqualFold(name, rootLogger) {
		return fail(http.StatusNotFound, "Logger %s not found; lakesink has only %s", name, rootLogger)
	}
	return nil
}

func (a loggersAPI) get(_ http.ResponseWriter, r *http.Request) (any, error) {
	return a.level(), checkLogger(r)
}

func (a loggersAPI) set(_ http.ResponseWriter, r *http.Request) (any, error) {
	var body loggerLevel
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	level, known := levels[strings.ToUpper(body.Level)]
	switch err := checkLogger(r); {
	case body.Level == "":
		return nil, fail(http.StatusBadRequest, "the request has no level")
	case !known:
		return nil, fail(http.StatusNotFound, "%q is not a level; use TRACE, DEBUG, INFO, WARN, ERROR, FATAL or OFF", body.Level)
	case err != nil:
		return nil, err
	case strings.EqualFold(r.URL.Query().Get("scope"), "cluster"):
		return nil, a.control.SetLogLevel(r.Context(), level, true)
	default:
		return []string{rootLogger}, a.control.SetLogLevel(r.Context(), level, false)
	}
}
