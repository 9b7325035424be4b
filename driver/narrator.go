package driver

import (
	"fmt"
	"strings"

	"muster/internal/console"
	"muster/internal/history"
	"muster/internal/record"
	"muster/reservation"
)

// chattyLimit is the most tasks for which each gets its own lines.
const chattyLimit = 32

// narrator says on the server's stderr what happens to the job.
type narrator struct {
	Options
	lone   bool
	output *prefixer
}

func newNarrator(o Options) *narrator { return &narrator{Options: o, lone: o.Listener == nil} }

func (n *narrator) tell(e reservation.Event) {
	switch size := n.Config.Shape.Size(); e.Kind {
	case reservation.Joined:
		if !n.Nearby && size <= chattyLimit {
			n.Log.Infof("%s joined from %s (%s)", e.Task, e.Host, e.Text)
		}
	case reservation.Refused:
		n.Log.Warnf("refused an executor on %s: %s", e.Host, e.Text)
	case reservation.Left, reservation.Lost:
		n.Log.Warnf("%s on %s is gone: %s", e.Task, e.Host, e.Text)
	case reservation.Waiting:
		n.Log.Info(e.Text)
	case reservation.Started:
		if !n.Nearby && e.Trial == nil {
			n.Log.Infof("attempt %d has started", e.Attempt)
		}
	case reservation.Noticed, reservation.Withdrawn:
		n.Log.Warnf("%s on %s: %s", e.Task, e.Host, e.Text)
	case reservation.Silent:
		n.Log.Warn(e.Text)
	case reservation.Stopping:
		if !n.Nearby && e.Trial == nil {
			n.Log.Infof("stopping attempt %d (%s)", e.Attempt, strings.TrimSpace(e.Cause.Task+" "+string(e.Cause.Reason)))
		}
	case reservation.Restart:
		n.Log.Warnf("attempt %d did not finish: %s%s", e.Attempt, history.Explain(e.Cause, !n.lone), e.Text)
	case reservation.Board:
		if !n.Nearby && e.Text != "" {
			n.Log.Infof("TensorBoard is at %s", console.Line(e.Text))
		}
	case reservation.Output:
		n.show(e)
	}
}

func (n *narrator) show(e reservation.Event) {
	if n.Output == nil {
		return
	}
	if n.output == nil {
		n.output = &prefixer{screen: &screen{out: n.Output}, task: e.Task, clean: true}
	}
	_, _ = n.output.Write([]byte(e.Text)) // It never fails.
}

func (n *narrator) close() {
	if n.output != nil {
		n.output.Close()
	}
}

// sayVerdict is the last thing that a job prints.
func (j *Job) sayVerdict(run *record.Run) {
	lone := j.o.Listener == nil
	text := fmt.Sprintf("run %d %s after %s", run.ID, run.Status, console.Duration(run.Duration()))
	if run.Attempts > 1 && run.Search == nil {
		text += fmt.Sprintf(" and %d attempts", run.Attempts)
	}
	if run.Metric != nil && run.Search == nil {
		text += ", with metric " + history.Metric(run.Metric)
	}
	if run.Cause != nil {
		text += ": " + history.Explain(run.Cause, !lone || run.Search != nil)
	} else {
		text += "\n"
	}
	if run.Search != nil {
		text += history.Summary(run)
	} else if !lone && len(run.Tasks) > 0 {
		text += taskTable(run) + "training took " + history.Seconds(run.TrainingSeconds)
		if run.EvaluationSeconds > 0 {
			text += ", evaluation " + history.Seconds(run.EvaluationSeconds)
		}
		text += "\n"
	}
	if run.Status == record.Preempted && j.o.Resume != nil {
		text += "To resume: " + j.o.Resume(run.AppID, run.ID)
	}
	if run.Cause != nil {
		j.o.Log.Error(text)
	} else {
		j.o.Log.Info(text)
	}
}

// taskTable shows a large job's first tasks, and the one that is to blame.
func taskTable(run *record.Run) string {
	var shown []record.Task
	for i, task := range run.Tasks {
		if i < chattyLimit || run.Cause != nil && task.Task == run.Cause.Task {
			shown = append(shown, task)
		}
	}
	table := history.TaskTable(shown)
	if more := len(run.Tasks) - len(shown); more > 0 {
		table += fmt.Sprintf("and %d more; see `muster show`\n", more)
	}
	return table
}
