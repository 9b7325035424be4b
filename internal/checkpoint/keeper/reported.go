package keeper

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"muster/internal/blob"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/resume"
	"muster/internal/checkpoint/rounds"
	"muster/internal/retry"
	"muster/internal/run/event"
	"muster/internal/run/record"
)

// This file keeps what Trainer and Lightning report of their saves. It is stored with the points, and at once,
// because a save on a shared directory can outlive the server that heard of it.

const (
	maxReportedFile = 1 << 20
	savePoll        = 50 * time.Millisecond
)

// reportedSaves is an attempt's part of that. It is under the scope's lock.
type reportedSaves struct {
	unstored  resume.Reports
	latest    manifest.Reported
	reporting bool // The trainer is at work, and saves regularly.
	succeeded int  // How many members have.
}

func (a *attempt) observeSaves(e event.Event) {
	switch d := e.Detail.(type) {
	case event.SaveReported:
		a.hearOfSaves(d)
	case event.Finished:
		if d.Outcome.Status == record.Succeeded && a.byPlace[e.Member.Place].role.Trains {
			a.saves.succeeded++
		}
		a.noteSuccess()
	}
}

func (a *attempt) hearOfSaves(d event.SaveReported) {
	s := a.scope
	switch {
	case d.Thread != nil:
		a.step(*d.Thread)
	case d.Save != nil:
		a.saves.latest = *d.Save
		a.saves.latest.Attempt = a.number
		a.saves.unstored = append(a.saves.unstored, a.saves.latest)
		s.queue(a.storeReported)
		a.step(rounds.Reported{Save: a.saves.latest})
	case d.Reporting != nil:
		a.saves.reporting = *d.Reporting
	default:
		s.queue(func(ctx context.Context) error {
			return s.points.setReported(ctx, a.number, s.points.reported().Withdrawing(d.Repeated))
		})
	}
}

// reportsAllSaves reports whether changes that the trainer has not reported are known to be no save.
func (r reportedSaves) reportsAllSaves() bool { return r.reporting && r.latest.Number > 0 }

// weighByReports lets the hook decide whether a commit is a save, where it knows better than sizes do.
func (p *points) weighByReports(attempt int, c commit) commit {
	c.isReported = p.reported().Cover(c.Files.Minus(p.newest()), attempt)
	if c.reportsAllSaves && !c.isReported {
		c.Save.Unproven = true
		c.Save.Ended = 0
	}
	return c
}

// storeReported is a task. It takes all that have come, so a slow store does not fall behind a quick trainer.
func (a *attempt) storeReported(ctx context.Context) error {
	s := a.scope
	s.mu.Lock()
	taken := slices.Clone(a.saves.unstored)
	s.mu.Unlock()
	for i := range taken {
		taken[i].After = s.points.state.Highest
	}
	if err := s.points.setReported(ctx, a.number, s.points.reported().With(taken)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a.saves.unstored = a.saves.unstored[len(taken):]
	return nil
}

// noteSuccess follows the end of each member, and the attempt's last commit, which come in any order.
// If all have succeeded, their last save is for no restart.
func (a *attempt) noteSuccess() {
	if a.rules == nil || !a.rules.Settled() {
		return
	}
	trainers := 0
	for _, s := range a.seats {
		if s.role.Trains {
			trainers++
		}
	}
	if a.saves.succeeded != trainers {
		return
	}
	p := a.scope.points
	a.scope.queue(func(ctx context.Context) error {
		all := slices.Clone(p.reported())
		if i := all.Newest(p.withFiles(p.state.Newest())); i >= 0 {
			all[i].Final = true
			return p.setReported(ctx, 0, all)
		}
		return nil
	})
}

func (p *points) reported() resume.Reports { return p.state.Reported }

func (p *points) withFiles(point manifest.Point) resume.Point {
	return resume.Point{Number: point.Number, Files: p.Files(point)}
}

// setReported stores the reports that are still needed, unless the state has just those.
func (p *points) setReported(ctx context.Context, attempt int, all resume.Reports) error {
	var kept []resume.Point
	for _, point := range p.state.Kept() {
		kept = append(kept, p.withFiles(point))
	}
	all = all.Needed(kept, attempt)
	if slices.Equal(all, p.reported()) {
		return nil
	}
	return p.updateWithRoom(ctx, func(s *manifest.State) { s.Reported = all })
}

// inheritReported comes before an attempt. It takes what a lead could no longer tell an earlier server, and
// forgets the saves that were rolled back.
func (p *points) inheritReported(ctx context.Context, lead string) error {
	all := p.reported()
	if attempt := p.state.Newest().Attempt; attempt > 0 && p.config.Ledger.Claim() > 1 {
		var left resume.Reports
		err := blob.ReadJSON(ctx, p.store.Run, manifest.ReportedFile(lead, attempt), maxReportedFile, &left)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrInvalid) {
			return err
		}
		for i := range left {
			left[i].After = p.state.Newest().Number - 1 // Only the attempt's end can hold what was not told.
		}
		all = all.With(left)
	}
	return p.setReported(ctx, 0, all)
}

// AwaitSave waits until the run has a point with the save that its trainer has last reported, and gives its number.
// It fails with a Refusal if there will be none.
func (k *Keeper) AwaitSave(ctx context.Context) (int, error) {
	s := k.existing("")
	if s == nil {
		return 0, ErrEnded
	}
	s.mu.Lock()
	a := s.attempt
	keepsPoints := a != nil && a.rules != nil
	var save manifest.Reported
	if keepsPoints {
		save = a.saves.latest
	}
	s.mu.Unlock()
	if !keepsPoints {
		return 0, Refusal("the trainer has saved, but this run makes no restore points.\nLeave out --keep-points 0")
	}
	for {
		found := make(chan int, 1)
		s.mu.Lock()
		isOver := s.attempt != a || a.rules.Settled()
		s.queue(func(context.Context) error {
			if newest := s.points.withFiles(s.points.state.Newest()); s.points.reported().Holds(newest, save) {
				found <- newest.Number
			}
			close(found)
			return nil
		})
		s.mu.Unlock()
		select {
		case point, isHeld := <-found:
			if isHeld {
				return point, nil
			}
		case <-s.closed.Done():
			return 0, ErrEnded
		case <-ctx.Done():
		}
		if isOver {
			return 0, Refusal("the trainer has saved, but its attempt ended before that became a restore point")
		}
		if !retry.Sleep(ctx, savePoll) {
			return 0, ctx.Err()
		}
	}
}
