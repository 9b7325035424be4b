package wrapper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"

	"muster/internal/console"
	"muster/internal/metric"
	"muster/internal/record"
	"muster/internal/spool"
)

// stage is the files of one attempt.
type stage struct {
	files         *spool.Mirror
	output, usage *spool.Log
	logfile       *sharedLog
	scratch       string // For files that are not stored; "" if there is no room anywhere.
}

func (t *attempt) setStage() (err error) {
	e := t.e
	if e.workspace == nil {
		if e.workspace, err = e.openWorkspace(t.halt.begun, t.Assignment, t.dir); err != nil {
			return err
		}
	}
	w := e.workspace
	s := &stage{files: w.files}
	if t.Trial != nil {
		if s.files, err = w.spool.Mirror(path.Join(t.Trial.Dir, record.FilesDir), spool.MirrorOptions{Lead: true}); err != nil {
			return fmt.Errorf("cannot make the trial's output directory: %w", err)
		}
	}
	s.output = w.spool.Log(path.Join(t.dir, record.OutputFile))
	s.usage = w.spool.Log(path.Join(t.dir, record.UsageFile))
	s.logfile = &sharedLog{Log: w.spool.Log(path.Join(t.dir, record.LogFile))}
	t.stage, t.log = s, console.Tee(e.Log, s.logfile)

	// Beside a local store's files, a full spool disk cannot fail the command's
	// write of its metric.
	scratch, local := w.store.LocalPath(path.Join(t.dir, ".scratch"))
	if !local {
		scratch = filepath.Join(w.spool.Dir(), "scratch", "attempt")
	}
	if err := os.MkdirAll(scratch, 0o777); err != nil {
		t.log.Warnf("no metric can be recorded: %v", err)
	} else {
		s.scratch = scratch
	}
	return nil
}

// scratchFile is where a file for the command goes.
func (s *stage) scratchFile(name, otherwise string) string {
	if s.scratch == "" {
		return otherwise
	}
	return filepath.Join(s.scratch, name)
}

func (s *stage) metricFile() string { return s.scratchFile("metric", os.DevNull) }
func (s *stage) preemptFile() string {
	return s.scratchFile("preempt.json", os.DevNull+"/preempt.json")
}

func (t *attempt) readMetric() {
	if t.scratch == "" {
		return
	}
	var err error
	if t.outcome.Metric, t.outcome.Metrics, err = metric.Read(t.metricFile()); err != nil {
		t.log.Warn(err)
	}
}

// store uploads all that the attempt produced. result.json goes last, so its
// presence means that the logs beside it are whole.
func (t *attempt) store() {
	if t.stage == nil {
		return
	}
	w, ctx := t.e.workspace, context.Background()
	pushFiles := t.files.Push
	if t.Trial != nil {
		pushFiles = t.files.Close
		if err := t.describeTrial(); err != nil {
			t.log.Warnf("TensorBoard will not list this trial: %v", err)
		}
	}
	_ = os.RemoveAll(t.scratch)                                    // A leftover is harmless.
	_, _, _ = t.output.Close(), t.usage.Close(), t.logfile.Close() // Flush says what is missing.

	var filesErr error
	var pushing sync.WaitGroup
	pushing.Go(func() { filesErr = pushFiles(ctx) })
	err := w.spool.Flush(ctx)
	pushing.Wait()
	err = errors.Join(err, filesErr)
	w.spool.Put(path.Join(t.dir, record.ResultFile), record.Encode(t.outcome.Task))
	if err == nil {
		err = w.spool.Flush(ctx)
	}
	if err != nil {
		t.outcome.Unstored = fmt.Sprintf("could not store all its logs and files: %v", err)
		t.e.Log.Errorf("%s %s", t.Task, t.outcome.Unstored)
	}
}

// sharedLog is a log that the command appends to as well.
type sharedLog struct {
	*spool.Log
	mu   sync.Mutex
	ours int64
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ours += int64(len(p))
	return l.Log.Write(p)
}

// theirs is how much the command has appended. muster's own lines about GPUs
// are no sign of progress.
func (l *sharedLog) theirs() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	info, err := os.Stat(l.Path())
	if err != nil {
		return 0
	}
	return max(info.Size()-l.ours, 0)
}
