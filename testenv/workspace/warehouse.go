package workspace

import (
	"net/http"
	"time"
)

// warehouse is the state of the one SQL warehouse. The zero value is running.
type warehouse struct {
	stopped    bool
	startDelay time.Duration
	readyAt    time.Time
}

// wakeWarehouse starts a stopped warehouse, and returns how long it still needs.
func (s *Server) wakeWarehouse() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.warehouse.stopped {
		s.warehouse = warehouse{readyAt: time.Now().Add(s.warehouse.startDelay)}
	}
	return max(time.Until(s.warehouse.readyAt), 0)
}

func (s *Server) warehouseState() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.warehouse.stopped:
		return "STOPPED"
	case time.Now().Before(s.warehouse.readyAt):
		return "STARTING"
	}
	return "RUNNING"
}

func (s *Server) checkWarehouse(id string) error {
	if id != s.WarehouseID {
		return refuse(http.StatusNotFound, "RESOURCE_DOES_NOT_EXIST", "SQL warehouse %s does not exist.", id)
	}
	return nil
}

func (s *Server) routeWarehouse() {
	describe := func() object {
		return object{
			"id": s.WarehouseID, "name": "testenv", "state": s.warehouseState(), "cluster_size": "2X-Small", "auto_stop_mins": 10,
			"enable_serverless_compute": true, "enable_photon": true, "warehouse_type": "PRO", "health": object{"status": "HEALTHY"},
		}
	}
	route := func(pattern string, act func() any) {
		s.handle(pattern, func(_ http.ResponseWriter, r *http.Request) (any, error) {
			if err := s.checkWarehouse(r.PathValue("id")); err != nil {
				return nil, err
			}
			return act(), nil
		})
	}
	s.handle("GET /api/2.0/sql/warehouses", func(http.ResponseWriter, *http.Request) (any, error) {
		return object{"warehouses": []object{describe()}}, nil
	})
	route("GET /api/2.0/sql/warehouses/{id}", func() any { return describe() })
	route("POST /api/2.0/sql/warehouses/{id}/start", func() any { s.wakeWarehouse(); return object{} })
	route("POST /api/2.0/sql/warehouses/{id}/stop", func() any { s.StopWarehouse(0); return object{} })
}
