// Package server is a worker's HTTP API, its console and its metrics, and the client of the API that the commands use.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/worker"
)

// DefaultListener is where a worker listens unless told otherwise.
const DefaultListener = "http://127.0.0.1:8083"

// Build says which lakesink this is.
type Build struct{ Version, Commit string }

// Server serves one worker.
type Server struct {
	build     Build
	log       *slog.Logger
	listeners []listener
	http      *http.Server
}

type listener struct {
	net.Listener
	secure bool
}

// Listen opens the listeners. With none it takes the default, if that is free. Requests wait until Serve is called.
func Listen(api config.API, build Build, log *slog.Logger) (*Server, error) {
	s := &Server{build: build, log: log}
	s.http = &http.Server{
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	if len(api.Listeners) == 0 {
		if err := s.listen(DefaultListener); err != nil {
			log.Warn("serving no API; set listeners to a free port", "error", err)
		}
	}
	for _, address := range api.Listeners {
		if err := s.listen(address); err != nil {
			s.Close()
			return nil, fmt.Errorf("listeners: %w", err)
		}
	}
	return s, nil
}

func (s *Server) listen(address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	l, err := net.Listen("tcp", u.Host)
	if err == nil {
		s.listeners = append(s.listeners, listener{l, u.Scheme == "https"})
	}
	return err
}

// WorkerID returns a name for the worker that no other has: its host and its port, or else its process id.
func (s *Server) WorkerID(api config.API) string {
	host, _ := os.Hostname()
	port := fmt.Sprint("pid", os.Getpid())
	if len(s.listeners) > 0 {
		_, port, _ = net.SplitHostPort(s.listeners[0].Addr().String())
	}
	return net.JoinHostPort(cmp.Or(api.Advertised, host), port)
}

// Serve answers requests about a worker until Close.
func (s *Server) Serve(w *worker.Worker) {
	s.http.Handler = handler(w, s.build, s.log)
	s.http.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return w.File().API.Certificate, nil // so that a renewed one is picked up
	}}
	for _, l := range s.listeners {
		scheme, serve := "http://", s.http.Serve
		if l.secure {
			scheme, serve = "https://", func(l net.Listener) error { return s.http.ServeTLS(l, "", "") }
		}
		s.log.Info("listening", "url", scheme+l.Addr().String())
		go func() {
			if err := serve(l.Listener); !errors.Is(err, http.ErrServerClosed) {
				s.log.Error("no longer listening", "error", err)
			}
		}()
	}
}

// Close gives the requests in flight a moment to end.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if err := s.http.Shutdown(ctx); err != nil {
		_ = s.http.Close()
	}
	for _, l := range s.listeners {
		_ = l.Close() // one that was served is closed already
	}
}
