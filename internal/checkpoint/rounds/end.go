package rounds

import (
	"cmp"
	"slices"
	"strings"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

// end takes a member's last word. Its group is settled when all have had theirs.
func (r *Rules) end(m *writer, e checkpoint.Ending) {
	g := m.group
	if g.confirming != nil {
		r.abandon(g, g.confirming)
	}
	if g.uploading != nil && g.uploading.unstored[m] {
		r.abandon(g, g.uploading)
	}
	for _, c := range e.Changes {
		if known, ok := m.pending[c.Key()]; ok && known.Version == c.Version {
			m.pending[c.Key()] = c
		}
	}
	for _, c := range m.pending {
		if c.Unstored() { // Only what reached the store can come back.
			e.Exit = checkpoint.Lost
		}
	}
	m.noteSteps(e.Steps) // A round may take its last save while the others still run.
	e.Changes = nil
	m.ending = &e
	g.frozen = g.frozen || e.Exit != checkpoint.Orderly
	if !g.frozen && g.question != nil {
		r.noteStepped(m)
	}
	r.lookAgain(g)
	if !slices.ContainsFunc(g.members, (*writer).running) {
		r.settle(g)
	}
}

// Settled reports whether the attempt has nothing more to commit.
func (r *Rules) Settled() bool {
	return !slices.ContainsFunc(r.groups, func(g *group) bool { return !g.settled })
}

// settle decides what comes back of a group's last changes.
func (r *Rules) settle(g *group) {
	g.settled = true
	ends := map[string]checkpoint.Ending{}
	for _, m := range g.members {
		ends[m.Writer] = *m.ending
	}
	if slices.ContainsFunc(g.members, func(m *writer) bool { return m.ending.Exit != checkpoint.Orderly }) {
		g.seen.sides.FindHeld(r.now)
	} else {
		clear(g.seen.leftOut) // Everything is kept as it was left.
	}
	evidence, why := g.seen.judge.JudgeEnd(r.now, ends)
	hasFinished := !slices.ContainsFunc(g.members, (*writer).lacksFinished)
	lostPart := slices.IndexFunc(g.members, func(m *writer) bool { return m.isLost() && len(m.finished) > 0 })
	if lostPart >= 0 {
		why = g.members[lostPart].Writer + " was lost"
	}
	last, diverged := r.finishLast(g, evidence, why == "")
	if diverged {
		why = "the weights were NaN"
	}
	standsAlone := why != "" && !diverged && hasFinished && g.seen.judge.StandsAlone(ends)

	accepted := changeSet{}
	var rolledBack []manifest.Entry
	for _, m := range g.members {
		accepted[m] = checkpoint.Changes{}
		for key, c := range m.pending {
			isLast := (why == "" || standsAlone && c.HasData()) && !m.isSide(c) && !m.leavesOut(c.Name)
			isFinished := hasFinished && m.finished[key] == c.Version
			switch {
			case m.isLost():
			case isLast, isFinished, m.keepsSideFile(c):
				accepted[m][key] = c
			case c.HasData():
				e := c.Entry
				e.Writer = m.Writer
				e.Lead = m.Lead
				rolledBack = append(rolledBack, e)
			}
		}
	}

	var save Save
	if hasFinished || why == "" {
		save = g.save
	}
	if why == "" {
		save = merge(save, last)
	}
	c := r.compose(accepted, save)
	slices.SortFunc(rolledBack, func(a, b manifest.Entry) int { return strings.Compare(a.Name, b.Name) })
	c.RolledBack = rolledBack
	c.Why = cmp.Or(why, "they may have been cut short")
	r.out.Commits = append(r.out.Commits, c)
}

func (m *writer) isLost() bool { return m.ending.Exit == checkpoint.Lost }

// lacksFinished reports whether the last finished save can no longer be had from this member.
func (m *writer) lacksFinished() bool {
	for key, version := range m.finished {
		c := m.pending.At(key)
		if c.Kind != manifest.Directory && (c.Version != version || c.Unstored()) || m.isLost() {
			return true
		}
	}
	return false
}

// keepsSideFile reports whether a change is to a side file, and is of use as it stands.
func (m *writer) keepsSideFile(c *checkpoint.Change) bool {
	side, note := m.group.seen.sides.Is(m.file(c.Name))
	mayBeHalfWritten := c.Open || m.ending.Exit == checkpoint.Killed && !c.Renamed && !c.Removed
	return side && c.Kind == manifest.Regular && (!note || !mayBeHalfWritten || m.ending.Exit == checkpoint.Orderly)
}
