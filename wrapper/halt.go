package wrapper

import (
	"context"
	"sync"
	"time"

	"muster/internal/record"
	"muster/reservation"
)

// stop is why an attempt is being ended.
type stop struct {
	reservation.Stop
	own    bool // This executor was signalled, rather than told by the server.
	cutOff bool // This executor has lost its server.
}

// isFailure reports whether something went wrong in the gang, as opposed to
// someone asking for the stop.
func (s stop) isFailure() bool {
	return s.Reason != "" && s.Reason != record.ReasonStopped && s.Reason != record.ReasonPreempted && !s.cutOff
}

// status is that of a task which this stop cut short.
func (s stop) status(hosts bool) (record.Status, record.Reason) {
	switch {
	case s.Reason == "":
		return record.Succeeded, ""
	case s.Reason == record.ReasonPreempted, s.own && !hosts:
		return record.Preempted, record.ReasonPreempted
	case s.cutOff:
		return record.Lost, record.ReasonLost
	case s.Reason == record.ReasonStalled:
		return record.Killed, record.ReasonStalled
	}
	return record.Killed, record.ReasonStopped
}

// halt is the one stop sequence of an attempt. The first reason stands; later
// ones can only bring the end of the grace nearer.
type halt struct {
	begun, expired context.Context
	markBegun      context.CancelFunc
	markExpired    context.CancelFunc
	// pressing ends when a stuck stdout may no longer hold things up: at once if
	// there may be a checkpoint to save, and after a failure when the grace is over.
	pressing context.Context
	press    context.CancelFunc

	mu       sync.Mutex
	stop     stop
	deadline time.Time
	timer    *time.Timer
}

func newHalt() *halt {
	h := &halt{}
	h.begun, h.markBegun = context.WithCancel(context.Background())
	h.expired, h.markExpired = context.WithCancel(context.Background())
	h.pressing, h.press = context.WithCancel(h.expired)
	return h
}

func (h *halt) begin(s stop) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !s.isFailure() {
		h.press()
	}
	switch deadline := time.Now().Add(s.Grace); {
	case h.timer == nil:
		h.stop, h.deadline, h.timer = s, deadline, time.AfterFunc(s.Grace, h.markExpired)
		h.markBegun()
	case deadline.Before(h.deadline):
		h.deadline = deadline
		h.timer.Reset(s.Grace)
	}
}

// why gives the first stop, and whether there has been one.
func (h *halt) why() (stop, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stop, h.timer != nil
}
