package driver

import (
	"strings"
	"time"

	"muster/internal/record"
	"muster/reservation"
)

// sheet is the record of a run or a trial while it is being written. Each event
// costs the same however many tasks there are.
type sheet struct {
	run   *record.Run
	tasks []record.Task // By place; a blank one has not been assigned.
	// longest is the training time that the latest attempt has counted so far.
	longest float64
}

func (s *sheet) apply(place int, e reservation.Event) {
	if place < 0 || place >= len(s.tasks) || e.Attempt == 0 {
		return
	}
	task := &s.tasks[place]
	switch e.Kind {
	case reservation.Assigned:
		s.run.Attempts, s.longest = max(s.run.Attempts, e.Attempt), 0
		*task = record.Task{Task: e.Task, Host: e.Host, Attempt: e.Attempt, Status: record.Running, Span: record.Span{Started: e.Time}}
	case reservation.Exited:
		s.ended(task, e)
		s.count(task, e)
	case reservation.Finished:
		task.Metric, task.Metrics, task.Usage = e.Outcome.Metric, e.Outcome.Metrics, e.Outcome.Usage
	case reservation.Lost:
		if task.Status == record.Running {
			task.Status, task.Reason, task.Message = record.Lost, record.ReasonLost, e.Text
			task.Finish(e.Time)
			s.count(task, e)
		}
	}
}

// ended takes a member's word for how long it ran, but not for what time it is.
func (s *sheet) ended(task *record.Task, e reservation.Event) {
	o := e.Outcome
	task.Status, task.ExitCode, task.Reason, task.Message = o.Status, o.ExitCode, o.Reason, o.Message
	if task.Started = (time.Time{}); !o.Started.IsZero() {
		task.Started = e.Time.Add(-o.Duration())
	}
	task.Finish(e.Time)
}

// count adds a task's time to the totals. A gang trains for as long as its
// slowest member, whereas trials add up.
func (s *sheet) count(task *record.Task, e reservation.Event) {
	name, _, _ := strings.Cut(task.Task, ":")
	switch role := reservation.Role(name); {
	case role == reservation.Evaluator:
		s.run.EvaluationSeconds += task.Seconds
	case e.Trial != nil:
		s.run.TrainingSeconds += task.Seconds
	case role.Trains() && task.Seconds > s.longest:
		s.run.TrainingSeconds += task.Seconds - s.longest
		s.longest = task.Seconds
	}
}

// settle records a verdict that cleanup may still follow.
func (s *sheet) settle(v reservation.Verdict) {
	s.run.Status, s.run.Cause = v.Cause.Status(), nil
	if v.Cause != nil {
		s.run.Cause = new(*v.Cause) // The rules go on writing to theirs.
	}
}

// snapshot is a copy that later events leave alone.
func (s *sheet) snapshot(now time.Time) *record.Run {
	run := *s.run
	run.Updated, run.Tasks = now, make([]record.Task, 0, len(s.tasks))
	if run.Search != nil {
		run.Search = new(*run.Search)
	}
	if run.Finished.IsZero() {
		run.Seconds = now.Sub(run.Started).Round(time.Millisecond).Seconds()
	}
	for _, task := range s.tasks {
		if task.Task != "" {
			run.Tasks = append(run.Tasks, task)
		}
	}
	return &run
}
