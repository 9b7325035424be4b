package reservation

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"sync"
	"time"

	"muster/internal/console"
)

// sweeps is how often in one heartbeat timeout the server looks for silent members.
const sweeps = 10

// Server drives one job's rules with real connections and a real clock.
type Server struct {
	timeout time.Duration // For heartbeats.
	closed  context.Context
	close   context.CancelFunc
	workers sync.WaitGroup
	ended   chan struct{}
	empty   chan struct{} // Closed once the job has ended and every member has hung up.

	mu       sync.Mutex
	rules    *rules
	sessions map[string]*session
	timer    *time.Timer
}

// NewServer starts a job. observe gets each event in order, under the lock that
// also covers calls to c.Trials; it must not block or call the server.
func NewServer(c Config, observe func(Event)) *Server {
	s := &Server{
		timeout: c.HeartbeatTimeout, ended: make(chan struct{}), empty: make(chan struct{}),
		sessions: map[string]*session{},
	}
	s.rules = newRules(c, rand.Text(), func(e Event) {
		if observe(e); e.Kind == Ended {
			close(s.ended)
		}
	})
	s.closed, s.close = context.WithCancel(context.Background())
	s.timer = time.NewTimer(0)
	s.workers.Go(s.keepTime)
	return s
}

// Serve admits executors from l until the server is closed. With a secret, they
// must prove that they know it.
func (s *Server) Serve(l net.Listener, secret string) error {
	d, err := newDoor(secret, true)
	if err != nil {
		return err
	}
	context.AfterFunc(s.closed, func() { _ = l.Close() })
	s.workers.Go(s.sweep)
	s.workers.Go(func() {
		for {
			conn, err := l.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(50 * time.Millisecond) // Out of descriptors, until a connection closes.
			default:
				s.workers.Go(func() { s.converse(conn, d, false) })
			}
		}
	})
	return nil
}

// connectInProcess gives a connection that needs no socket, secret or heartbeat.
func (s *Server) connectInProcess() net.Conn {
	ours, theirs := net.Pipe()
	s.workers.Go(func() { s.converse(ours, door{}, true) })
	return theirs
}

// Halt ends the job with v unless its outcome is already settled. Commands get
// the job's grace, or less if grace is less. Calling it again can only shorten that.
func (s *Server) Halt(v Verdict, grace time.Duration) {
	s.step(func() { s.rules.halt(v, min(grace, s.rules.Grace)) })
}

// DropMembers gives up on every member in another process.
func (s *Server) DropMembers() {
	s.step(func() {
		for _, ss := range s.sessions {
			if !ss.inProcess {
				s.drop(ss, "the server could not wait for it")
			}
		}
	})
}

// Ended is closed once the job has its verdict.
func (s *Server) Ended() <-chan struct{} { return s.ended }

// Close waits until every member knows that the job has ended, or is lost, or
// ctx ends. Then it closes all connections.
func (s *Server) Close(ctx context.Context) {
	select {
	case <-s.empty:
	case <-ctx.Done():
	}
	s.mu.Lock()
	s.close()
	for _, ss := range s.sessions {
		ss.attach(nil)
	}
	s.mu.Unlock()
	s.workers.Wait()
}

// step runs input and the rules, and carries out what they decide.
func (s *Server) step(input func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Err() != nil {
		return
	}
	orders := s.rules.step(time.Now(), input)
	encoded := map[*Order][]byte{} // An order for many members is encoded once.
	for _, d := range orders {
		if ss := s.sessions[d.to]; ss != nil {
			if encoded[d.order] == nil {
				encoded[d.order] = encode(d.order)
			}
			ss.released = ss.released || d.order.End != nil
			ss.send(encoded[d.order])
		}
	}
	if at := s.rules.deadline(); !at.IsZero() {
		s.timer.Reset(time.Until(at))
	}
	if s.rules.verdict != nil && len(s.sessions) == 0 {
		select {
		case <-s.empty:
		default:
			close(s.empty)
		}
	}
}

func (s *Server) keepTime() {
	for {
		select {
		case <-s.timer.C:
			s.step(nil)
		case <-s.closed.Done():
			return
		}
	}
}

// sweep drops members that have been silent for the heartbeat timeout.
func (s *Server) sweep() {
	ticker := time.NewTicker(s.timeout / sweeps)
	defer ticker.Stop()
	for {
		select {
		case <-s.closed.Done():
			return
		case <-ticker.C:
		}
		s.step(func() {
			for _, ss := range s.sessions {
				if !ss.inProcess && ss.silence.Add(1) > sweeps {
					s.drop(ss, "no heartbeat for "+console.Duration(s.timeout))
				}
			}
		})
	}
}

// drop ends a session. It is an input to step.
func (s *Server) drop(ss *session, why string) {
	if s.sessions[ss.id] == ss {
		delete(s.sessions, ss.id)
		ss.attach(nil)
		s.rules.gone(ss.id, ss.heard(), why)
	}
}
