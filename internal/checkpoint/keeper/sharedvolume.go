package keeper

import (
	"context"
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/layout"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/rounds"
	"muster/internal/checkpoint/watch"
	"muster/internal/data/download"
	"muster/internal/host/proctree"
	"muster/internal/run/record"
)

// sharedVolume is the volume of commands that write straight into the run's files/. The server watches that itself.
type sharedVolume struct {
	points *points
	dir    *layout.SharedDir
	woken  *wokenHosts
	// quietAt is when a member that fell silent has surely stopped its command. It is under the scope's lock.
	quietAt time.Time
}

func (*sharedVolume) forSpares(manifest.Point) string { return "" }

func (v *sharedVolume) guard(ctx context.Context) error { return v.woken.guard(ctx) }

func (v *sharedVolume) newGang(a *attempt) gang {
	return &sharedGang{attempt: a, scope: a.scope, volume: v, exit: checkpoint.Orderly, cut: map[string]bool{}}
}

// catchUp judges files/ before every attempt, since anyone may have written there.
// A rollback that was cut short is finished even if no points are wanted any more.
func (v *sharedVolume) catchUp(ctx context.Context) error {
	if err := v.woken.catchUp(ctx); err != nil {
		return err
	}
	wanted := v.points.config.Keep > 0
	if wanted || v.points.state.Stale {
		if err := v.judge(ctx); err != nil {
			return err
		}
	}
	if wanted {
		return nil
	}
	return v.dropAll(ctx)
}

// judge changes nothing until it has seen all of files/ and captured what is new there.
func (v *sharedVolume) judge(ctx context.Context) error {
	p := v.points
	attempt, last, err := v.lastEnding(ctx)
	if err != nil {
		return err
	}
	exit := last.Exit
	known := p.newest().Map()
	if exit == checkpoint.Orderly && !p.state.Stale {
		spoilt, err := v.dir.Spoilt(p.newest())
		if err != nil {
			return err
		}
		for _, e := range spoilt { // No file looks like this, so each is captured again.
			known[e.Name] = manifest.Entry{Name: e.Name, Size: -1}
		}
	}
	wasLinked, err := v.dir.HasCapturedRest(ctx, attempt)
	if err != nil {
		return err
	}
	var changes []checkpoint.Change
	tracker, err := v.dir.Changed(func(all []checkpoint.Change) []checkpoint.Change {
		changes = watch.Differences(known, all)
		markTables(p.state, changes)
		markOpen(last, changes)
		if wasLinked {
			doubtRenames(changes)
		}
		return changes
	})
	if err != nil {
		return err
	}
	if len(changes) == 0 && p.state.Open == nil && !p.state.Stale {
		return nil
	}

	end, err := v.dir.CaptureRest(ctx, attempt, tracker, exit)
	if err != nil {
		return err
	}
	if p.state.Stale { // A rollback was cut short.
		return p.commit(ctx, attempt, rollBackAll(end, "they are in no restore point"))
	}
	if exit == checkpoint.Killed && proctree.IsOtherBoot(p.state.Open.Boot) {
		return p.commit(ctx, attempt, rollBackAll(end, "their host went down, and may have lost their last bytes"))
	}
	end.Steps = last.Steps
	var members []manifest.Role
	if p.state.Open != nil {
		members = p.state.Open.Roles
	}
	c := p.settle([]manifest.Role{manifest.SharedRole(members)}, []checkpoint.Ending{end})
	c.rollsBack = exit != checkpoint.Orderly || len(c.RolledBack) > 0
	return p.commit(ctx, attempt, c)
}

// lastEnding gives the open attempt, if there is one, with the worst end of its trainers and all that they had open.
func (v *sharedVolume) lastEnding(ctx context.Context) (attempt int, last checkpoint.Ending, err error) {
	open := v.points.state.Open
	if open == nil {
		return 0, checkpoint.Ending{Exit: checkpoint.Orderly}, nil
	}
	last.Exit = checkpoint.Worse(checkpoint.Orderly, checkpoint.Exit(open.Exit))
	for _, role := range open.Roles {
		if !role.Trains || open.Exit != "" {
			continue
		}
		end, err := v.points.readEnding(ctx, role)
		if err != nil {
			return 0, last, err
		}
		last.Exit = checkpoint.Worse(last.Exit, end.Exit)
		last.Open = append(last.Open, end.Open...)
		if role.Lead {
			last.Steps = end.Steps
		} else if len(last.Steps.Recent) == 0 { // The lead was lost with its server, but its peer has made the same.
			last.Steps.Recent = end.Steps.ForLead().Recent
			last.Steps.Absolute = end.Steps.Absolute
		}
		last.Steps.Slowest = min(last.Steps.Slowest, end.Steps.Slowest)
		last.Steps.Weights = last.Steps.Weights.With(end.Steps.Weights)
	}
	if last.Exit == checkpoint.Lost || last.Exit == checkpoint.Stopped { // Nobody saw which files were being written.
		last.Exit = checkpoint.Killed
	}
	return open.Number, last, nil
}

// markOpen marks the files that the commands had open when they were signalled.
func markOpen(last checkpoint.Ending, changes []checkpoint.Change) {
	wasOpen := checkpoint.SetOf(last.Open)
	for i, c := range changes {
		if last.Exit != checkpoint.Orderly && c.HasData() && wasOpen[c.Name] {
			changes[i].Open = true
		}
	}
}

// doubtRenames is for files that a server has linked. Only its ctime shows that a file was renamed into place,
// and so is whole. A link moves that time too.
func doubtRenames(changes []checkpoint.Change) {
	for i := range changes {
		if changes[i].HasData() {
			changes[i].Renamed = false
		}
	}
}

// rollBackAll is the commit that keeps nothing which differs from the newest point.
func rollBackAll(end checkpoint.Ending, why string) commit {
	c := commit{Commit: rounds.Commit{Why: why}, last: true, rollsBack: true}
	for _, change := range end.Changes {
		if change.HasData() {
			e := change.Entry
			e.Lead = true
			c.RolledBack = append(c.RolledBack, e)
		}
	}
	return c
}

// leaveRoom removes the older points if the trainer's next save would not fit beside them. It is a task.
func (v *sharedVolume) leaveRoom(ctx context.Context) error {
	p := v.points
	if download.HasRoom(v.dir.Path(), retention{files: p.Files, sizes: p.sizes}.usualSave(p.state.Points)) {
		return nil
	}
	return p.makeRoom(ctx)
}

// dropAll is for a user who wants no points any more.
func (v *sharedVolume) dropAll(ctx context.Context) error {
	p := v.points
	if len(p.state.Points) == 0 && p.state.Open == nil {
		return nil
	}
	if slices.ContainsFunc(p.state.Kept(), isPinned) {
		return p.dropUnpinned(ctx)
	}
	if err := p.store.Remove(ctx, record.DataDir); err != nil { // First, since the disk may be too full for a state.
		return err
	}
	clear(p.manifests)
	clear(p.sizes)
	return p.Update(ctx, func(s *manifest.State) {
		s.Points = nil
		s.Open = nil
		s.Stale = false
	})
}
