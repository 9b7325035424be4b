package wrapper

import (
	"testing"
	"testing/synctest"
	"time"

	"muster/reservation"
)

// heldServer collects output. Each Send waits until release is closed.
type heldServer struct {
	release   chan struct{}
	congested bool
	output    string
}

func (s *heldServer) Congested() bool { return s.congested }

func (s *heldServer) Send(r reservation.Report) {
	<-s.release
	s.output += string(r.Output)
}

func TestRelaySendsTheLastOutputWheneverItIsStopped(t *testing.T) {
	for name, c := range map[string]struct {
		running   time.Duration
		congested bool
	}{
		"before its first send":      {},
		"in the middle of a send":    {running: relayInterval * 3 / 2},
		"while the server is behind": {running: relayInterval * 3 / 2, congested: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &heldServer{release: make(chan struct{}), congested: c.congested}
				r := startRelay(server)
				r.add([]byte("first\n"))
				time.Sleep(c.running)
				r.add([]byte("last\n"))
				time.AfterFunc(time.Millisecond, func() { close(server.release) })
				r.stop()
				if want := "first\nlast\n"; server.output != want {
					t.Errorf("the server got %q, want %q", server.output, want)
				}
			})
		})
	}
}
