package wrapper

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"muster/internal/console"
	"muster/internal/proctree"
)

const (
	// signalLag is how long a command that died of a stop signal waits for
	// muster to get the same one, as when systemd or Slurm signals every process.
	signalLag = 200 * time.Millisecond
	// dumpTime bounds the collection of a stalled attempt's stacks.
	dumpTime = 10 * time.Second
)

// program is what the executor runs for each assignment, before its
// placeholders and the cluster's variables are filled in.
type program struct {
	argv, env      []string
	stdin          *os.File
	stdout, stderr *terminal
	signalTree     bool
	gpuInterval    time.Duration
}

// command is the processes of one attempt.
type command struct {
	tree     proctree.Tree
	shutdown *shutdown
	grace    time.Duration
	log      logrus.FieldLogger

	process *proctree.Process // Set by start.
	killed  bool              // Some of them outlasted the grace.
}

// start starts the command, and forwards signals to it until stop is called.
func (c *command) start(spec proctree.Spec, signals <-chan proctree.Request) (stop func(), err error) {
	for len(signals) > 0 {
		<-signals // It would kill a command that has no handler yet.
	}
	if c.process, err = proctree.Start(spec); err != nil {
		return nil, err
	}
	return spawn(func(ctx context.Context) {
		for {
			select {
			case r := <-signals:
				c.process.Signal(r.Signal)
			case <-ctx.Done():
				return
			}
		}
	}), nil
}

// wait reports whether the command ended by itself, before any stop, and for how
// long it held that news back. A peer may have crashed meanwhile, because of it.
func (c *command) wait() (byItself bool, lag time.Duration) {
	select {
	case <-c.shutdown.begun.Done():
		return false, 0
	case <-c.process.Done():
	}
	switch ended := time.Now(); syscall.Signal(c.process.Wait().Code - 128) {
	case syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP:
		select {
		case <-c.shutdown.begun.Done():
		case <-time.After(signalLag):
		}
		s, stopped := c.shutdown.why()
		return !stopped || s.isFailure(), time.Since(ended)
	}
	return true, 0
}

// stop ends a command that is still running.
func (c *command) stop(dumpStacks bool) proctree.Exit {
	if dumpStacks {
		ctx, cancel := context.WithTimeout(context.Background(), dumpTime)
		c.tree.DumpPythonStacks(ctx, func(pid int) { c.log.Infof("writing the stacks of Python process %d to output.log", pid) })
		cancel()
	}
	c.stopTree()
	select {
	case <-c.process.Done():
		return c.process.Wait()
	default: // It outlived SIGKILL, and stopTree has said so.
		return proctree.Exit{Code: 128 + int(syscall.SIGKILL), Signal: syscall.SIGKILL}
	}
}

// stopLeftovers follows a command that ended by itself.
func (c *command) stopLeftovers() {
	if left := len(c.tree.Pids()); left > 0 {
		c.log.Infof("stopping what the command left running (processes: %d)", left)
	}
	c.stopTree()
}

// stopTree gives the tree the grace to end, or what a stop has left of it.
func (c *command) stopTree() {
	grace, cancel := context.WithTimeout(c.shutdown.expired, c.grace)
	defer cancel()
	since := time.Now()
	var err error
	if c.killed, err = c.tree.Stop(grace); err != nil {
		c.log.Warn(err)
	} else if c.killed {
		c.log.Infof("killed the processes that were still running %s after SIGTERM", console.Duration(time.Since(since)))
	}
}
