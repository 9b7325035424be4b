package reservation

import (
	"time"

	"muster/internal/record"
	"muster/internal/search"
)

// EventKind is what happened. The values are those in events.jsonl.
type EventKind string

// The kinds of event.
const (
	Joined    EventKind = "joined"
	Refused   EventKind = "refused"
	Left      EventKind = "left"
	Waiting   EventKind = "waiting"
	Assigned  EventKind = "assigned"
	Started   EventKind = "started" // The commands of an attempt were told to start.
	Exited    EventKind = "exited"
	Finished  EventKind = "finished" // A task has cleaned up and stored its files.
	Lost      EventKind = "lost"
	Noticed   EventKind = "notice"
	Withdrawn EventKind = "notice_withdrawn"
	Silent    EventKind = "silent"
	Stopping  EventKind = "stopping" // With a Verdict, if no restart will follow.
	Restart   EventKind = "restart"
	Board     EventKind = "tensorboard"
	Output    EventKind = "output"
	Ended     EventKind = "ended"
)

// Event is something that the rules saw or decided. Fields that do not apply
// are zero. Text may come from a member.
type Event struct {
	Kind    EventKind
	Time    time.Time
	Attempt int
	Trial   *search.Trial
	Index   int
	Task    string
	Host    string
	Pid     int
	Text    string
	Outcome *Outcome
	Cause   *record.Cause
	Verdict *Verdict
}

// Verdict is how a job or a trial ended.
type Verdict struct {
	Code  int
	Cause *record.Cause // nil for success.
}

// Trials is where a search's work comes from. The rules call it as they run, so
// it must not block.
type Trials interface {
	// Next gives a trial that can start now, and how many attempts it has had.
	Next() (trial search.Trial, attempts int, ok bool)
	// Report takes a trial's result. A verdict in return ends the search.
	Report(trial search.Trial, v Verdict, metric *float64) *Verdict
	Done() bool
}

// Config is a job as the rules see it.
type Config struct {
	Shape Shape
	Settings
	// OneHost says that all executors are on the server's machine, so a
	// preemption leaves nothing to restart on.
	OneHost     bool
	MaxRestarts int
	JoinTimeout time.Duration
	// Attempts is how many the run had before, if it is being continued.
	Attempts int
	Trials   Trials // For Mode Search.
}
