package wrapper

import (
	"context"
	"encoding/json"
	"fmt"
	"syscall"
	"time"

	"muster/devices"
	"muster/internal/console"
	"muster/internal/proctree"
	"muster/internal/record"
	"muster/reservation"
)

const (
	// signalLag is how long a command that died of a stop signal waits for
	// muster to get the same one, as when systemd or Slurm signals every process.
	signalLag = 200 * time.Millisecond
	// dumpTime bounds the collection of a stalled attempt's stacks.
	dumpTime = 10 * time.Second
)

// train runs the command, and leaves none of its processes behind.
func (t *attempt) train() error {
	tree := proctree.Tree{SignalAll: t.e.SignalTree}

	out, err := t.openOutput()
	if err != nil {
		return err
	}
	defer t.sayFinished()
	defer t.readMetric()

	usage := devices.Watch(devices.Options{
		Start: proctree.StartHelper, Env: t.env, Interval: t.e.GPUInterval, Pids: tree.Pids, Log: t.log, Usage: t.usage,
	})
	defer func() { t.outcome.Usage, _ = json.Marshal(usage.Stop()) }() // Usage is optional.
	defer t.closeOutput(out)

	oom := watchOOM()
	defer oom.stop()

	stopNotices := t.relayNotices()
	defer stopNotices()

	for len(t.signals) > 0 {
		<-t.signals // It would kill a command that has no handler yet.
	}
	t.sayStarted()
	command, err := proctree.Start(proctree.Spec{Argv: t.argv(), Env: t.env, Stdin: t.e.Stdin, Stdout: out.stdout, Stderr: out.stderr})
	if err != nil {
		return err
	}
	t.outcome.Started = time.Now()
	defer t.forwardSignals(command)()
	defer t.watchProgress(out)()

	if !t.wait(command) {
		stopNotices() // A SIGTERM handler may look for the notice that caused the stop.
		t.stopCommand(tree, command)
		return nil
	}
	t.outcome.Tail = out.tail()
	t.settleExit(command.Wait(), oom, usage)
	if left := len(tree.Pids()); left > 0 {
		t.log.Infof("stopping what the command left running (processes: %d)", left)
	}
	t.sweep(tree)
	return nil
}

func (t *attempt) forwardSignals(command *proctree.Process) (stop func()) {
	return spawn(func(ctx context.Context) {
		for {
			select {
			case r := <-t.signals:
				command.Signal(r.Signal)
			case <-ctx.Done():
				return
			}
		}
	})
}

// wait reports whether the command ended by itself, before any stop.
func (t *attempt) wait(command *proctree.Process) bool {
	select {
	case <-t.halt.begun.Done():
		return false
	case <-command.Done():
	}
	switch ended := time.Now(); syscall.Signal(command.Wait().Code - 128) {
	case syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP:
		select {
		case <-t.halt.begun.Done():
		case <-time.After(signalLag):
		}
		t.outcome.Lag = time.Since(ended) // A peer may have crashed meanwhile, because of this.
		s, stopped := t.halt.why()
		return !stopped || s.isFailure()
	}
	return true
}

func (t *attempt) settleExit(exit proctree.Exit, oom *oomWatch, usage *devices.Monitor) {
	switch {
	case exit.Code == 0:
		t.settle(record.Succeeded, "", 0, exit.String())
	// A shell passes on its child's SIGKILL as the same code.
	case exit.Code == 128+int(syscall.SIGKILL) && oom.justKilled():
		t.settle(record.Failed, record.ReasonOOM, exit.Code, oom.describe(usage.Memory()))
	case exit.Signal != 0:
		t.settle(record.Failed, record.ReasonSignal, exit.Code, exit.String())
	default:
		t.settle(record.Failed, record.ReasonExit, exit.Code, exit.String())
	}
}

// stopCommand is the stop sequence.
func (t *attempt) stopCommand(tree proctree.Tree, command *proctree.Process) {
	s, _ := t.halt.why()
	if s.own || !t.e.Lone {
		t.log.Infof("stopping: %s", s.Why)
	}
	// Whoever is stopping us may kill the whole container next.
	t.e.workspace.spool.Kick()
	if s.Reason == record.ReasonStalled {
		ctx, cancel := context.WithTimeout(context.Background(), dumpTime)
		tree.DumpPythonStacks(ctx, func(pid int) { t.log.Infof("writing the stacks of Python process %d to output.log", pid) })
		cancel()
	}
	t.sweep(tree)

	exit := proctree.Exit{Code: 128 + int(syscall.SIGKILL), Signal: syscall.SIGKILL}
	select {
	case <-command.Done():
		exit = command.Wait()
	default: // It outlived SIGKILL, and sweep has said so.
	}
	t.settleStopped(s, exit.Code, "was stopped, and "+exit.String())
}

// sweep gives the tree the grace to end, or what a stop has left of it.
func (t *attempt) sweep(tree proctree.Tree) {
	grace, cancel := context.WithTimeout(t.halt.expired, min(t.Grace, t.e.MaxGrace))
	defer cancel()
	since := time.Now()
	if killed, err := tree.Stop(grace); err != nil {
		t.log.Warn(err)
	} else if killed {
		t.log.Infof("killed the processes that were still running %s after SIGTERM", console.Duration(time.Since(since)))
	}
}

func (t *attempt) title() string {
	title := t.Task.String()
	if t.Trial != nil {
		title = "trial " + t.Trial.Dir
	}
	if t.Attempt > 1 || t.Mode == reservation.Gang {
		title += fmt.Sprintf(", attempt %d", t.Attempt)
	}
	return title
}

// sayStarted names the program but not its arguments, which may hold credentials.
func (t *attempt) sayStarted() {
	t.log.Infof("started %s (%s) on %s", console.Quote(t.argv()[0]), t.title(), t.e.host)
}

func (t *attempt) sayFinished() {
	if o := t.outcome; !o.Started.IsZero() {
		t.log.Infof("finished: the command %s; took %s", o.Message, console.Duration(o.Duration()))
	}
}
