package wrapper

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"muster/devices"
	"muster/internal/checkpoint"
	"muster/internal/console"
	"muster/internal/proctree"
	"muster/internal/record"
	"muster/reservation"
)

// attempt is one assignment being carried out.
type attempt struct {
	assignment *assignment
	program    *program
	workspace  *workspace
	server     reporter
	port       *reservation.Port

	host        string
	hostsServer bool           // The server runs in this process.
	lone        bool           // No other executor will join.
	log         *logrus.Logger // Also writes to the attempt's logfile, once that is open.

	files  *attemptFiles // nil until they are open.
	result result
}

// run answers the assignment, whatever happens, with Exited and then Done.
func (a *attempt) run() {
	outcome, log := &a.result.outcome, a.log
	outcome.Task = record.Task{Task: a.assignment.Task.String(), Host: a.host, Attempt: a.assignment.Attempt}
	defer func() { a.server.Send(reservation.Report{Done: outcome}) }()

	if err := a.perform(); err != nil {
		if s, stopped := a.assignment.shutdown.why(); stopped {
			a.settleStopped(s, s.Code, "was stopped")
		} else {
			failed := failedToStart(err)
			a.log.Errorf("%s %s", a.assignment.Task, failed.message)
			a.settle(failed)
		}
	}
	if a.files == nil {
		return
	}
	if trial := a.assignment.Trial; trial != nil && (outcome.Status == record.Succeeded || outcome.Status == record.Failed) && !outcome.Started.IsZero() {
		if err := a.files.describeTrial(trial, outcome.Task); err != nil {
			a.log.Warnf("TensorBoard will not list this trial: %v", err)
		}
	}
	if err := a.files.store(outcome.Task); err != nil {
		outcome.Unstored = fmt.Sprintf("could not store all its logs and files: %v", err)
		log.Errorf("%s %s", a.assignment.Task, outcome.Unstored)
	}
}

// perform returns an error if it ran no command.
func (a *attempt) perform() (err error) {
	task, stopping := a.assignment.Assignment, a.assignment.shutdown.begun
	// Peers probe this member's port until it answers, so that comes before
	// anything that can be slow.
	unreachable := task.CheckPeers(stopping, a.port)

	if a.files, err = a.workspace.openAttempt(stopping, task); err != nil {
		return setupError{record.ReasonStore, err}
	}
	a.log = console.Tee(a.log, a.files.logfile)
	if err := a.files.makeScratch(); err != nil {
		a.log.Warnf("no metric can be recorded: %v", err)
	}
	if unreachable != nil {
		return setupError{record.ReasonUnreachable, unreachable}
	}
	if a.files.outputDir, err = a.workspace.openOutput(stopping, a.assignment, a.server); err != nil {
		return setupError{record.ReasonStore, err}
	}

	env, warning := commandEnvironment(a.program.env, task, a.files.paths())
	if warning != "" {
		a.log.Warn(warning)
	}
	env, stopRendezvous, err := joinHorovod(env, task, a.port)
	if err != nil {
		return setupError{record.ReasonUnreachable, err}
	}
	defer stopRendezvous()

	a.server.Send(reservation.Report{Ready: true})
	select {
	case <-a.assignment.start:
	case <-stopping.Done():
	}
	if err := stopping.Err(); err != nil {
		return err
	}
	defer stopAfterTraining(a.assignment, a.files.outputDir, a.workspace.board, a.log)()

	if task.Mode == reservation.Open || task.Task.Role == reservation.TensorBoard {
		a.result.outcome.Started = time.Now()
		<-stopping.Done()
		return stopping.Err()
	}
	return a.train(expandArguments(a.program.argv, a.files.outputDir.Dir(), task.Trial), env)
}

// train runs the command, and leaves none of its processes behind.
func (a *attempt) train(argv, env []string) error {
	task, outcome, shutdown := a.assignment.Assignment, &a.result.outcome, a.assignment.shutdown
	cmd := &command{tree: proctree.Tree{SignalAll: a.program.signalTree}, shutdown: shutdown, grace: a.assignment.grace, log: a.log}

	out := &output{log: a.files.output, giveUp: shutdown.urgent}
	if task.ShowOutput && task.Index == 0 {
		out.relay = startRelay(a.server)
	}
	if err := out.open(a.program.stdout, a.program.stderr); err != nil {
		return err
	}
	defer func() {
		if outcome.Metric, outcome.Metrics = a.files.readMetric(a.log); !outcome.Started.IsZero() {
			a.log.Infof("finished: the command %s; took %s", outcome.Message, console.Duration(outcome.Duration()))
		}
	}()

	usage := devices.Watch(devices.Options{
		Start: proctree.StartHelper, Env: env, Interval: a.program.gpuInterval, Pids: cmd.tree.Pids, Log: a.log, Usage: a.files.usage,
	})
	defer func() { outcome.Usage, _ = json.Marshal(usage.Stop()) }() // Usage is optional.
	defer func() {
		outcome.Tail = out.close()
		if skipped := a.program.stdout.takeSkipped() + a.program.stderr.takeSkipped(); skipped > 0 {
			a.log.Warnf("up to %d bytes of output were not shown, because nothing was reading them; output.log has them", skipped)
		}
	}()

	oom := watchOOM()
	defer oom.stop()

	stopNotices := relayNotices(a.assignment.notices, a.server, a.files, a.log)
	defer stopNotices()

	// The arguments may hold credentials.
	a.log.Infof("started %s (%s) on %s", console.Quote(argv[0]), title(task), a.host)
	stopSignals, err := cmd.start(proctree.Spec{Argv: argv, Env: env, Stdin: a.program.stdin, Stdout: out.stdout, Stderr: out.stderr}, a.assignment.signals)
	if err != nil {
		return err
	}
	outcome.Started = time.Now()
	a.files.outputDir.Started(cmd.tree.Pids, cmd.process.Done())
	defer stopSignals()
	defer watchProgress(task, out, a.files, a.server)()

	var byItself bool
	if byItself, outcome.Lag = cmd.wait(); byItself {
		outcome.Tail = out.tail()
		a.settle(exitedByItself(cmd.process.Wait(), oom.explain(usage.Memory())))
		a.files.outputDir.Seal()
		cmd.stopLeftovers()
		a.files.exit = worth(cmd.process.Wait(), false)
		return nil
	}
	stopNotices() // A SIGTERM handler may look for the notice that caused the stop.
	s, _ := shutdown.why()
	if s.own || !a.lone {
		a.log.Infof("stopping: %s", s.Why)
	}
	a.workspace.spool.Kick() // Whoever is stopping us may kill the whole container next.
	a.files.outputDir.Seal()
	exit := cmd.stop(s.Reason == record.ReasonStalled)
	if a.files.exit = worth(exit, true); s.Reason == "" {
		a.files.exit = checkpoint.Orderly // It was no longer needed.
	} else if cmd.killed {
		a.files.exit = checkpoint.Killed
	}
	a.settleStopped(s, exit.Code, "was stopped, and "+exit.String())
	return nil
}

func (a *attempt) settleStopped(s stop, code int, message string) {
	a.result.signaled = s.own
	a.settle(stoppedBy(s, a.hostsServer, code, message))
}

// settle tells the server how the command ended, so that peers need not wait
// for this member's cleanup.
func (a *attempt) settle(e ending) {
	o := &a.result.outcome
	o.Status, o.Reason, o.ExitCode, o.Message = e.status, e.reason, &e.code, e.message
	o.Finish(time.Now().Add(-o.Lag))
	a.server.Send(reservation.Report{Exited: o})
}

func title(a *reservation.Assignment) string {
	title := a.Task.String()
	if a.Trial != nil {
		title = "trial " + a.Trial.Dir
	}
	if a.Attempt > 1 || a.Mode == reservation.Gang {
		title += fmt.Sprintf(", attempt %d", a.Attempt)
	}
	return title
}
