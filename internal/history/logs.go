package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"muster/internal/blob"
	"muster/internal/record"
)

// LogQuery picks an output.log of a run or a trial.
type LogQuery struct {
	Task    string // Such as worker:1 or worker-1; "" for the lead.
	Attempt int    // 0 for the latest.
	// Follow, unless 0, is how often to look for more, through later attempts
	// too, until the run has ended.
	Follow time.Duration
}

// CopyLog writes a stored log to w, byte for byte.
func CopyLog(ctx context.Context, w io.Writer, run blob.Store, q LogQuery) error {
	var (
		task    string
		attempt = q.Attempt
		offset  int64
		found   bool
	)
	for {
		// The record is read first: if it says ended, what follows is whole.
		r, err := Load(ctx, run, ".")
		if err != nil {
			return err
		}
		last := q.Follow == 0 || !Live(r) && (r.Trial == "" || !r.Finished.IsZero()) // A trial's record is not refreshed.
		if task == "" {
			if task, err = pickTask(ctx, run, r, q.Task); err != nil && last {
				return err
			}
		}
		latest, err := Highest(ctx, run, record.TaskDir(task), record.AttemptPrefix)
		if err != nil {
			return err
		}
		for attempt = cmp.Or(attempt, latest); attempt > 0 && task != ""; attempt, offset = attempt+1, 0 {
			n, err := copyFrom(ctx, w, run, path.Join(record.AttemptDir(task, attempt), record.OutputFile), offset)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if offset, found = offset+n, found || err == nil; q.Attempt != 0 || attempt >= latest {
				break
			}
		}
		if last && !found {
			return fmt.Errorf("%s has no output.log for attempt %d; its latest attempt is %d", task, attempt, latest)
		}
		if last {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(q.Follow):
		}
	}
}

func pickTask(ctx context.Context, run blob.Store, r *record.Run, want string) (string, error) {
	dirs, err := subdirs(ctx, run, record.TasksDir)
	if err != nil {
		return "", err
	}
	if want == "" && len(r.Tasks) > 0 {
		want = r.Tasks[0].Task
	} else if want == "" && len(dirs) > 0 && !r.Finished.IsZero() {
		want = path.Base(dirs[0])
	}
	var names []string
	for _, dir := range dirs {
		name := strings.Replace(path.Base(dir), "-", ":", 1)
		if dir == record.TaskDir(want) {
			return name, nil
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return "", errors.New("no task of this run has started")
	}
	return "", fmt.Errorf("this run has no task %q.\nIts tasks are %s", want, strings.Join(names[:min(len(names), 20)], ", "))
}

func copyFrom(ctx context.Context, w io.Writer, s blob.Store, name string, offset int64) (int64, error) {
	r, err := s.Open(ctx, name, offset)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	return io.Copy(w, r)
}
