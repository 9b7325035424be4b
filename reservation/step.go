package reservation

import (
	"time"

	"muster/internal/health/budget"
	"muster/internal/run/event"
	"muster/internal/search"
)

// An input is one of the types below.
type input any

type (
	// tick is only the passing of time.
	tick struct{}
	// arrival is an executor that asks to join.
	arrival struct{ hello Hello }
	// message is a report from a member.
	message struct {
		from   string
		report Report
	}
	// loss is a member that has not been heard from since a time, and never will be.
	loss struct {
		id    string
		since time.Time
		why   string
	}
	// halt stops the whole job, with no restart. A second halt can only shorten the
	// grace. With no cause the job ends as a success.
	halt struct {
		verdict event.Verdict
		grace   time.Duration
	}
	// newTrial is more work, for size executors. attempts is how many the trial has had.
	newTrial struct {
		trial          search.Trial
		size, attempts int
	}
	// cut ends one trial, by its directory, with no restart.
	cut struct {
		trial   string
		verdict event.Verdict
	}
	// redo ends an attempt that cannot be trusted, so that another follows at no cost. trial is "" for a gang.
	redo struct {
		trial   string
		attempt int
		why     string
	}
	// point is a gang's new restore point.
	point struct{ manifest string }
	// progressed is an attempt of a gang that has made progress.
	progressed struct{ attempt int }
	// savesJudged says that no more is to be learnt of an attempt's saves before the next begins.
	savesJudged struct {
		trial    string
		attempt  int
		findings budget.Findings
	}
	// saved is a save of an attempt.
	saved struct {
		trial   string
		attempt int
	}
	// diverged is a save of an attempt whose weights were NaN by a step.
	diverged struct {
		trial   string
		attempt int
		step    int64
	}
	// showStacks asks every running attempt where its ranks stand.
	showStacks struct{}
	// tokens is new credentials for every member.
	tokens []byte
	// searchDone says that no more trials will come.
	searchDone struct{}
)

// output is what follows from one step. The events come before the orders.
type output struct {
	events    []event.Event
	orders    []delivery
	refusal   string    // Why an arrival may not join.
	wake      time.Time // When a tick is due, if there is no other input; zero for never.
	wantsWork bool      // Enough executors are free for a newTrial.
	idle      bool      // No work is left.
}

type delivery struct {
	to    string
	order *Order
}

// clock is the time of the step that is being taken. Only rules.step sets it.
type clock struct{ now time.Time }

// due reports whether t is set and has come.
func (c *clock) due(t time.Time) bool { return !t.IsZero() && !c.now.Before(t) }

// within reports whether t is set, and less than d ago.
func (c *clock) within(d time.Duration, t time.Time) bool { return !t.IsZero() && c.now.Sub(t) < d }

// outbox collects the events and orders of the step that is being taken.
type outbox struct {
	clock  *clock
	events []event.Event
	orders []delivery
}

func (o *outbox) send(m *member, order *Order) {
	o.orders = append(o.orders, delivery{m.ID, order})
}

func (o *outbox) aboutJob(detail event.Detail) {
	o.events = append(o.events, event.Event{Time: o.clock.now, Detail: detail})
}

// aboutWork adds an event about the whole of w's latest attempt.
func (o *outbox) aboutWork(w *work, detail event.Detail) {
	o.events = append(o.events, event.Event{Time: o.clock.now, Attempt: w.attempts, Trial: w.trial, Detail: detail})
}

func (o *outbox) aboutMember(m *member, detail event.Detail) {
	e := event.Event{
		Time:   o.clock.now,
		Member: event.Member{Place: m.place, Task: m.name(), Host: m.Host, Pid: m.Pid},
		Detail: detail,
	}
	if a := m.attempt; a != nil {
		e.Attempt = a.number
		e.Trial = a.work.trial
	}
	if m.isNamedBySeat() {
		e.Member.Seat = m.seat
		e.Member.Executor = m.placeTask.String()
	}
	o.events = append(o.events, e)
}

// take empties the outbox into an output.
func (o *outbox) take() output {
	out := output{events: o.events, orders: o.orders}
	o.events = nil
	o.orders = nil
	return out
}
