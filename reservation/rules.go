package reservation

import (
	"fmt"
	"slices"
	"time"

	"muster/internal/record"
)

// rules decides a job's course. Inputs (join, report, gone, halt) and the time
// go in through step; orders and events come out. It touches no socket and no
// clock, and the same inputs give the same outputs.
//
// The roster is in rules_roster.go, one attempt's life in rules_attempt.go, and
// what forms attempts in rules_gang.go and rules_search.go.
type rules struct {
	Config
	token string // Makes attempts' tokens differ from other jobs'.
	plan  plan
	roster

	now     time.Time
	live    int        // Attempts that have not concluded.
	timed   []*attempt // Those that have had a timer.
	halted  *Verdict   // The job was told to stop.
	verdict *Verdict   // The job has ended.

	// While the job cannot go on for lack of members.
	waitingSince, remindAt time.Time

	orders []delivery
	// observe gets each event as it happens, so before any later call to Trials
	// and before any order that follows from it is sent.
	observe func(Event)
}

// plan forms attempts and decides what follows them.
type plan interface {
	// schedule begins what can begin, and reports whether it lacks members.
	schedule() (lacking bool)
	// settles gives the job's verdict if a's cause has decided it.
	settles(a *attempt) *Verdict
	concluded(a *attempt)
	// wake is when schedule has to run again, if nothing else happens.
	wake() time.Time
	// missed is the verdict when the members in complaint never came.
	missed(complaint *record.Cause) Verdict
}

type delivery struct {
	to    string
	order *Order
}

func newRules(c Config, token string, observe func(Event)) *rules {
	r := &rules{Config: c, token: token, observe: observe}
	r.places, r.members = make([]*member, c.Shape.Size()), map[string]*member{}
	if c.Mode == Search {
		r.plan = &pool{rules: r}
	} else {
		r.plan = &gang{rules: r}
	}
	return r
}

// step applies one input, which may be nil, at now.
func (r *rules) step(now time.Time, input func()) []delivery {
	r.now, r.orders = now, nil
	if input != nil {
		input()
	}
	if r.verdict == nil && r.halted == nil {
		r.await(r.plan.schedule())
	}
	r.timed = slices.DeleteFunc(r.timed, func(a *attempt) bool { return a.unfinished == 0 })
	for _, a := range r.timed {
		r.expire(a)
	}
	if r.halted != nil && r.live == 0 {
		r.end(*r.halted)
	}
	return r.orders
}

// deadline is when step must next be called even with no input; zero for never.
func (r *rules) deadline() time.Time {
	if r.verdict != nil {
		return time.Time{}
	}
	var next time.Time
	if r.halted == nil {
		next = r.plan.wake()
		if !r.waitingSince.IsZero() {
			next = earliest(next, r.remindAt, r.waitingSince.Add(r.JoinTimeout))
		}
	}
	for _, a := range r.timed {
		next = earliest(next, a.dismissAt, a.preemptAt, a.stallAt)
	}
	return next
}

// earliest ignores zero times.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func (r *rules) due(t time.Time) bool { return !t.IsZero() && !r.now.Before(t) }

// report takes a message from a member. One that makes no sense now is dropped.
func (r *rules) report(id string, report Report) {
	m := r.members[id]
	if m == nil {
		return
	}
	switch {
	case report.Leave != nil:
		r.leave(m, *report.Leave)
	case report.Notice != nil:
		r.notice(m, *report.Notice)
	case report.Board != nil:
		r.emit(m, Event{Kind: Board, Text: *report.Board})
	case m.attempt == nil:
	case report.Ready:
		r.ready(m)
	case report.Exited != nil:
		r.exited(m, report.Exited)
	case report.Done != nil:
		r.done(m, report.Done)
	case report.Upload > 0:
		r.allowForUpload(m.attempt, report.Upload)
	case report.Quiet != nil, report.Active:
		r.progress(m, report.Quiet)
	case len(report.Output) > 0:
		r.emit(m, Event{Kind: Output, Text: string(report.Output)})
	}
}

// halt stops the whole job, with no restart. Calling it again can only shorten
// the grace. With no cause the job ends as a success.
func (r *rules) halt(v Verdict, grace time.Duration) {
	if r.verdict != nil {
		return
	}
	if r.halted == nil {
		r.halted = &v
	}
	seen := map[*attempt]bool{}
	for _, m := range r.places {
		if m != nil && m.attempt != nil && !seen[m.attempt] {
			seen[m.attempt] = true
			r.interrupt(m.attempt, *r.halted, grace)
		}
	}
}

// end settles the job and releases every member.
func (r *rules) end(v Verdict) {
	if r.verdict != nil {
		return
	}
	r.verdict = &v
	r.emit(nil, Event{Kind: Ended, Verdict: &v})
	end := r.endOrder()
	for _, m := range slices.Concat(r.places, r.floating, r.standing) {
		if m != nil {
			r.send(m, end)
		}
	}
	r.roster = roster{}
}

func (r *rules) endOrder() *Order {
	end := &End{Code: r.verdict.Code, Over: true}
	if cause := r.verdict.Cause; cause != nil {
		end.Message = cause.Message
	}
	return &Order{End: end}
}

func (r *rules) send(m *member, order *Order) {
	r.orders = append(r.orders, delivery{m.ID, order})
}

// emit records an event, about m unless that is nil.
func (r *rules) emit(m *member, e Event) {
	e.Time = r.now
	if m != nil {
		e.Index, e.Task, e.Host, e.Pid = m.place, r.name(m), m.Host, m.Pid
		if m.attempt != nil {
			e.Attempt, e.Trial = m.attempt.number, m.attempt.trial
		}
	}
	r.observe(e)
}

// blame makes a cause out of something that m did: "worker:1 on host <did>".
func (r *rules) blame(m *member, reason record.Reason, did string) *record.Cause {
	name := r.name(m)
	return &record.Cause{Task: name, Host: m.Host, Reason: reason, Message: fmt.Sprintf("%s on %s %s", name, m.Host, did)}
}
