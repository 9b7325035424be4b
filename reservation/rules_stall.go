package reservation

import (
	"fmt"
	"time"

	"muster/internal/console"
	"muster/internal/record"
)

// progress notes that m has gone quiet, or with nil that it no longer is.
func (r *rules) progress(m *member, q *Quiet) {
	a := m.attempt
	if m.exited || !r.role(m).Trains() {
		return
	}
	if !m.silentSince.IsZero() {
		a.quiet--
	}
	if m.silentSince = (time.Time{}); q != nil {
		m.silentSince = r.now.Add(-q.Silent)
		a.quiet++
	}
	r.watchStall(a)
}

// watchStall starts a short timer when every training task is quiet. A task that
// has just come back to life needs that long to say so.
func (r *rules) watchStall(a *attempt) {
	switch {
	case a.decided() || a.training == 0 || a.quiet < a.training:
		a.stallAt = time.Time{}
	case a.stallAt.IsZero() && !a.warned:
		r.setTimer(a, &a.stallAt, r.now.Add(2*r.QuietPoll()))
	}
}

func (r *rules) stalled(a *attempt) {
	if a.decided() {
		return
	}
	var first *member
	for _, m := range a.members {
		if m.attempt == a && !m.exited && r.role(m).Trains() && (first == nil || m.silentSince.Before(first.silentSince)) {
			first = m
		}
	}
	lull := "no task has written output or changed a file for " + console.Duration(r.Quiet)
	if !r.StopStalled {
		a.warned = true
		r.announce(a, Event{Kind: Silent, Text: lull + ".\nTo stop a job that hangs, and see where, set --stall-timeout."})
		return
	}
	did := fmt.Sprintf("went quiet first, %s ago, and %s.\nThe stacks of Python tasks are in their output.log",
		console.Duration(r.now.Sub(first.silentSince)), lull)
	r.fail(a, first, Verdict{record.OwnError, r.blame(first, record.ReasonStalled, did)}, min(r.Grace, crashGrace))
}
