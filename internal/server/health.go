package server

import (
	"net/http"
	"strings"
)

// connectVersion is the Kafka Connect whose API this is. kcctl goes by it to decide which commands work.
const connectVersion = "4.0.0"

func (s *Server) root(w http.ResponseWriter, r *http.Request) (any, error) {
	if strings.HasPrefix(r.Header.Get("Accept"), "text/html,application/xhtml+xml") { // a browser, and not Java's default
		http.Redirect(w, r, "console/", http.StatusFound)
		return written, nil
	}
	return map[string]string{
		"version": connectVersion, "commit": s.build.Commit, "kafka_cluster_id": s.worker.KafkaCluster(r.Context()),
		"lakesink_version": s.build.Version,
	}, nil
}

// probes are about the worker, never its connectors: to restart it, or to hide its API, would mend no table.
func (s *Server) probes() map[string]route {
	return map[string]route{"GET /health": s.ready, "GET /readyz": s.ready, "GET /livez": s.live}
}

type health struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

func (s *Server) live(http.ResponseWriter, *http.Request) (any, error) {
	s.worker.Tasks() // it takes the locks that a wedged worker would hold
	return health{"healthy", "The worker is alive."}, nil
}

func (s *Server) ready(http.ResponseWriter, *http.Request) (any, error) {
	switch {
	case s.worker.Starting():
		return reply{http.StatusServiceUnavailable, health{"starting", "The worker is starting its connectors."}}, nil
	case s.worker.Stopping():
		return reply{http.StatusInternalServerError, health{"unhealthy", "The worker is finishing its writes, and will then end."}}, nil
	default:
		return health{"healthy", "The worker is ready to handle requests."}, nil
	}
}
