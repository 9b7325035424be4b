package metadata

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

type spotAction struct {
	action string
	at     time.Time
}

// Interrupt gives AWS's Spot notice. The time is sent in whole seconds.
func (s *Server) Interrupt(action string, at time.Time) {
	s.update(func() { s.spot = &spotAction{action, at} })
}

// Uninterrupt removes the Spot notice, as on a new machine.
func (s *Server) Uninterrupt() { s.update(func() { s.spot = nil }) }

func (s *Server) routeAWS(mux *http.ServeMux) {
	mux.HandleFunc("PUT /latest/api/token", s.locked(func(w http.ResponseWriter, r *http.Request) {
		if ttl, _ := strconv.Atoi(r.Header.Get("X-aws-ec2-metadata-token-ttl-seconds")); ttl < 1 || ttl > 21600 {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, "aws-%d", s.epoch)
	}))
	mux.HandleFunc("GET /latest/meta-data/spot/instance-action", s.locked(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-aws-ec2-metadata-token") != fmt.Sprintf("aws-%d", s.epoch):
			w.WriteHeader(http.StatusUnauthorized)
		case s.spot == nil:
			http.NotFound(w, r)
		default:
			fmt.Fprintf(w, `{"action": %q, "time": %q}`, s.spot.action, s.spot.at.UTC().Format(time.RFC3339))
		}
	}))
}
