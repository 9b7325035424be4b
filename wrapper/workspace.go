package wrapper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/sirupsen/logrus"

	"muster/internal/blob"
	"muster/internal/record"
	"muster/internal/spool"
	"muster/reservation"
)

// workspace is what an executor keeps from one attempt to the next: its way to
// the store, its copy of the run's files, and TensorBoard. The first attempt opens it.
type workspace struct {
	store  blob.Store
	spool  *spool.Spool
	shared bool // The store and the spool are the server's, which opened them and will close them.
	board  *boardHost
	log    logrus.FieldLogger

	spoolParents []string
	onSpool      func(dir string)               // May be nil.
	onOpen       func(runDir, outputDir string) // May be nil.

	isOpen bool
	files  *spool.Mirror // In a search, only what TensorBoard reads, or nil.
}

// openAttempt opens an attempt's logs and its output directory.
func (w *workspace) openAttempt(ctx context.Context, a *reservation.Assignment) (_ *attemptFiles, err error) {
	dir := record.AttemptDir(a.Task.String(), a.Attempt)
	if a.Trial != nil {
		dir = path.Join(a.Trial.Dir, dir)
	}
	if !w.isOpen {
		if err := w.open(ctx, a, dir); err != nil {
			return nil, err
		}
	}
	mirror := w.files
	if a.Trial != nil {
		if mirror, err = w.spool.Mirror(path.Join(a.Trial.Dir, record.FilesDir), spool.MirrorOptions{Lead: true}); err != nil {
			return nil, fmt.Errorf("cannot make the trial's output directory: %w", err)
		}
	}
	// Beside a local store's files, a full spool disk cannot fail the command's
	// write of its metric.
	scratch, local := w.store.LocalPath(path.Join(dir, ".scratch"))
	if !local {
		scratch = filepath.Join(w.spool.Dir(), "scratch", "attempt")
	}
	return &attemptFiles{
		spool: w.spool, dir: dir, scratch: scratch, mirror: mirror, ownsMirror: a.Trial != nil,
		output: w.spool.Log(path.Join(dir, record.OutputFile)), usage: w.spool.Log(path.Join(dir, record.UsageFile)),
		logfile: &sharedLog{Log: w.spool.Log(path.Join(dir, record.LogFile))},
	}, nil
}

// open also starts TensorBoard, if this executor has it.
func (w *workspace) open(ctx context.Context, a *reservation.Assignment, attemptDir string) (err error) {
	if !w.shared {
		if w.store, err = openRun(ctx, a, attemptDir); err != nil {
			return err
		}
		parents := slices.Clone(w.spoolParents)
		if dir, ok := w.store.LocalPath(attemptDir); ok {
			parents = append(parents, dir) // It may be the only writable mount.
		}
		w.spool = spool.New(w.store, spool.Options{Parents: parents, Interval: a.SyncInterval, Patience: a.UploadTimeout, Log: w.log})
		if w.onSpool != nil {
			w.onSpool(w.spool.Dir())
		}
	}

	board := w.board.wanted(a)
	switch {
	case a.Mode != reservation.Search:
		follow := a.Mode == reservation.Gang && (board || a.Task.Role == reservation.Evaluator)
		w.files, err = w.spool.Mirror(record.FilesDir, spool.MirrorOptions{Lead: a.Index == 0, Follow: follow})
	case board:
		w.files, err = w.spool.Mirror(".", spool.MirrorOptions{Follow: true, Only: record.IsEventFile})
	}
	if err != nil {
		return errors.Join(fmt.Errorf("cannot make the output directory: %w.\nSet --spool-dir to a writable directory", err), w.closeSpool())
	}
	if w.isOpen = true; w.onOpen != nil && w.files != nil {
		w.onOpen(a.RunDir, w.files.Dir())
	}
	w.board.start(board, a.Address, w.files, w.spool)
	return nil
}

func (w *workspace) close() error {
	if !w.isOpen {
		return nil
	}
	w.board.stop()
	return w.closeSpool()
}

func (w *workspace) closeSpool() error {
	if w.shared {
		return nil
	}
	defer w.store.Close()
	return w.spool.Close(context.Background())
}
