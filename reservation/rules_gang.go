package reservation

import (
	"fmt"
	"slices"
	"time"

	"muster/internal/console"
	"muster/internal/record"
)

const (
	// An attempt that fails sooner than this has failed at once.
	quickFailure = 30 * time.Second
	maxPause     = time.Minute
)

// gang is the plan of every job but a search: one attempt at a time, by all
// members together.
type gang struct {
	*rules
	begun     int
	previous  *Verdict // Why the last attempt failed.
	quick     int      // Failures at once, in a row.
	notBefore time.Time
}

func (g *gang) schedule() (lacking bool) {
	if g.live > 0 {
		return false
	}
	if g.due(g.notBefore) {
		g.notBefore = time.Time{}
	}
	need := len(g.places)
	if g.begun > 0 && g.Shape.Boards > 0 && g.places[need-1] == nil {
		need-- // Training does not wait for a new TensorBoard.
	}
	if g.present() < need {
		return true
	}
	if !g.notBefore.IsZero() {
		return false
	}
	g.seatFloating()
	members := slices.DeleteFunc(slices.Clone(g.places), func(m *member) bool { return m == nil })
	var cluster *Cluster
	if g.Mode == Gang {
		endpoints := make([]Endpoint, g.Shape.clusterSize())
		for place := range endpoints {
			endpoints[place] = g.endpoint(g.places[place])
		}
		cluster = packCluster(g.Shape, endpoints)
	}
	g.begun++
	g.begin(&attempt{number: g.Attempts + g.begun}, members, cluster)
	return false
}

func (g *gang) wake() time.Time { return g.notBefore }

func (g *gang) settles(a *attempt) *Verdict {
	hostGoing := a.preempted() && slices.ContainsFunc(a.members, g.takesServer)
	switch {
	case a.failure == nil && a.unstoredBy != nil:
		return a.unstoredBy // Training is done; running it again would not help.
	case a.failure == nil:
		return &Verdict{}
	case g.begun > g.MaxRestarts, hostGoing, a.interrupted:
		return a.failure
	}
	return g.halted
}

func (g *gang) concluded(a *attempt) {
	if v := g.settles(a); v != nil {
		g.end(*v)
		return
	}
	g.previous = a.failure
	var pause time.Duration
	ran := !a.started.IsZero() && a.failedAt.Sub(a.started) >= quickFailure
	if ran || a.preempted() {
		g.quick = 0
	} else if g.quick++; g.quick > 1 {
		pause = min(time.Second<<min(g.quick-2, 10), maxPause)
	}
	g.notBefore = g.now.Add(pause)
	text := fmt.Sprintf("restart %d of %d", g.begun, g.MaxRestarts)
	if pause > 0 {
		text += ", after a pause of " + console.Duration(pause)
	}
	g.announce(a, Event{Kind: Restart, Cause: a.failure.Cause, Text: text})
}

func (g *gang) missed(complaint *record.Cause) Verdict {
	if g.previous == nil {
		return Verdict{record.OwnError, complaint}
	}
	cause := *g.previous.Cause
	cause.Message += ".\nThe job could not restart: " + complaint.Message
	return Verdict{g.previous.Code, &cause}
}
