package reservation

import (
	"cmp"
	"slices"
	"time"

	"muster/internal/health/budget"
	"muster/internal/moment"
	"muster/internal/run/event"
	"muster/internal/run/record"
)

// scheduler runs a job's queue of work. It begins an attempt when enough members are free, decides what follows
// each attempt, and gives the job its verdict.
type scheduler struct {
	policy        schedulePolicy
	attemptPolicy *attemptPolicy // For each attempt.
	limits        budget.Limits  // For each piece of work.
	clock         *clock
	out           *outbox
	roster        *roster
	membership    *membership
	resizer       resizer
	assigner      assigner

	gangWork *work // nil in a search.

	queue []*work
	busy  int        // Members that are in an attempt.
	live  int        // Attempts that have not concluded.
	gang  *attempt   // A gang's latest attempt, until the job ends.
	timed []*attempt // Attempts that have set a timer. A step looks at no others.
	held  []*attempt // Their members are done. They wait for their saves to be judged, or for a late signal.

	cramped []*member // Their own disks are full.

	unstored *event.Verdict // The first trial whose logs or files did not reach the store.
	halted   *event.Verdict // The job was told to stop.
	verdict  *event.Verdict // The job has ended.
	gaveUp   bool           // It has ended because its members never came.
}

// add queues new work, with what it has spent under earlier servers.
func (s *scheduler) add(w *work, spent budget.Spent) {
	limits := s.limits
	if w.isTrial() {
		limits = limits.ForTrial()
	} else {
		s.gangWork = w
	}
	w.budget.Budget = budget.New(s.clock.now, limits, spent)
	s.queue = append(s.queue, w)
}

// isOpen reports whether attempts may still begin.
func (s *scheduler) isOpen() bool { return s.verdict == nil && s.halted == nil }

// hasTrained reports whether an attempt is live, or the job has had one that it can go on from.
func (s *scheduler) hasTrained() bool { return s.live > 0 || s.canResume() }

// canResume reports whether a gang has had an attempt, or the run had some before this server.
func (s *scheduler) canResume() bool { return s.gang != nil || s.policy.continued }

// advance does whatever the last input or the passing of time has made possible.
func (s *scheduler) advance() {
	held := s.held
	s.held = nil
	for _, a := range held {
		s.settle(a)
	}
	if s.isOpen() {
		s.relieveCramped()
		lacking := s.schedule()
		if missing := s.membership.await(lacking); missing != nil {
			s.giveUp(missing)
		}
	}
	s.timed = slices.DeleteFunc(s.timed, func(a *attempt) bool { return a.unfinished == 0 })
	for _, a := range s.timed {
		a.expire()
	}
	s.resizer.expire()
	if s.clock.due(s.retallyDeadline()) {
		s.retally()
	}
	if s.halted != nil && s.live == 0 {
		s.end(*s.halted)
	}
}

// deadline is when advance next has something to do, or zero.
func (s *scheduler) deadline() time.Time {
	next := moment.Earliest(s.resizer.growDeadline(), s.retallyDeadline())
	if s.isOpen() {
		next = moment.Earliest(next, s.membership.deadline())
	}
	if s.isOpen() && len(s.queue) > 0 {
		next = moment.Earliest(next, s.queue[0].notBefore, s.membership.survivorsBy, s.resizer.shrinkDeadline())
	}
	for _, a := range s.held {
		if !s.awaitsSaves(a) {
			next = moment.Earliest(next, a.decidedAt.Add(signalWindow))
		}
	}
	for _, a := range s.timed {
		next = moment.Earliest(next, moment.Earliest(a.timers[:]...))
	}
	return next
}

// demand reports whether another trial could begin, and whether no work is left.
func (s *scheduler) demand() (wantsWork, idle bool) {
	if !s.isOpen() || len(s.queue) > 0 {
		return false, false
	}
	size := s.policy.trialSize
	// Where only one trial runs at a time, an adaptive search chooses the next with the last one's result.
	oneAtATime := s.roster.present() < 2*size
	awaitsResult := s.policy.adaptive && oneAtATime && len(s.held) > 0
	free := s.roster.present() - s.busy
	return free >= size && !awaitsResult, s.live == 0
}

// schedule begins the work that can begin, in order. It reports whether the job
// cannot go on for lack of members.
func (s *scheduler) schedule() (lacking bool) {
	s.membership.expireSurvivorWait()
	if s.policy.placesAreAlike {
		s.roster.placeAll()
	}
	for len(s.queue) > 0 {
		w := s.queue[0]
		if s.clock.due(w.notBefore) {
			w.notBefore = time.Time{}
		}
		s.membership.replaceBadGPUs()
		needed := w.size
		if w.previous != nil && s.roster.lacksBoard() {
			needed-- // A restart does not wait for a new TensorBoard.
		}
		short := s.roster.present()-s.busy < needed
		if short && (w.isTrial() || !s.resizer.mayShrink()) {
			return s.live == 0
		}
		if s.policy.expectsGuests && w.isTrial() && s.membership.mayBeHidden() {
			return true // Every host would run the whole search by itself.
		}
		if !w.notBefore.IsZero() || s.membership.awaitsSurvivors() {
			return false
		}
		s.queue = s.queue[1:]
		s.roster.placeAll()
		if short {
			s.roster.closeGaps()
		}
		s.begin(w)
	}
	present := s.roster.present()
	tooFewForATrial := s.live == 0 && present < s.policy.trialSize
	return present == 0 || tooFewForATrial
}

// begin assigns an attempt at w to idle members.
func (s *scheduler) begin(w *work) {
	choose := s.roster.firstIdle
	if w.isTrial() {
		choose = s.roster.nearestIdle
	}
	members := choose(w.size)
	s.live++
	s.busy += len(members)
	w.attempts++
	a := newAttempt(w, members, s.attemptPolicy, s.clock, s.out, s)
	shape := Shape{Workers: len(members)}
	if !w.isTrial() {
		s.gang = a
		shape = s.resizer.fit(a)
	}
	s.tally(w, true)
	s.assigner.assign(a, shape)
	a.spreadNotice()
}

// welcome follows the admission of m.
func (s *scheduler) welcome(m *member) {
	s.resizer.awaitGrowth(m)
	if fault := m.Fault; fault != nil {
		s.halt(*m.blame(max(fault.Code(), 1), record.ReasonExit, fault.Message), crashGrace)
	}
}

func (s *scheduler) timerSet(a *attempt) {
	if !slices.Contains(s.timed, a) {
		s.timed = append(s.timed, a)
	}
}

// attemptFailed announces an attempt's cause, with the job's verdict if that is already certain.
func (s *scheduler) attemptFailed(a *attempt) {
	stopping := event.Stopping{Cause: a.cause.verdict.Cause}
	if !a.maybeSignalled() && !s.awaitsSaves(a) {
		stopping.Verdict = s.jobVerdict(a)
	}
	s.out.aboutWork(a.work, stopping)
	if a.cause.isPreemption() {
		s.tally(a.work, false)
	}
}

// finish takes m out of its attempt, which may conclude the attempt.
func (s *scheduler) finish(m *member) {
	a := m.attempt
	s.busy--
	a.finish(m)
	if a.unfinished == 0 {
		s.settle(a)
	}
}

// settle concludes an attempt whose members are all done, unless that would end the job or a
// trial while a signal may yet explain the attempt's end. Its members are free meanwhile.
func (s *scheduler) settle(a *attempt) {
	if s.awaitsSaves(a) {
		s.askForJudgment(a)
		s.held = append(s.held, a)
		return
	}
	mayBeFinal := a.work.isTrial() || s.jobVerdict(a) != nil
	if s.halted == nil && mayBeFinal && a.maybeSignalled() {
		s.held = append(s.held, a)
		return
	}
	s.live--
	s.unstored = cmp.Or(s.unstored, a.unstored)
	if a.work.isTrial() {
		s.concludeTrial(a)
	} else if v := s.jobVerdict(a); v != nil {
		s.end(*v)
	} else {
		s.requeue(a)
	}
}

// jobVerdict is the job's verdict, if the way that a ended has decided it.
func (s *scheduler) jobVerdict(a *attempt) *event.Verdict {
	switch {
	case a.work.isTrial():
		return s.halted
	case !a.cause.isSet():
		return cmp.Or(a.unstored, &event.Verdict{}) // Training is done; running it again would store no more.
	case a.endsServer():
		return a.cause.verdict
	case !a.hasTryLeft():
		return a.finalVerdict()
	}
	return s.halted
}

func (s *scheduler) concludeTrial(a *attempt) {
	w := a.work
	if !a.cause.isSet() {
		s.out.aboutWork(w, event.TrialEnded{Metric: a.metric})
		return
	}
	hasTryLeft := a.hasTryLeft()
	switch reason := a.cause.reason(); {
	case w.cut != nil && (a.isCut || hasTryLeft):
		s.out.aboutWork(w, w.endOfCut())
	case s.halted != nil:
		// The halt was not the trial's doing. A resumed search runs the trial again.
	case reason == record.ReasonStore || reason == record.ReasonInput:
		s.halt(*a.cause.verdict, s.policy.grace) // That executor would fail every trial in turn.
	case hasTryLeft:
		s.requeue(a)
	default:
		s.out.aboutWork(w, event.TrialEnded{Verdict: *a.cause.verdict})
	}
}

// requeue charges a failed attempt to its work, and queues the work again.
func (s *scheduler) requeue(a *attempt) {
	w := a.work
	ruling := a.charge()
	restart := event.Restart{Cause: a.cause.verdict.Cause, Count: ruling.Count, Pause: ruling.Pause, Free: ruling.Free}
	if !w.isTrial() {
		w.previous = a.cause.verdict
	}
	w.notBefore = s.clock.now.Add(ruling.Pause)
	if !a.started.IsZero() {
		w.trained += a.decidedAt.Sub(a.started)
	}
	s.queue = append(s.queue, w)
	s.out.aboutWork(w, restart)
	if w.isTrial() {
		return
	}
	if !a.cause.isPreemption() {
		// If the same executor causes two failures in a row, a spare replaces it.
		again := a.cause.culprit != nil && a.cause.culprit == w.culprit
		w.culprit = a.cause.culprit
		if again && s.membership.replaceCulprit(w.culprit) {
			w.culprit = nil
		}
	}
	s.tally(w, false)
}

// signalled makes a preemption the cause of whatever has just ended or gone wrong.
// The signal went to m, or with nil to the server.
func (s *scheduler) signalled(m *member, preemption *event.Verdict) {
	if !s.attemptPolicy.lateSignalsExplain {
		return
	}
	a := s.gang
	if a == nil {
		for _, trial := range s.liveAttempts() {
			concerned := m == nil || slices.Contains(trial.members, m)
			if concerned && trial.maybeSignalled() {
				trial.failAndStop(nil, preemption, s.policy.grace)
			}
		}
		return
	}
	if w := a.work; s.clock.within(signalWindow, w.budget.refundable) {
		w.budget.refund()
		w.previous = preemption
		w.notBefore = time.Time{}
		s.tally(w, s.live > 0)
	}
	// A command that exits 0 on the signal looks as if it had finished before its peers.
	justExited := m != nil && m.last == a && m.phase == memberExited && s.clock.within(signalWindow, m.exitedAt)
	exitedEarly := justExited && !a.phase.decided()
	if s.live > 0 && (exitedEarly || a.maybeSignalled()) {
		a.failAndStop(nil, preemption, s.policy.grace)
	}
}

// liveAttempts lists the attempts that have not concluded.
func (s *scheduler) liveAttempts() []*attempt {
	return slices.Concat(s.held, attemptsOf(s.roster.places))
}

// attemptsOf lists each attempt that one of members is in. A member may be nil.
func attemptsOf(members []*member) (attempts []*attempt) {
	seen := map[*attempt]bool{}
	for _, m := range members {
		if m != nil && m.attempt != nil && !seen[m.attempt] {
			seen[m.attempt] = true
			attempts = append(attempts, m.attempt)
		}
	}
	return attempts
}

// cutTrial ends the trial with this directory, unless it has ended or is about to succeed.
func (s *scheduler) cutTrial(dir string, v event.Verdict) {
	isMeant := func(w *work) bool { return w.isTrial() && w.trial.Dir == dir }
	if i := slices.IndexFunc(s.queue, isMeant); i >= 0 && s.isOpen() {
		w := s.queue[i]
		w.cut = &v
		s.out.aboutWork(w, w.endOfCut())
		s.queue = slices.Delete(s.queue, i, i+1)
	}
	for _, a := range s.liveAttempts() {
		if isMeant(a.work) {
			a.cut(v)
		}
	}
}

// halt stops every attempt, and lets no other begin. The job ends when all of them have concluded.
func (s *scheduler) halt(v event.Verdict, grace time.Duration) {
	if s.verdict != nil {
		return
	}
	if !v.Ends() {
		s.signalled(nil, &v)
	}
	s.halted = cmp.Or(s.halted, &v)
	for _, a := range attemptsOf(s.roster.places) {
		a.interrupt(*s.halted, grace)
	}
}

// giveUp ends a job whose missing members never came. If it was waiting to restart, the failure that led to the
// restart remains its cause. A job that outlives its server and has trained is only set aside, as if preempted.
func (s *scheduler) giveUp(missing *record.Cause) {
	s.gaveUp = true
	v := event.Verdict{Code: record.OwnError, Cause: missing}
	if len(s.queue) > 0 && s.queue[0].previous != nil {
		previous := s.queue[0].previous
		v = event.Verdict{Code: previous.Code, Cause: new(*previous.Cause)}
		v.Cause.Message += ".\nThe job could not restart: " + missing.Message
	}
	if s.policy.outlivesServer && s.canResume() {
		v.Cause.Reason = record.ReasonPreempted
	}
	s.end(v)
}

func (s *scheduler) endSearch() {
	s.end(*cmp.Or(s.halted, s.unstored, &event.Verdict{}))
}

// end gives the job its verdict, and releases every member.
func (s *scheduler) end(v event.Verdict) {
	if s.verdict != nil {
		return
	}
	v.Code = s.policy.exitCode(v)
	s.verdict = &v
	s.out.aboutJob(event.Ended{Verdict: v, GaveUp: s.gaveUp})
	s.membership.releaseAll(endOrder(v))
	s.timed = nil
	s.gang = nil
}

func endOrder(v event.Verdict) *Order {
	end := &End{Code: v.Code, Over: true}
	if v.Cause != nil {
		end.Message = v.Cause.Message
		end.Diverged = v.Cause.Reason == record.ReasonDiverged
	}
	return &Order{End: end}
}
