package reservation

import (
	"fmt"
	"time"

	"muster/internal/record"
	"muster/internal/search"
)

const (
	// crashGrace is the most that peers get after a crash, when there is no
	// checkpoint to wait for.
	crashGrace = 5 * time.Second
	// stragglerWait is how long workers may go on after a parameter-server
	// job's chief has finished.
	stragglerWait = 3 * time.Second

	// The exit codes of a TensorFlow that saved a checkpoint when preempted.
	savedAndExited = 42
	terminated     = 143
)

// attempt is a set of members that start together and stop together: a whole
// gang, or the one executor of a trial.
type attempt struct {
	number  int
	trial   *search.Trial
	members []*member // A member that is done no longer points back.

	unready    int
	training   int // Members with a rank whose command has not ended.
	running    int // Members of the cluster whose command has not ended.
	unstored   int // Members of the cluster that are not done.
	unfinished int // All members that are not done.
	quiet      int // Of those training.

	started   time.Time
	succeeded bool     // Training is over; later exits do not matter.
	failure   *Verdict // The first cause.
	failedAt  time.Time
	culprit   *member
	stop      *Stop // What members were last told.
	finale    Role  // The last role that was given its finale.
	metric    *float64
	// unstoredBy is the first member whose logs or files did not reach the store.
	unstoredBy *Verdict

	dismissed, interrupted, warned, hasTimer bool

	dismissAt, preemptAt, stallAt time.Time
	doomedAt                      time.Time     // The deadline that members have been told of.
	margin                        time.Duration // For the last upload before a preemption.
}

// progress is how far a member has come in its attempt.
type progress struct {
	ready, exited bool
	silentSince   time.Time // Zero unless it is quiet.
}

func (a *attempt) decided() bool { return a.succeeded || a.failure != nil }

// precedes reports whether something that befell a member at the given time came
// before a's cause, and that cause could be a mere effect of it.
func (a *attempt) precedes(at time.Time) bool {
	if a.failure == nil || !at.Before(a.failedAt) {
		return false
	}
	reason := a.failure.Cause.Reason
	return reason == record.ReasonExit || reason == record.ReasonSignal || reason == record.ReasonUnreachable
}

func (a *attempt) preempted() bool {
	return a.failure != nil && a.failure.Cause.Reason == record.ReasonPreempted
}

func (r *rules) role(m *member) Role { return r.Shape.Task(m.place).Role }

// begin assigns an attempt to members, which are in order of place.
func (r *rules) begin(a *attempt, members []*member, cluster *Cluster) {
	r.live++
	a.members, a.unready, a.unfinished = members, len(members), len(members)
	type station struct{ host, address, gpus string }
	stationOf := func(m *member) station { return station{m.Host, r.endpoint(m).Host, m.GPUs} }
	sizes, ranks := map[station]int{}, map[station]int{}
	for _, m := range members {
		if r.role(m).Trains() {
			a.training++
			sizes[stationOf(m)]++
		}
		if r.role(m).InCluster() {
			a.running++
			a.unstored++
		}
	}
	shared := &Order{cluster: cluster}
	for _, m := range members {
		m.attempt, m.last, m.progress = a, a, progress{}
		if cluster != nil {
			r.send(m, shared)
		}
		at := stationOf(m)
		r.send(m, &Order{Assign: &Assignment{
			Settings: r.Settings, Attempt: a.number, Index: m.place, Task: r.Shape.Task(m.place),
			Address: at.address, LocalRank: ranks[at], LocalSize: sizes[at],
			Trial: a.trial, Token: fmt.Sprintf("%s.%d", r.token, a.number),
		}})
		ranks[at]++
		r.emit(m, Event{Kind: Assigned, Text: r.endpoint(m).String()})
	}
	r.spreadNotice(a)
}

// tell sends one order to every member of a that is not done.
func (r *rules) tell(a *attempt, order *Order) {
	for _, m := range a.members {
		if m.attempt == a {
			r.send(m, order)
		}
	}
}

func (r *rules) announce(a *attempt, e Event) {
	e.Attempt, e.Trial = a.number, a.trial
	r.emit(nil, e)
}

func (r *rules) ready(m *member) {
	a := m.attempt
	if m.ready {
		return
	}
	m.ready = true
	if a.unready--; a.unready == 0 && !a.decided() {
		a.started = r.now
		r.tell(a, &Order{Start: true})
		r.announce(a, Event{Kind: Started})
	}
}

func (r *rules) exited(m *member, o *Outcome) {
	a, role := m.attempt, r.role(m)
	if m.exited {
		return
	}
	r.progress(m, nil)
	m.exited = true
	r.emit(m, Event{Kind: Exited, Outcome: o})
	switch {
	case o.Lag > 0 && o.Status == record.Failed && a.precedes(r.now.Add(-o.Lag)):
		a.failure, a.failedAt, a.culprit = &Verdict{o.Code(), r.blame(m, o.Reason, o.Message)}, r.now.Add(-o.Lag), m
	case a.decided(), role == TensorBoard:
	case o.Status != record.Succeeded:
		r.failed(m, o)
	case role.Trains():
		a.succeeded = a.training == 1 || role == Chief && r.Shape.PS > 0
	}
	if a.culprit == m {
		a.failure.Cause.Tail = o.Tail
		// A lone command's code is its job's, even a 0 after a signal. A gang
		// that was cut short never exits 0.
		if o.Code() != 0 || r.alone(m) && m.leaving {
			a.failure.Code = o.Code()
		}
	}
	r.retire(m)
}

// retire takes a member whose command has ended out of the counts.
func (r *rules) retire(m *member) {
	a := m.attempt
	if r.role(m).InCluster() {
		a.running--
	}
	if r.role(m).Trains() {
		a.training--
	}
	r.ready(m)
	r.watchStall(a)
	if !a.succeeded || a.running == 0 || a.stop != nil || a.dismissed {
		return
	}
	if a.training == 0 {
		r.setTimer(a, &a.dismissAt, r.now)
	} else if a.dismissAt.IsZero() {
		r.setTimer(a, &a.dismissAt, r.now.Add(stragglerWait))
	}
}

// failed takes the first command that ended badly as the attempt's cause.
func (r *rules) failed(m *member, o *Outcome) {
	a, code := m.attempt, max(o.Code(), 1)
	cause, grace := r.blame(m, o.Reason, o.Message), min(r.Grace, crashGrace)
	cause.Tail = o.Tail
	if code == savedAndExited || code == terminated {
		grace = r.Grace
		if doomed := r.doomed(a); doomed != nil {
			m, cause = doomed, r.preemption(doomed)
		}
	}
	r.fail(a, m, Verdict{code, cause}, grace)
}

// fail gives an undecided attempt its cause, and stops its members.
func (r *rules) fail(a *attempt, culprit *member, v Verdict, grace time.Duration) {
	cause := *v.Cause // Its tail is filled in later, and a halt's cause is shared.
	a.failure, a.failedAt, a.culprit = &Verdict{v.Code, &cause}, r.now, culprit
	r.announce(a, Event{Kind: Stopping, Cause: &cause, Verdict: r.plan.settles(a)})
	// A lone command that has ended needs no stop, which would only cut short
	// a slow reader of its output.
	if len(a.members) > 1 || !a.members[0].exited {
		r.stop(a, a.failure.stop(grace))
	}
}

func (v *Verdict) stop(grace time.Duration) Stop {
	return Stop{Reason: v.Cause.Reason, Why: v.Cause.Message, Grace: grace, Code: v.Code}
}

func (r *rules) alone(m *member) bool { return m.Hosts && len(r.places) == 1 }

// stop tells members to stop, or to stop sooner than they were told.
func (r *rules) stop(a *attempt, s Stop) {
	if a.stop != nil && a.stop.Grace <= s.Grace {
		return
	}
	a.stop = &s
	r.tell(a, &Order{Stop: &s})
}

// interrupt stops an attempt because the whole job has been halted.
func (r *rules) interrupt(a *attempt, v Verdict, grace time.Duration) {
	switch {
	case a.failure != nil:
		r.stop(a, a.failure.stop(grace))
	case a.succeeded || v.Cause == nil:
		a.succeeded = true
		r.stop(a, Stop{Why: "the job has finished", Grace: grace})
	default:
		var culprit *member
		if r.alone(a.members[0]) {
			culprit = a.members[0]
		}
		a.interrupted = true
		r.fail(a, culprit, v, grace)
	}
}

func (r *rules) done(m *member, o *Outcome) {
	r.exited(m, o)
	a := m.attempt
	r.emit(m, Event{Kind: Finished, Outcome: o})
	if a.culprit == m {
		a.failure.Cause.Tail = o.Tail // Only now has all its output been read.
	}
	if m == a.members[0] {
		a.metric = o.Metric
	}
	if o.Unstored != "" && a.failure == nil && a.unstoredBy == nil && r.role(m) != TensorBoard {
		a.unstoredBy = &Verdict{record.OwnError, r.blame(m, record.ReasonStore, o.Unstored)}
	}
	r.finish(m)
	r.dismissIfGoing(m, a.preempted())
}

// finish takes m out of its attempt, which may conclude it.
func (r *rules) finish(m *member) {
	a := m.attempt
	if r.role(m).InCluster() {
		a.unstored--
	}
	a.unfinished--
	m.attempt = nil
	if a.unfinished == 0 {
		r.live--
		r.plan.concluded(a)
		return
	}
	if m.notice != nil && a.failure == nil {
		r.spreadNotice(a) // The others no longer need its machine.
	}
	if !a.succeeded || a.unstored > 0 {
		return
	}
	// First the evaluator, then TensorBoard, which shows the last evaluation.
	for _, next := range a.members {
		if next.attempt == a {
			if role := r.role(next); role != a.finale {
				a.finale = role
				r.send(next, &Order{Finale: true})
			}
			return
		}
	}
}

func (r *rules) setTimer(a *attempt, timer *time.Time, at time.Time) {
	if !a.hasTimer {
		a.hasTimer = true
		r.timed = append(r.timed, a)
	}
	*timer = at
}

// expire acts on an attempt's timers.
func (r *rules) expire(a *attempt) {
	if r.due(a.dismissAt) {
		a.dismissAt = time.Time{}
		order := &Order{Stop: &Stop{Why: "training has finished", Grace: min(r.Grace, crashGrace)}}
		for _, m := range a.members {
			if m.attempt == a && !m.exited && r.role(m).InCluster() {
				r.send(m, order)
			}
		}
		a.dismissed = true
	}
	if r.due(a.preemptAt) {
		a.preemptAt = time.Time{}
		r.preempt(a)
	}
	if r.due(a.stallAt) {
		a.stallAt = time.Time{}
		r.stalled(a)
	}
}
