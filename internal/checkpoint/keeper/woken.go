package keeper

import (
	"context"
	"fmt"
	"slices"
	"time"

	"muster/internal/blob"
	"muster/internal/checkpoint"
	"muster/internal/checkpoint/layout"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/recovery"
	"muster/internal/checkpoint/waking"
	"muster/internal/checkpoint/watch"
	"muster/internal/console"
	"muster/internal/retry/beat"
	"muster/internal/run/record"
)

const (
	noticePoll       = 500 * time.Millisecond
	remoteNoticePoll = 5 * time.Second
	// savesAhead is how many saves a host that was given up may be ahead of the point that the run went on from.
	// Its command lives for moments when it wakes, so it writes no later ones.
	savesAhead = 3
)

// wokenHosts keeps a shared directory safe from the hosts that were given up and may wake. Its methods are for tasks.
type wokenHosts struct {
	scope  *scope
	points *points
	dir    *layout.SharedDir // nil where the points' data is uploaded, and so out of the commands' reach.

	retrains bool // An attempt was stopped for a notice that is yet to be acted on.

	savesToDetach int                // How many more saves a woken command may write again under the same names.
	detached      *manifest.Snapshot // The last point that has been seen to.
	lastSaved     time.Time          // When its save was made.
}

// expect follows a host's being given up for silence.
func (w *wokenHosts) expect() {
	if w.points.config.Keep > 0 {
		w.savesToDetach = savesAhead
		w.detached = w.points.newest()
		w.beginListening()
	}
}

func (w *wokenHosts) beginListening() {
	w.points.state.Silenced = true // The commit that closes the attempt stores this.
	if !w.scope.listening.Swap(true) {
		go w.listen()
	}
}

// catchUp comes before files/ is judged. An attempt that is still open may have a host that is only frozen.
func (w *wokenHosts) catchUp(ctx context.Context) error {
	p := w.points
	notices, err := waking.Read(ctx, p.store.Run)
	if err != nil {
		return err
	}
	switch {
	case p.config.Keep == 0:
		return w.dismiss(ctx, notices)
	case p.state.Open != nil:
		w.expect()
	case p.state.Silenced:
		w.beginListening()
	}
	return w.putBack(ctx, notices)
}

func (w *wokenHosts) dismiss(ctx context.Context, notices []waking.Notice) error {
	for _, n := range notices {
		if err := w.points.store.Remove(ctx, n.File); err != nil {
			return err
		}
	}
	return nil
}

// listen has each notice acted on soon, though no commit may come for long. It is no task.
func (w *wokenHosts) listen() {
	s := w.scope
	for s.closed.Err() == nil {
		if notices, _ := waking.Read(s.closed, w.points.store.Run); len(notices) > 0 { // The next look tries again.
			s.mu.Lock()
			if len(s.tasks) == 0 {
				s.queue(w.guard)
			}
			s.mu.Unlock()
		}
		select {
		case <-beat.Next(blob.PollInterval(w.points.store.Run, noticePoll, remoteNoticePoll)):
		case <-s.closed.Done():
		}
	}
}

// guard acts on any notices, and keeps the newest point out of reach of the hosts that have yet to wake.
func (w *wokenHosts) guard(ctx context.Context) error {
	p := w.points
	if !w.scope.listening.Load() {
		return nil
	}
	notices, err := waking.Read(ctx, p.store.Run)
	if err != nil {
		return err
	}
	if p.state.Open == nil {
		err = w.putBack(ctx, notices)
	} else {
		err = w.restart(ctx, notices)
	}
	if err != nil {
		return err
	}
	return w.detach(ctx)
}

// detach copies what the newest point holds by links to files that a woken command may write in place.
func (w *wokenHosts) detach(ctx context.Context) error {
	p := w.points
	newest := p.newest()
	if newest == w.detached || w.dir == nil {
		return nil
	}
	if err := w.dir.Detach(ctx, newest.Minus(w.detached), w.savesToDetach > 0); err != nil {
		return err
	}
	w.detached = newest
	if point := p.state.Newest(); !point.Minor && !point.Saved.Equal(w.lastSaved) {
		w.lastSaved = point.Saved
		w.savesToDetach--
	}
	return nil
}

// restart ends the running attempt, since files/ cannot be put back beneath its commands.
func (w *wokenHosts) restart(ctx context.Context, notices []waking.Notice) error {
	p := w.points
	for _, n := range notices {
		if n.OnlySideFiles(p.newest()) {
			if err := p.store.Remove(ctx, n.File); err != nil {
				return err
			}
			continue
		}
		for _, number := range []int{n.Sure, n.Before} {
			if trusted := waking.Trusted(p.state.Kept(), number).Number; !slices.Contains(p.trusted, trusted) {
				p.trusted = append(p.trusted, trusted)
			}
		}
		why := describeWaking(n)
		if p.config.Restart != nil && p.config.Restart(p.scope, p.state.Open.Number, why) {
			w.retrains = true
		}
	}
	return nil
}

func describeWaking(n waking.Notice) string {
	return fmt.Sprintf("%s woke after it had been given up, and its command may have written to the shared directory",
		console.Line(n.Host))
}

// putBack gives up the points that may hold a woken command's writes, and brings files/ back to the newest
// of the rest. No command may be running. If an attempt is open, judging it finishes the work.
func (w *wokenHosts) putBack(ctx context.Context, notices []waking.Notice) error {
	if len(notices) == 0 {
		return nil
	}
	p := w.points
	suspects := waking.Suspects(notices, p.state.Kept(), p.Files, w.retrains)
	atRest := p.state.Open == nil && !p.state.Stale
	if atRest && len(suspects) == 0 && w.dir != nil {
		if err := w.keepUsersChanges(ctx, notices); err != nil {
			return err
		}
	}
	if err := p.updateWithRoom(ctx, func(s *manifest.State) { recovery.GiveUp(s, suspects) }); err != nil {
		return err
	}
	if p.state.Open == nil {
		if err := p.tidy(ctx, 0, commit{}); err != nil {
			return err
		}
	}
	if err := w.dismiss(ctx, notices); err != nil {
		return err
	}
	for _, n := range notices {
		p.config.Workers.Log.Warnf("%s.\nfiles/ goes back to %s, and whatever differed is kept in %s",
			describeWaking(n), describePoint(p.state.Newest()), p.store.Run.URI(record.UnfinishedDir))
	}
	p.trusted = nil
	w.retrains = false
	return nil
}

func describePoint(point manifest.Point) string {
	if point.Number == 0 {
		return "how it began"
	}
	return fmt.Sprint("restore point ", point.Number)
}

// keepUsersChanges makes a point of what has changed in files/ under the names that no notice has.
func (w *wokenHosts) keepUsersChanges(ctx context.Context, notices []waking.Notice) error {
	p := w.points
	var names []string
	for _, n := range notices {
		names = append(names, n.Names...)
	}
	suspect := checkpoint.SetOf(names)
	var changes []checkpoint.Change
	tracker, err := w.dir.Changed(func(all []checkpoint.Change) []checkpoint.Change {
		changes = watch.Differences(p.newest().Map(), all)
		changes = slices.DeleteFunc(changes, func(c checkpoint.Change) bool { return suspect[c.Name] })
		return changes
	})
	if err != nil || len(changes) == 0 {
		return err
	}
	end, err := w.dir.CaptureRest(ctx, 0, tracker, checkpoint.Orderly)
	if err != nil {
		return err
	}
	return p.commit(ctx, 0, p.settle([]manifest.Role{manifest.SharedRole(nil)}, []checkpoint.Ending{end}))
}
