package checkpoint

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"muster/internal/retryworker"
)

// follow brings the directory of a running evaluator up to a point. It touches
// only what is missing there, or what muster itself has put there.
func (r *restorer) follow(ctx context.Context, w *retryworker.Worker, point files, writer string, t *tracker) error {
	ours := func(name string) bool {
		return r.unchanged(entry{Name: name, Data: r.have[name].data})
	}
	wanted := func(e entry) bool {
		_, err := os.Lstat(r.path(e))
		return e.Writer != writer && (err != nil || e.Kind != directory && ours(e.Name) && (e.Kind == symlink || !r.unchanged(e)))
	}
	jobs, err := r.fetch(ctx, w, point, wanted)
	if err != nil {
		return err
	}
	t.quietly(func() map[string]bool {
		names := map[string]bool{}
		jobs = slices.DeleteFunc(jobs, func(j *job) bool { return !wanted(j.entry) })
		for _, j := range jobs {
			names[j.Name] = true
		}
		err = r.place(point, jobs)
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(r.have))) {
			if _, kept := point[name]; !kept {
				if isDir := r.have[name].stamp.mode.IsDir(); isDir || ours(name) {
					names[name] = os.Remove(r.path(entry{Name: name})) == nil
				}
				delete(r.have, name)
			}
		}
		return names
	})
	return err
}

// follower fetches each new point in the background. A nil one does nothing.
type follower struct {
	worker    *retryworker.Worker
	pass      retryworker.Pass
	manifest  atomic.Pointer[string]
	last      chan struct{} // Closed when the point that training ended with is known.
	heardLast sync.Once
}

func (m *Member) startFollower() *follower {
	f, shown := &follower{worker: m.spool.Workers().New(), last: make(chan struct{})}, m.opening.Manifest
	f.manifest.Store(&m.opening.Manifest)
	f.pass = func(ctx context.Context) error {
		manifest := *f.manifest.Load()
		if manifest == shown {
			return nil
		}
		point, err := m.readPoint(ctx, manifest)
		if err == nil {
			err = m.restorer.follow(ctx, f.worker, point, m.attempt.Task, m.tracking)
		}
		if err == nil {
			shown = manifest
		} else if manifest != *f.manifest.Load() {
			return f.pass(ctx) // That point may have been retired meanwhile.
		}
		return err
	}
	f.worker.Start(f.pass)
	return f
}

func (f *follower) hear(o order) {
	if f == nil || o.Point == nil {
		return
	}
	f.manifest.Store(o.Point)
	if f.worker.Kick(); o.Last {
		f.heardLast.Do(func() { close(f.last) })
	}
}

func (f *follower) stop() {
	if f != nil {
		f.worker.Stop()
	}
}

// Pull waits until the directory has what the others ended with.
func (m *Member) Pull(ctx context.Context) error {
	if f := m.follower; f != nil {
		m.send(report{Latest: true})
		select {
		case <-f.last:
		case <-ctx.Done():
		}
		if err := f.worker.Await(ctx, f.pass); err != nil {
			return err
		}
	}
	if m.logs == nil {
		return nil
	}
	return m.logs.Pull(ctx)
}
