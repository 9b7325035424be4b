// Package wrapper is an executor's life: it joins a job, runs one attempt for
// each assignment, and cleans up after every one. Run (here) and attempt.run
// tell the story from top to bottom; each resource is followed by its defer.
package wrapper

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"muster/internal/blob"
	"muster/internal/proctree"
	"muster/internal/record"
	"muster/internal/spool"
	"muster/reservation"
)

// Options describes an executor.
type Options struct {
	Command []string
	Env     []string // For the command, before the cluster's variables.
	Streams

	Dialer      *reservation.Dialer
	Lone        bool // No other executor will join.
	JoinTimeout time.Duration
	Index       int
	Standby     bool
	// UntilEnd makes the exit code say whether the job has ended (0) or needs a
	// replacement for this executor, rather than how the command did.
	UntilEnd  bool
	Advertise string
	Ports     reservation.PortRange

	MaxGrace        time.Duration // Shortens the job's grace.
	SignalTree      bool
	GPUInterval     time.Duration
	Preempt         string
	PreemptEndpoint string
	SpoolParents    []string

	// Store and Spool are set where the server, in this process, has opened the
	// run already. What cannot be stored is then kept in one place.
	Store blob.Store
	Spool *spool.Spool

	Requests <-chan proctree.Request
	// Spooling is told of the executor's own spool, in case this process is killed.
	Spooling func(dir string)
	// Opened, if set, is called once there is an output directory.
	Opened func(runDir, outputDir string)
	Log    *logrus.Logger
}

type executor struct {
	Options
	host           string
	stdout, stderr *terminal
	port           *reservation.Port
	server         *reservation.Client
	inbox          *inbox
	workspace      *workspace // Opened by the first attempt.
	last           *attempt
}

// Run lives an executor's life and returns its exit code. An error is one of
// muster's own, and comes with a code that is not 0.
func Run(o Options) (code int, err error) {
	e := newExecutor(o)
	defer e.inbox.close()

	if e.port, err = o.Ports.Hold(); err != nil {
		return record.OwnError, err
	}
	defer e.port.Release()

	if code, err := e.join(); e.server == nil {
		return code, err
	}
	defer e.inbox.follow(e.server)()
	defer e.watchPreemption()()

	defer func() { // Logs are flushed last, to keep the final lines.
		if closeErr := e.workspace.close(); closeErr != nil {
			code, err = cmp.Or(code, record.OwnError), errors.Join(err, closeErr)
		}
	}()
	for orders := range e.inbox.assignments() {
		e.last = e.newAttempt(orders)
		e.last.run()
	}
	return e.exitCode()
}

// spawn runs work in the background. The function that it returns cancels the
// work and waits for it.
func spawn(work func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (e *executor) exitCode() (int, error) {
	code, err := e.ownCode()
	if _, end, _ := e.inbox.ending(); e.UntilEnd && end.Over {
		return 0, err
	} else if e.UntilEnd {
		return cmp.Or(code, record.OwnError), err
	}
	return code, err
}

// ownCode is the command's code where that tells the truth about this
// executor's part, and otherwise the job's.
func (e *executor) ownCode() (int, error) {
	left, end, lost := e.inbox.ending()
	code := record.OwnError
	switch {
	case left != nil:
		code = left.Code
	case lost != nil:
		return code, lost
	default:
		code = end.Code
	}

	t := e.last
	if t == nil || t.Mode == reservation.Search {
		if left == nil && end.Message != "" && !e.Lone {
			e.Log.Error(end.Message)
		}
		return code, nil
	}
	switch own := t.outcome.Code(); {
	case own != 0:
		return own, nil
	case t.outcome.Unstored != "":
		return record.OwnError, nil
	case t.outcome.Status == record.Succeeded, t.stopped.own:
		return 0, nil
	}
	return code, nil // Stopped for another's sake, which is never a success.
}
