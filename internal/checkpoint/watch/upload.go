package watch

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"time"

	"muster/internal/blob"
	"muster/internal/checkpoint"
	"muster/internal/checkpoint/disk"
	"muster/internal/checkpoint/manifest"
	"muster/internal/retry/retryworker"
)

// An upload is the capture and storing of the files that one round wants.
type upload struct {
	tracker  *Tracker
	round    int
	dir      string               // Where its data goes.
	changes  []*checkpoint.Change // Of the captures.
	captures []*capture           // nil once all are stored.
	worker   *retryworker.Worker
	began    time.Time
	needs    int64 // The room for its copies, and for the next save beside them.
	inPlace  bool  // There is no such room, so the command's own files are read.

	captured bool // Only the worker touches this.

	// These are under the tracker's lock.
	result   []outcome // What the keeper has been told is stored.
	over     bool
	released bool
}

// beginUpload is for a caller that holds the lock.
func (t *Tracker) beginUpload(r checkpoint.Round) {
	u := &upload{tracker: t, round: r.Number, worker: t.config.Workers.New(), began: time.Now()}
	u.dir = t.config.DataDir(strconv.Itoa(r.Number))
	var size int64
	for _, want := range r.Wants {
		change := t.pending.At(want.Name)
		if want.Version != 0 && change.Version != want.Version {
			t.config.Send(checkpoint.Report{Void: r.Number})
			return
		}
		if change.Name == "" || !change.HasData() {
			continue
		}
		want.Name = change.Name // The order's own copy of the name can then be freed.
		c := t.newCapture(t.pending[want.Name], want, u.dataOf(change.Name))
		u.captures = append(u.captures, c)
		u.changes = append(u.changes, c.Change)
		size += c.Size
		if !want.Link {
			u.needs += c.Size
		}
		if c.New || c.Renamed { // A file that is overwritten in place needs no room for its next version.
			u.needs += c.Size
		}
	}
	t.noteSecondNames(u.captures)
	if t.upload != nil {
		t.upload.finish()
	}
	t.saveSize = max(size, t.saveSize/2)
	t.config.Sink.plan(u)
	t.upload = u
	u.worker.Start(u.pass)
	u.worker.Kick()
}

func (u *upload) dataOf(name string) string { return path.Join(u.dir, manifest.StoredName(name)) }

func (u *upload) pass(ctx context.Context) error {
	t := u.tracker
	err := u.capture(ctx)
	if err == nil {
		err = t.config.Sink.send(ctx, u)
	}
	if err != nil && !errors.Is(err, disk.ErrChanged) {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case u.over:
	case err != nil:
		u.void()
	default:
		t.longest = max(t.longest, time.Since(u.began))
		u.result = u.stored()
		u.captures = nil // The keeper's work on the report needs their memory.
		t.config.Send(checkpoint.Report{Stored: u.round, Files: u.changesOf(u.result)})
		u.finish()
	}
	return retryworker.ErrFinished
}

// capture secures the files against the trainer's next move. With disk.ErrChanged, the round has come to nothing.
func (u *upload) capture(ctx context.Context) error {
	t := u.tracker
	if u.captured || u.inPlace {
		return nil
	}
	err := t.config.Sink.capture(ctx, u)
	switch {
	case disk.IsFull(err):
		return disk.ErrChanged
	case blob.Permanent(err):
		t.config.Blocked(err)
		return disk.ErrChanged
	case err != nil:
		return err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	// Only the kernel knows of a write that left size and time as they were.
	if err := t.refresh(noticed); err != nil {
		return disk.ErrChanged
	}
	for _, c := range u.captures {
		now := t.pending.At(c.Name)
		rewritten := now.Version != c.Version && !now.Removed && !now.Renamed
		if c.want.Version != 0 && rewritten {
			return disk.ErrChanged
		}
	}
	u.captured = true
	return nil
}

// stored is for an upload whose worker is at rest.
func (u *upload) stored() (outcomes []outcome) {
	if u.captures == nil || !u.captured && !u.inPlace {
		return u.result
	}
	outcomes = slices.Grow(outcomes, len(u.captures))
	for _, c := range u.captures {
		if c.done && c.data != "" {
			outcomes = append(outcomes, c.outcome)
		}
	}
	return outcomes
}

func (u *upload) changesOf(stored []outcome) []*checkpoint.Change {
	changes := make([]*checkpoint.Change, len(stored))
	for i, o := range stored {
		changes[i] = o.storedAs(u.dataOf(o.Name))
	}
	return changes
}

// outdated reports whether the trainer has changed a file since the round asked for it.
func (u *upload) outdated() bool {
	return slices.ContainsFunc(u.captures, func(c *capture) bool {
		return c.want.Version != 0 && u.tracker.pending.At(c.want.Name).Version != c.want.Version
	})
}

// void tells the keeper that an upload has come to nothing.
func (u *upload) void() {
	if !u.over {
		u.tracker.config.Send(checkpoint.Report{Void: u.round})
		u.finish()
	}
}

// finish ends an upload, complete or not, and frees its captures.
func (u *upload) finish() {
	if u.over {
		return
	}
	u.over = true
	u.tracker.cleanups.Go(func() {
		u.worker.Stop()
		u.tracker.config.Sink.free(u)
		u.changes = nil
	})
}
