// Package server is a worker's HTTP API, and the client of it that the commands use.
package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/lakesink/lakesink/processor"
)

// DefaultListener is where a worker listens unless told otherwise.
const DefaultListener = "http://127.0.0.1:8083"

const statusRoute = "/lakesink/v1/status"

// Listen serves the API until the server is closed. With no listeners it takes the default if that is free.
func Listen(listeners []string, processors []*processor.Processor, log *slog.Logger) (*http.Server, error) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+statusRoute, func(w http.ResponseWriter, r *http.Request) {
		// A page of another site can reach a loopback port through a name of its own.
		if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "use a loopback address", http.StatusForbidden)
			return
		}
		var status Status
		for _, p := range processors {
			status.Connectors = append(status.Connectors, p.Status())
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(status) // it fails only if the client has gone
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}

	if len(listeners) == 0 {
		if err := serve(server, DefaultListener, log); err != nil {
			log.Warn("serving no status; set listeners to a free port", "error", err)
		}
	}
	for _, address := range listeners {
		if err := serve(server, address, log); err != nil {
			return nil, errors.Join(fmt.Errorf("listeners: %w", err), server.Close())
		}
	}
	return server, nil
}

func serve(server *http.Server, address string, log *slog.Logger) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	if u.Scheme != "http" || !isLoopback(u.Hostname()) {
		return fmt.Errorf("%s is not a loopback address over http, such as %s; the API has no sign-in", address, DefaultListener)
	}
	listener, err := net.Listen("tcp", u.Host)
	if err != nil {
		return err
	}
	log.Info("listening", "url", "http://"+listener.Addr().String())
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer listening", "error", err)
		}
	}()
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
