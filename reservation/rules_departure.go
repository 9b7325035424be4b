package reservation

import (
	"fmt"
	"time"

	"muster/internal/console"
	"muster/internal/record"
)

// uploadMargin is the least time that is kept for the last upload before a
// machine is taken away.
const uploadMargin = 5 * time.Second

// leave handles an executor that was signalled, or whose lifeline closed.
func (r *rules) leave(m *member, l Leave) {
	if !m.leaving && m.admitted {
		r.departed++
	}
	m.leaving = true
	a, code := m.attempt, max(l.Code, 1)
	switch {
	case m.Hosts:
		r.halt(Verdict{code, r.blame(m, record.ReasonStopped, "was stopped: "+l.Why)}, min(r.Grace, l.Grace))
	case a == nil:
		r.emit(m, Event{Kind: Left, Text: l.Why})
		r.release(m, End{Code: code})
	case !a.decided() && !m.exited && r.role(m) != TensorBoard:
		r.fail(a, m, Verdict{code, r.blame(m, record.ReasonPreempted, "was preempted: "+l.Why)}, r.Grace)
	}
}

// dismissIfGoing releases a member that has no attempt and cannot take another:
// it was told to go, or its machine's time is up. preempted says that its last
// attempt ended for a notice, as the next one would.
func (r *rules) dismissIfGoing(m *member, preempted bool) {
	switch {
	case r.members[m.ID] != m, m.Hosts && m.leaving:
	case m.leaving:
		r.release(m, End{Code: terminated})
	case m.notice == nil, !preempted && !r.due(m.notice.Deadline.Add(-r.Grace-uploadMargin)):
	case r.takesServer(m):
		r.halt(Verdict{terminated, r.preemption(m)}, r.Grace)
	default:
		r.emit(m, Event{Kind: Left, Text: "its machine is being preempted"})
		r.release(m, End{Code: terminated, Message: r.preemption(m).Message})
	}
}

// takesServer reports whether m's machine is going, with the server on it.
func (r *rules) takesServer(m *member) bool { return m.notice != nil && (m.Hosts || r.OneHost) }

// gone handles a member that has not been heard from since the given time, and
// never will be.
func (r *rules) gone(id string, since time.Time, why string) {
	m := r.members[id]
	if m == nil {
		return
	}
	a := m.attempt
	if m.admitted {
		r.emit(m, Event{Kind: Lost, Text: why})
	}
	if a != nil {
		r.mourn(m, since, why)
		if !m.exited {
			r.progress(m, nil)
			m.exited = true
			r.retire(m)
		}
	}
	r.remove(m)
	if a != nil {
		r.finish(m)
	}
}

// mourn decides what a member's loss means for its attempt.
func (r *rules) mourn(m *member, since time.Time, why string) {
	a, role := m.attempt, r.role(m)
	v := Verdict{record.OwnError, r.blame(m, record.ReasonLost, "was lost: "+why)}
	if m.notice != nil {
		v = Verdict{terminated, r.preemption(m)}
	}
	switch {
	case role == TensorBoard:
	case !a.decided():
		r.fail(a, m, v, min(r.Grace, crashGrace))
	case a.failure == nil && role.Trains() && m.exited && a.unstoredBy == nil:
		// Its command succeeded, but what it wrote may not have been stored.
		a.unstoredBy = &v
	case !m.exited && a.precedes(since):
		// It fell silent before a peer crashed, so that crash was only an effect.
		a.failure, a.failedAt, a.culprit = &v, since, m
	}
}

// notice handles a warning, or the end of one, about m's machine.
func (r *rules) notice(m *member, n Notice) {
	if n.Withdrawn && m.notice == nil {
		return
	}
	if m.notice = nil; n.Withdrawn {
		r.emit(m, Event{Kind: Withdrawn, Text: "the preemption notice from " + n.Source + " was withdrawn"})
	} else {
		n.Task, n.Deadline = r.name(m), r.now.Add(n.Left)
		m.notice = &n
		r.emit(m, Event{Kind: Noticed, Text: fmt.Sprintf("preemption notice from %s (%s): the machine goes in %s",
			n.Source, n.Detail, console.Duration(max(n.Left, 0).Round(time.Second)))})
	}
	if a := m.last; a != nil && a.unfinished > 0 {
		r.spreadNotice(a)
	}
	if m.attempt == nil {
		r.dismissIfGoing(m, false)
	}
}

// spreadNotice tells a's members of the nearest deadline, or that there is none.
// They hear only of a real change, since a whole fleet may get notices at once.
func (r *rules) spreadNotice(a *attempt) {
	standing := Notice{Withdrawn: true}
	if doomed := r.doomed(a); doomed != nil {
		standing = *doomed.notice
		standing.Left = standing.Deadline.Sub(r.now)
	}
	if standing.Deadline.Sub(a.doomedAt).Abs() > time.Second {
		a.doomedAt = standing.Deadline
		r.tell(a, &Order{Notice: &standing})
		r.allowForUpload(a, 0)
	}
}

// doomed is the first to go of the members whose machines a still needs.
func (r *rules) doomed(a *attempt) (first *member) {
	for _, m := range a.members {
		needed := m.notice != nil && (m.attempt == a && r.role(m) != TensorBoard || r.takesServer(m))
		if needed && (first == nil || m.notice.Deadline.Before(first.notice.Deadline)) {
			first = m
		}
	}
	return first
}

// allowForUpload sets when a doomed attempt stops: as late as leaves the grace,
// and twice the slowest upload seen.
func (r *rules) allowForUpload(a *attempt, upload time.Duration) {
	a.margin, a.preemptAt = max(a.margin, uploadMargin, 2*upload), time.Time{}
	if !a.doomedAt.IsZero() && a.stop == nil {
		r.setTimer(a, &a.preemptAt, a.doomedAt.Add(-r.Grace-a.margin))
	}
}

func (r *rules) preempt(a *attempt) {
	switch m := r.doomed(a); {
	case m == nil, a.failure != nil:
	case a.succeeded:
		r.interrupt(a, Verdict{}, r.Grace)
	default:
		r.fail(a, m, Verdict{terminated, r.preemption(m)}, r.Grace)
	}
}

func (r *rules) preemption(m *member) *record.Cause {
	return r.blame(m, record.ReasonPreempted, fmt.Sprintf("was preempted: notice from %s (%s)", m.notice.Source, m.notice.Detail))
}
