package driver

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"muster/internal/console"
	"muster/internal/history"
	"muster/internal/metric"
	"muster/internal/record"
	"muster/internal/spool"
	"muster/reservation"
)

// writeGap is the least time between two writes of run.json for ordinary
// changes. It keeps the work for N tasks' events in proportion to N.
const writeGap = time.Second

// journal turns the job's events into its record, events.jsonl and messages.
type journal struct {
	o         Options
	spool     *spool.Spool
	events    *spool.Log
	publisher *publisher
	narrator  *narrator
	changed   chan struct{}
	urgent    chan struct{}

	mu sync.Mutex
	sheet
	trials   map[string]*sheet // Those that have begun and not ended.
	board    string            // The task whose TensorBoard is in the URL file.
	assigned []int             // How many assignments each place has had.
}

func newJournal(o Options, run *record.Run, files *spool.Spool) *journal {
	size := o.Config.Shape.Size()
	j := &journal{
		o: o, spool: files, events: files.Log(record.EventsFile),
		publisher: newPublisher(o.RecordURL, o.Log), narrator: newNarrator(o),
		changed: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		sheet: sheet{run: run, tasks: make([]record.Task, size)}, trials: map[string]*sheet{}, assigned: make([]int, size),
	}
	j.publisher.publish(j.snapshot())
	return j
}

func (j *journal) observe(e reservation.Event) {
	j.narrator.tell(e)
	if e.Kind == reservation.Output || e.Kind == reservation.Waiting {
		return
	}
	e.Time = e.Time.UTC()
	j.logEvent(e)

	j.mu.Lock()
	defer j.mu.Unlock()
	j.apply(e.Index, e)
	if e.Trial != nil {
		j.applyToTrial(e)
	}
	switch {
	case e.Kind == reservation.Assigned:
		j.assigned[e.Index]++
	case e.Kind == reservation.Finished && e.Trial == nil && e.Index == 0 && e.Outcome.Metric != nil:
		j.run.Metric = e.Outcome.Metric
	case e.Kind == reservation.Board && e.Text != "":
		j.board = e.Task
		j.spool.Put(record.BoardFile, []byte(console.Line(e.Text)+"\n"))
	case e.Task == j.board && (e.Kind == reservation.Board || e.Kind == reservation.Lost):
		j.dropBoard()
	case e.Verdict != nil:
		j.settle(*e.Verdict)
		if e.Kind == reservation.Ended {
			j.run.ExitCode = new(e.Verdict.Code)
		} else {
			// Whoever began the stop may kill this process before it is complete.
			nudge(j.urgent)
			j.spool.Kick()
		}
	}
	nudge(j.changed)
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (j *journal) dropBoard() {
	if j.board != "" {
		j.board = ""
		j.spool.Delete(record.BoardFile)
	}
}

func (j *journal) logEvent(e reservation.Event) {
	line := struct {
		Time     time.Time             `json:"time"`
		Event    reservation.EventKind `json:"event"`
		Attempt  int                   `json:"attempt,omitempty"`
		Trial    string                `json:"trial,omitempty"`
		Task     string                `json:"task,omitempty"`
		Host     string                `json:"host,omitempty"`
		Status   record.Status         `json:"status,omitempty"`
		ExitCode *int                  `json:"exit_code,omitempty"`
		Reason   record.Reason         `json:"reason,omitempty"`
		Message  string                `json:"message,omitempty"`
	}{Time: e.Time, Event: e.Kind, Attempt: e.Attempt, Task: e.Task, Host: e.Host, Message: e.Text}
	if e.Trial != nil {
		line.Trial = e.Trial.Dir
	}
	if o := e.Outcome; o != nil {
		line.Status, line.ExitCode, line.Reason, line.Message = o.Status, o.ExitCode, o.Reason, o.Message
	}
	cause := e.Cause
	if e.Kind == reservation.Ended {
		cause = e.Verdict.Cause
		line.Status, line.ExitCode = cause.Status(), &e.Verdict.Code
	}
	if cause != nil {
		line.Task, line.Host, line.Reason, line.Message = cause.Task, cause.Host, cause.Reason, cause.Message
	}
	_ = json.NewEncoder(j.events).Encode(line) // A Log never fails; it reports losses when flushed.
}

func (j *journal) snapshot() *record.Run {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sheet.snapshot(time.Now().UTC())
}

func (j *journal) write() *record.Run {
	run := j.snapshot()
	j.spool.Put(record.RunFile, record.Encode(run))
	return run
}

// keep writes run.json until ctx ends.
func (j *journal) keep(ctx context.Context) {
	timer := time.NewTimer(record.RefreshInterval)
	defer timer.Stop()
	for changed, status := j.changed, record.Running; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			changed = nil
			timer.Reset(writeGap / 10) // Events come in bursts.
			continue
		case <-j.urgent:
		case <-timer.C:
		}
		if run := j.write(); run.Status != status && run.ExitCode == nil {
			status = run.Status
			j.publisher.publish(run)
		}
		select {
		case <-ctx.Done():
		case <-j.urgent:
			nudge(j.urgent)
		case <-time.After(writeGap):
		}
		changed = j.changed
		timer.Reset(record.RefreshInterval - writeGap)
	}
}

// close writes the final record, after the files that it vouches for.
func (j *journal) close(hurried context.Context) *record.Run {
	j.narrator.close()
	j.mu.Lock()
	j.dropBoard()
	j.abandonTrials()
	j.run.Finish(time.Now().UTC())
	if j.run.Metric != nil {
		j.spool.Put(record.MetricFile, metricText(*j.run.Metric))
	}
	if j.run.Search != nil {
		j.spool.Put(record.SummaryFile, []byte(history.Summary(j.run)))
	}
	j.mu.Unlock()
	run := j.write()
	j.publisher.publish(run)
	j.publisher.close(hurried)
	return run
}

func metricText(value float64) []byte { return []byte(metric.Format(value) + "\n") }
