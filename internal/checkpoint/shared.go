package checkpoint

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"

	"muster/internal/blob"
	"muster/internal/record"
)

// This file is what points does on a shared directory, where files/ is the
// commands' own output directory, and the captures are the data.

// sharedRole stands for the whole gang, whose files cannot be told apart there.
var sharedRole = role{Lead: true, Trains: true}

func (p *points) newTracker(attempt int) *tracker {
	return &tracker{
		run: p.run, workers: p.Workers, tree: newTree(p.shared), pending: map[string]change{}, send: func(report) {}, noRoom: func() {},
		dataDir: func(round string) string { return dataDir(p.Ledger.Claim(), attempt, round) },
	}
}

// linkRest captures what no round has, by links, which take no room or time.
func (p *points) linkRest(ctx context.Context, t *tracker, exit Exit) (ending, error) {
	jobs := t.rest(func(e entry) string { return path.Join(t.dataDir(lastRound), storedName(e.Name)) })
	err := t.storeRest(ctx, p.worker, jobs)
	return t.ending(exit, jobs), err
}

// catchUpShared judges how files/ differs from the newest point.
func (p *points) catchUpShared(ctx context.Context) error {
	if p.Keep == 0 {
		return p.dropAll(ctx)
	}
	attempt, exit := 0, Orderly
	if open := p.state.Open; open != nil {
		attempt = open.Number
		for _, r := range open.Roles {
			end, err := p.readEnding(ctx, r)
			if err != nil {
				return err
			}
			if r.Trains {
				exit = worse(exit, end.Exit)
			}
		}
	}
	if exit == lost || exit == Stopped { // Nobody saw which files were being written.
		exit = Killed
	}
	t := p.newTracker(attempt)
	all, _, err := t.tree.scan(everything)
	if t.note(differences(p.newest(), all)); len(t.pending) == 0 && p.state.Open == nil && !p.state.Stale && err == nil {
		return nil
	}
	end, linkErr := p.linkRest(ctx, t, exit)
	if err = errors.Join(err, linkErr); err != nil {
		return p.giveUp(ctx, err)
	}
	c := p.judge([]role{sharedRole}, []ending{end})
	if c.rollsBack = exit != Orderly; p.state.Stale { // A rollback was cut short.
		c = commit{last: true, rollsBack: true, why: "they are in no restore point"}
		for _, change := range end.Changes {
			if change.Lead = true; change.hasData() {
				c.rolledBack = append(c.rolledBack, change.entry)
			}
		}
	}
	return p.commit(ctx, attempt, c)
}

// giveUp leaves files/ as it is, with no point to go back to.
func (p *points) giveUp(ctx context.Context, why error) error {
	if ctx.Err() != nil {
		return why
	}
	if !p.gaveUp {
		p.Workers.Log.Warnf("no restore point is kept, so a restart finds %s as it was left: %v", p.shared, why)
	}
	p.gaveUp = true
	return p.dropAll(ctx)
}

func (p *points) dropAll(ctx context.Context) error {
	if len(p.state.Points) == 0 && p.state.Open == nil && !p.gaveUp {
		return nil
	}
	err := p.fence(ctx)
	if err == nil {
		err = p.run.Remove(ctx, record.DataDir) // First, since the disk may be too full for a state.
	}
	if err == nil {
		clear(p.content)
		err = p.update(ctx, func(s *state) { s.Points, s.Open, s.Stale = nil, nil, false })
	}
	return err
}

// intact reports whether no capture of a point has been written through its other name.
func (p *points) intact(point files) bool {
	for _, e := range point {
		if local, _ := p.run.LocalPath(e.Data); e.Linked || e.Data != "" && p.state.Stale {
			if info, err := os.Lstat(local); err != nil || info.Size() != e.Size || e.Linked && info.ModTime().UnixNano() != e.Time {
				return false
			}
		}
	}
	return true
}

// checkLinks retires the points that are no longer whole. The newest matters
// only if files/ is to be brought back to it.
func (p *points) checkLinks(ctx context.Context) error {
	kept := p.state.kept()
	if !p.state.Stale && len(kept) > 0 {
		kept = kept[:len(kept)-1]
	}
	broken := slices.DeleteFunc(kept, func(point keptPoint) bool { return p.intact(p.content[point.Manifest]) })
	if len(broken) == 0 {
		return nil
	}
	newest := p.state.newest()
	return p.update(ctx, func(s *state) {
		for i, point := range s.Points {
			if slices.Contains(broken, point) {
				s.Points[i].Retired, s.Points[i].SetAside = true, point == newest
			}
		}
	})
}

// restoreShared brings files/ back to the newest point. All that this removes
// has another name by now, in unfinished/ or among a retired point's data.
func (p *points) restoreShared(ctx context.Context, rolledBack []entry) error {
	if err := p.fence(ctx); err != nil {
		return err
	}
	suspect := map[string]bool{}
	for _, e := range rolledBack {
		suspect[e.Name] = true
	}
	if err := p.setAsideLogs(ctx); err != nil {
		return err
	}
	staging, _ := p.run.LocalPath(dataDir(p.Ledger.Claim(), 0, "incoming"))
	r := &restorer{run: p.run, dir: p.shared, staging: staging, shared: true}
	return r.restore(ctx, p.worker, p.newest(), suspect)
}

// setAsideLogs takes the logs out of saves that are rolled back, whose directories would mislead the trainer.
func (p *points) setAsideLogs(ctx context.Context) error {
	t := newTree(p.shared)
	_, _, err := t.scan(everything)
	for name := range t.logs {
		if err == nil && p.newest().orphans(name) {
			err = p.setAside(ctx, inFiles(name), foundName(name))
		}
	}
	return err
}

// detach gives a copy to each capture that is still a link to a file which the
// next command may write again. Without room it stays a link, and checkLinks watches it.
func (p *points) detach(ctx context.Context) error {
	known := families{known: p.state.Habits[sharedRole.Writer].Families}
	for _, e := range p.newest() {
		if !e.Linked || known.writtenOnce(e.Name) {
			continue
		}
		data, _ := p.run.LocalPath(e.Data)
		captured, err := os.Lstat(data)
		live, _ := os.Lstat(filepath.Join(p.shared, record.Unescape(e.Name)))
		if err != nil || !os.SameFile(captured, live) || !hasRoom(p.shared, 2*e.Size) {
			continue
		}
		temp := filepath.Join(filepath.Dir(data), blob.TempName())
		if withFile(data, func(f *os.File) error { return copyFile(ctx, p.worker, f, temp, e) }) == nil {
			_ = os.Rename(temp, data)
		}
	}
	return ctx.Err()
}
