package wrapper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"muster/internal/blob"
	"muster/internal/record"
	"muster/internal/spool"
	"muster/reservation"
	"muster/store"
	"muster/tensorboard"
)

// visiblePatience is how long a run may take to appear, as on NFS.
const visiblePatience = 2 * time.Second

var errOtherRun = errors.New("another run is at that path")

// workspace is what an executor keeps from one attempt to the next: its way to
// the store, its copy of the run's files, and TensorBoard.
type workspace struct {
	store     blob.Store
	spool     *spool.Spool
	files     *spool.Mirror // In a search, only what TensorBoard reads; else nil.
	stopBoard func()
	// noBoard is closed when this executor has no TensorBoard, or no longer.
	noBoard chan struct{}
	shared  bool // The stored and the spool are the server's to close.
}

// openWorkspace also starts TensorBoard, if this executor has it.
func (e *executor) openWorkspace(ctx context.Context, a *reservation.Assignment, attemptDir string) (_ *workspace, err error) {
	w := &workspace{store: e.Store, spool: e.Spool, shared: e.Spool != nil, stopBoard: func() {}, noBoard: make(chan struct{})}
	if !w.shared {
		if w.store, err = openRun(ctx, a, attemptDir); err != nil {
			return nil, err
		}
		parents := slices.Clone(e.SpoolParents)
		if dir, ok := w.store.LocalPath(attemptDir); ok {
			parents = append(parents, dir) // It may be the only writable mount.
		}
		w.spool = spool.New(w.store, spool.Options{Parents: parents, Interval: a.SyncInterval, Patience: a.UploadTimeout, Log: e.Log})
		e.Spooling(w.spool.Dir())
	}

	board := e.hostsBoard(a)
	switch {
	case a.Mode != reservation.Search:
		follow := a.Mode == reservation.Gang && (board || a.Task.Role == reservation.Evaluator)
		w.files, err = w.spool.Mirror(record.FilesDir, spool.MirrorOptions{Lead: a.Index == 0, Follow: follow})
	case board:
		w.files, err = w.spool.Mirror(".", spool.MirrorOptions{Follow: true, Only: tensorboard.IsEventFile})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make the output directory: %w.\nSet --spool-dir to a writable directory", err), w.close())
	}
	if e.Opened != nil {
		e.Opened(a.RunDir, w.files.Dir())
	}
	if board {
		w.stopBoard = e.startBoard(a, w)
	} else {
		close(w.noBoard)
	}
	return w, nil
}

// openRun makes sure that this host sees the run and may write to it.
func openRun(ctx context.Context, a *reservation.Assignment, attemptDir string) (blob.Store, error) {
	stored, err := store.Open(ctx, a.RunDir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the run at %s: %w", a.RunDir, err)
	}
	if err := awaitRun(ctx, stored, a); err != nil {
		_ = stored.Close()
		return nil, fmt.Errorf("cannot see the run at %s: %w.\nUse a --logdir that every host shares, such as hdfs://", a.RunDir, err)
	}
	if err := stored.MkdirAll(ctx, attemptDir); err != nil {
		_ = stored.Close()
		return nil, fmt.Errorf("cannot write to the run at %s: %w.\nRun executors as a user who may, or choose another --logdir", a.RunDir, err)
	}
	return stored, nil
}

// awaitRun retries through a short outage of the store.
func awaitRun(ctx context.Context, stored blob.Store, a *reservation.Assignment) error {
	for since := time.Now(); ; {
		err := seeRun(ctx, stored, a.Instance)
		patience := a.UploadTimeout
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, errOtherRun) {
			patience = visiblePatience
		}
		if err == nil || time.Since(since) > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(patience / 10):
		}
	}
}

func seeRun(ctx context.Context, stored blob.Store, instance string) error {
	if _, local := stored.LocalPath(record.RunFile); !local {
		_, err := stored.Stat(ctx, record.RunFile)
		return err
	}
	// Each host may have a run of its own at the same local path.
	r, err := stored.Open(ctx, record.RunFile, 0)
	if err != nil {
		return err
	}
	defer r.Close()
	head, err := io.ReadAll(io.LimitReader(r, 256))
	if err == nil && !bytes.Contains(head, []byte(instance)) {
		return errOtherRun
	}
	return err
}

// close may be called on nil.
func (w *workspace) close() error {
	if w == nil {
		return nil
	}
	if w.stopBoard(); w.shared {
		return nil
	}
	defer w.store.Close()
	return w.spool.Close(context.Background())
}
