// Package doctor tries a user's command in a scratch run. It starts the command, stops it, starts it again, and
// says whether muster saw its steps, kept its save and saw it resume.
package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"muster/internal/blob"
	"muster/internal/checkpoint/manifest"
	"muster/internal/console"
	"muster/internal/host/environ"
	"muster/internal/host/front"
	"muster/internal/host/proctree"
	"muster/internal/run/record"
)

const (
	poll = 100 * time.Millisecond
	// protectVariable has the Python hook refuse to change a binary file from before the time that it holds.
	protectVariable = "MUSTER_PROTECT_OLDER_THAN"
)

// A Checkup is what to try.
type Checkup struct {
	Command []string
	Env     []string      // For `muster run`, with the user's flags as variables.
	Values  []string      // Of the user's --env, as NAME=VALUE.
	Output  string        // The user's --output, or "".
	Parent  string        // The scratch run goes below this directory.
	Limit   time.Duration // For each of the two starts.
	Log     *logrus.Logger
	Open    func(ctx context.Context, location string) (blob.Store, error)
}

// Run leaves neither the scratch run nor anything in Output behind, unless the command has put an older file there.
func (c Checkup) Run(ctx context.Context) (findings []Finding, err error) {
	cleanOutput, err := c.guard()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(c.Parent, "muster-doctor-")
	if err != nil {
		return nil, fmt.Errorf("%w.\nSet --spool-dir or TMPDIR to a local directory with room for a few saves", err)
	}
	s := scratch{Checkup: c, dir: dir, old: hold(oldSaves(slices.Concat(c.Command, c.Values)), c.Log)}
	defer func() { err = errors.Join(err, s.old.release(), cleanOutput(), os.RemoveAll(dir)) }()
	s.Env = environ.Set(c.Env,
		"MUSTER_LOGDIR="+filepath.Join(dir, "runs"), "MUSTER_APP_ID=doctor", "MUSTER_TENSORBOARD=off",
		protectVariable+"="+strconv.FormatInt(time.Now().UnixNano(), 10))

	c.Log.Infof("starting the command, until it has saved or for %s", console.Duration(c.Limit))
	first, err := s.train(ctx, s.hasSaved(ctx))
	if err != nil {
		return nil, err
	}
	findings = judgeFirst(first, c.Limit, c.Output)
	if failed(findings) {
		return append(findings, notTried), nil
	}

	c.Log.Info("starting it again, to see whether it resumes")
	if first.Status == record.Succeeded { // Trainer and Lightning would begin afresh after a success.
		newest := first.Points[len(first.Points)-1].Number
		if err := s.muster(ctx, "rollback", "1", "--point", strconv.Itoa(newest)); err != nil {
			return nil, err
		}
	}
	second, err := s.train(ctx, func(run *record.Run) bool { return hasShownResuming(run, first) }, "--run-id", "1")
	if err != nil {
		return nil, err
	}
	return append(findings, judgeSecond(second, first)), nil
}

// scratch is the run in which the command is tried.
type scratch struct {
	Checkup
	dir string
	old heldFiles
}

// hasSaved gives a test of whether the first start has shown enough. Trainer and Lightning are asked for a save
// at the first step, since their own may be far off.
func (s *scratch) hasSaved(ctx context.Context) func(*record.Run) bool {
	hasAsked := false
	return func(run *record.Run) bool {
		if run.Step > 0 && !hasAsked && newestSave(run) == nil {
			hasAsked = true
			asking, cancel := context.WithTimeout(ctx, s.Limit)
			defer cancel()
			_ = s.muster(asking, "save", "1") // Any other trainer saves in its own time.
		}
		return hasSurelySaved(run) || alertOf(run, record.AlertStraySave) != ""
	}
}

// train runs the command until its record has shown enough, and then stops it as a scheduler would.
func (s *scratch) train(ctx context.Context, isEnough func(*record.Run) bool, flags ...string) (*record.Run, error) {
	earlier := s.record(ctx)
	process, err := s.start(slices.Concat([]string{"run"}, flags, []string{"--"}, s.Command))
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(s.Limit)
	ticks := time.Tick(poll)
	for isOver := false; !isOver; {
		select {
		case <-process.Done():
			isOver = true
		case <-ctx.Done():
			isOver = true
		case now := <-ticks:
			run := s.record(ctx)
			// A muster that is stopped before its attempt would seem to have refused the command.
			isOutOfTime := now.After(deadline) && run.Attempts > earlier.Attempts
			isOver = s.old.threat() != nil || isOutOfTime || isEnough(run)
		}
	}
	if err := s.stop(process); err != nil {
		return nil, err
	}

	run := s.record(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("interrupted")
	case run.Attempts == earlier.Attempts:
		return nil, s.refusal()
	}
	return run, nil
}

// stop ends a `muster run`. A command that threatens an old checkpoint gets no time to save.
func (s *scratch) stop(process *proctree.Process) (threat error) {
	process.Signal(syscall.SIGTERM)
	ticks := time.Tick(poll)
	for {
		if threat = cmp.Or(threat, s.old.threat()); threat != nil {
			killCommand()
		}
		select {
		case <-process.Done():
			process.Wait()
			return cmp.Or(threat, s.old.threat())
		case <-ticks:
		}
	}
}

// killCommand spares muster's own processes, which then clean up.
func killCommand() {
	self, _ := os.Stat(front.Self) // Without /proc there is no tree either.
	for _, pid := range (proctree.Tree{}).Pids() {
		program, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
		if err != nil || !os.SameFile(program, self) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
		}
	}
}

// muster runs one of muster's commands on the scratch run.
func (s *scratch) muster(ctx context.Context, args ...string) error {
	process, err := s.start(args)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { process.Signal(syscall.SIGTERM) })()
	if process.Wait().Code != 0 {
		return s.refusal()
	}
	return nil
}

// start starts muster. The command's own output is in the run, so only muster's messages are kept.
func (s *scratch) start(args []string) (*proctree.Process, error) {
	messages, err := os.OpenFile(s.messagesFile(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer messages.Close()
	argv := append([]string{"muster"}, args...)
	return proctree.Start(proctree.Spec{Path: front.Self, Argv: argv, Env: s.Env, Stderr: messages})
}

func (s *scratch) messagesFile() string { return filepath.Join(s.dir, "messages") }

// refusal is the error of a muster that did not get as far as the command.
func (s *scratch) refusal() error {
	messages, err := os.ReadFile(s.messagesFile())
	if err != nil {
		return err
	}
	return fmt.Errorf("the scratch run could not go on:\n%s", messages)
}

// record is empty until the run has one. A point that holds only settings, pictures and the like is marked as minor.
func (s *scratch) record(ctx context.Context) *record.Run {
	var run record.Run
	dir := filepath.Join(s.dir, "runs", "doctor", "launcher", "run.1")
	data, err := os.ReadFile(filepath.Join(dir, record.RunFile))
	if err != nil || json.Unmarshal(data, &run) != nil {
		return &record.Run{}
	}
	saves := s.pointsWithSaves(ctx, dir)
	for i, point := range run.Points {
		run.Points[i].Minor = point.Minor || !saves[point.Number]
	}
	return &run
}

// pointsWithSaves gives the numbers of the points in which muster has found something for a script to load.
func (s *scratch) pointsWithSaves(ctx context.Context, dir string) map[int]bool {
	run, err := s.Open(ctx, dir)
	if err != nil {
		return nil
	}
	state, err := manifest.ReadState(ctx, run, "")
	if err != nil {
		return nil
	}
	saves := map[int]bool{}
	for _, point := range state.Points {
		saves[point.Number] = point.Checkpoint != ""
	}
	return saves
}
