package wrapper

import (
	"errors"
	"path"
	"time"

	"github.com/sirupsen/logrus"

	"muster/internal/proctree"
	"muster/internal/record"
	"muster/reservation"
)

// attempt is one assignment being carried out.
type attempt struct {
	*orders
	e   *executor
	dir string         // Its directory in the run.
	log *logrus.Logger // Also writes to the attempt's logfile, once that is open.
	env []string

	*stage // nil until it is set up.

	outcome reservation.Outcome
	stopped stop // Zero unless a stop is what ended it.
}

// failure is an error that ends an attempt before its command runs.
type failure struct {
	reason record.Reason
	code   int
	error
}

func (e *executor) newAttempt(o *orders) *attempt {
	t := &attempt{orders: o, e: e, log: e.Log, dir: record.AttemptDir(o.Task.String(), o.Attempt)}
	if o.Trial != nil {
		t.dir = path.Join(o.Trial.Dir, t.dir)
	}
	t.outcome.Task = record.Task{Task: o.Task.String(), Host: e.host, Attempt: o.Attempt}
	return t
}

// run answers the assignment, whatever happens, with Exited and then Done.
func (t *attempt) run() {
	defer func() { t.e.server.Send(reservation.Report{Done: &t.outcome}) }()
	defer t.store()

	if err := t.perform(); err != nil {
		t.settleUnstarted(err)
	}
}

func (t *attempt) perform() error {
	// Peers probe this member's port until it answers, so that comes before
	// anything that can be slow.
	unreachable := t.CheckPeers(t.halt.begun, t.e.port)

	if err := t.setStage(); err != nil {
		return failure{record.ReasonStore, record.OwnError, err}
	}
	if unreachable != nil {
		return failure{record.ReasonUnreachable, record.OwnError, unreachable}
	}
	if err := t.files.Pull(t.halt.begun); err != nil {
		return failure{record.ReasonStore, record.OwnError, err}
	}

	stopRendezvous, err := t.prepareEnvironment()
	if err != nil {
		return failure{record.ReasonUnreachable, record.OwnError, err}
	}
	defer stopRendezvous()

	t.e.server.Send(reservation.Report{Ready: true})
	select {
	case <-t.start:
	case <-t.halt.begun.Done():
	}
	if err := t.halt.begun.Err(); err != nil {
		return err
	}
	defer t.awaitFinale()()

	if t.Mode == reservation.Open || t.Task.Role == reservation.TensorBoard {
		t.outcome.Started = time.Now()
		<-t.halt.begun.Done()
		return t.halt.begun.Err()
	}
	return t.train()
}

// settleUnstarted gives the outcome of an attempt that ran no command.
func (t *attempt) settleUnstarted(err error) {
	if s, stopped := t.halt.why(); stopped {
		t.settleStopped(s, s.Code, "was stopped")
		return
	}
	f := failure{record.ReasonExit, record.OwnError, err}
	if exec, ok := errors.AsType[*proctree.ExecError](err); ok {
		f.code = exec.Code
	}
	errors.As(err, &f)
	message := f.Error()
	if f.reason == record.ReasonExit {
		message = "could not start: " + message
	}
	t.log.Errorf("%s %s", t.Task, message)
	t.settle(record.Failed, f.reason, f.code, message)
}

func (t *attempt) settleStopped(s stop, code int, how string) {
	t.stopped = s
	status, reason := s.status(t.e.Dialer.InProcess())
	if status == record.Succeeded {
		code, how = 0, "was stopped: "+s.Why
	}
	t.settle(status, reason, code, how)
}

// settle tells the server how the command ended, so that peers need not wait
// for this member's cleanup.
func (t *attempt) settle(status record.Status, reason record.Reason, code int, message string) {
	o := &t.outcome
	o.Status, o.Reason, o.ExitCode, o.Message = status, reason, &code, message
	o.Finish(time.Now().Add(-o.Lag))
	t.e.server.Send(reservation.Report{Exited: o})
}
