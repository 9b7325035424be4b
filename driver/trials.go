package driver

import (
	"fmt"
	"path"
	"time"

	"muster/internal/console"
	"muster/internal/history"
	"muster/internal/metric"
	"muster/internal/record"
	"muster/internal/search"
	"muster/reservation"
)

// earlyTrials is how many of a search's first trials must all fail for it to
// give up. They are the first to start rather than to end, because a few bad
// points fail long before any good one finishes.
const earlyTrials = 5

// trials feeds a search to the rules, and its results to the record.
type trials struct {
	*journal
	search   *search.Search
	attempts map[string]int    // Of trials that an earlier start of the run left unfinished.
	dirs     map[string]string // By key, while their files may yet be dropped.

	started     int
	early       map[string]bool // The first to start, until they fail.
	firstFailed *reservation.Verdict
	succeeded   int
	scored      int
}

func newTrials(j *journal, earlier []history.Entry) *trials {
	config := *j.o.Search
	config.Seed = j.run.Search.Seed
	s, _ := search.New(config) // newRecord has checked it.
	t := &trials{journal: j, search: s, attempts: map[string]int{}, dirs: map[string]string{}, early: map[string]bool{}}
	for _, entry := range earlier {
		switch run := entry.Run; {
		case run == nil:
			j.o.Log.Warnf("trial %s will run again: %v", entry.Dir, entry.Err)
		case run.Status == record.Succeeded:
			s.Remember(path.Base(entry.Dir), run.Metric)
			t.score(entry.Dir, run)
		case run.Status == record.Failed && config.Method == "evolution" && earlier[0].Scored():
			// A result now would change every generation that was bred since.
			s.Remember(path.Base(entry.Dir), nil)
			j.run.Search.Failed++
		default:
			t.attempts[entry.Dir] = run.Attempts
		}
	}
	t.progress()
	j.o.Log.Infof("%s search: %d trials, seed %d", config.Method, j.run.Search.Total, config.Seed)
	if t.succeeded > 0 {
		j.o.Log.Infof("trials that are done and will not run again: %d", t.succeeded)
	}
	return t
}

func (t *trials) Next() (search.Trial, int, bool) {
	trial, ok := t.search.Next()
	if ok && t.attempts[trial.Dir] == 0 { // One that failed before is no news.
		if t.started++; t.started <= earlyTrials {
			t.early[trial.Dir] = true
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress()
	return trial, t.attempts[trial.Dir], ok
}

func (t *trials) Done() bool { return t.search.Done() }

func (t *trials) progress() { t.run.Search.Done, t.run.Search.Total = t.search.Progress() }

func (t *trials) Report(trial search.Trial, v reservation.Verdict, value *float64) *reservation.Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.trialSheet(trial, time.Now().UTC())
	s.run.Metric, s.run.ExitCode = value, new(v.Code)
	if v.Cause == nil && value == nil && t.run.Search.Method != "list" {
		v = reservation.Verdict{Code: 1, Cause: &record.Cause{
			Task: s.tasks[0].Task, Host: s.tasks[0].Host, Reason: record.ReasonExit,
			Message: "the command exited with code 0 but gave no metric.\nHave it write one number to the file named by MUSTER_METRIC_FILE",
		}}
	}
	t.endTrial(trial.Dir, v)

	result := "done"
	if v.Cause != nil {
		result = "failed: " + console.Line(v.Cause.Message)
		t.run.Search.Failed++
		delete(t.early, trial.Dir)
		if t.firstFailed == nil {
			t.firstFailed = &v
		}
	} else if t.score(trial.Dir, s.run); value != nil {
		result = "metric " + metric.Format(*value)
	}
	update := t.search.Report(trial, value)
	t.progress()
	if t.run.Best != nil {
		result += "; best so far " + metric.Format(t.run.Best.Metric)
	}
	t.o.Log.Infof("trial %d of %d (%s): %s", t.run.Search.Done, t.run.Search.Total, history.Params(s.run.Params), result)
	t.apply(update)

	if t.succeeded == 0 && (t.search.Done() || t.started >= earlyTrials && len(t.early) == 0) {
		cause := *t.firstFailed.Cause
		cause.Message = fmt.Sprintf("all %d trials so far have failed. The first: %s", t.run.Search.Failed, cause.Message)
		return &reservation.Verdict{Code: t.firstFailed.Code, Cause: &cause}
	}
	return nil
}

func (t *trials) apply(update search.Update) {
	for _, g := range update.Generations {
		if g.Best != nil {
			t.o.Log.Infof("generation %d: best %s, average %s", g.Number, history.Metric(g.Best), history.Metric(g.Average))
		}
	}
	for _, key := range update.Beaten {
		if dir, ok := t.dirs[key]; ok {
			t.spool.Delete(path.Join(dir, record.FilesDir))
			delete(t.dirs, key)
		}
	}
}

// score counts a trial that succeeded into the best, worst and average.
func (t *trials) score(dir string, trial *record.Run) {
	t.succeeded++
	if t.o.DropBeaten {
		t.dirs[path.Base(dir)] = dir
	}
	if trial.Metric == nil {
		return
	}
	t.scored++
	run, this := t.run, &record.Scored{Params: trial.Params, Metric: *trial.Metric, Trial: dir}
	// Ties go by name, so that the order of finishing decides nothing.
	if b := run.Best; b == nil || t.search.Better(this.Metric, b.Metric) || this.Metric == b.Metric && dir < b.Trial {
		run.Best, run.Metric, run.Params = this, trial.Metric, trial.Params
	}
	if w := run.Worst; w == nil || t.search.Better(w.Metric, this.Metric) || this.Metric == w.Metric && dir < w.Trial {
		run.Worst = this
	}
	average := this.Metric
	if n := float64(t.scored); run.Average != nil {
		average = *run.Average + (this.Metric/n - *run.Average/n) // A sum could overflow.
	}
	run.Average = &average
}

func (j *journal) trialSheet(trial search.Trial, now time.Time) *sheet {
	if j.trials[trial.Dir] == nil {
		j.trials[trial.Dir] = &sheet{tasks: make([]record.Task, 1), run: &record.Run{
			Format: record.Format, AppID: j.run.AppID, Kind: j.run.Kind, ID: j.run.ID, Trial: trial.Dir, Status: record.Running,
			Params: trial.Point.JSON(), Span: record.Span{Started: now},
		}}
	}
	return j.trials[trial.Dir]
}

func (j *journal) applyToTrial(e reservation.Event) {
	s := j.trialSheet(*e.Trial, e.Time)
	if s.apply(0, e); e.Kind == reservation.Assigned {
		j.spool.Put(path.Join(e.Trial.Dir, record.RunFile), record.Encode(s.snapshot(e.Time)))
	}
}

func (j *journal) endTrial(dir string, v reservation.Verdict) {
	s, now := j.trials[dir], time.Now().UTC()
	delete(j.trials, dir)
	s.settle(v)
	s.run.Finish(now)
	if s.run.Metric != nil {
		j.spool.Put(path.Join(dir, record.MetricFile), metricText(*s.run.Metric))
	}
	j.spool.Put(path.Join(dir, record.RunFile), record.Encode(s.snapshot(now)))
}

// abandonTrials closes the records of trials that the search's end cut short.
func (j *journal) abandonTrials() {
	for dir := range j.trials {
		j.endTrial(dir, reservation.StoppedBy("the search ended", record.OwnError))
	}
}
