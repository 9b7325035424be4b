package rounds

import (
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/judge"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// overdue is when the changes will have waited so long that the user should hear of it. It is zero if there are none.
func (g *group) overdue() time.Time {
	if unsaved := g.seen.journal.Unsaved; len(unsaved) > 0 {
		return unsaved[0].Began.Add(judge.MaxLongQuiet)
	}
	return time.Time{}
}

// neverRestsTogether reports whether writers that have never saved together have kept each other from a point for long.
func (g *group) neverRestsTogether() bool {
	if slices.ContainsFunc(g.seen.judge.Known, func(s manifest.Save) bool { return len(s.Parts) > 1 }) {
		return false
	}
	writers := map[string]bool{}
	var began, busyUntil time.Time
	for _, w := range g.seen.journal.Unsaved {
		if w.Open {
			continue
		}
		if len(writers) > 0 && w.Began.Sub(busyUntil) >= judge.MinLongQuiet {
			return false
		}
		writers[w.Writer] = true
		began = moment.Earliest(began, w.Began)
		busyUntil = moment.Later(busyUntil, w.At)
	}
	return len(writers) > 1 && busyUntil.Sub(began) > judge.MaxLongQuiet/2
}

// noteOverdue warns of what holds the point back. Members that have never saved together are judged one by one.
func (r *Rules) noteOverdue(g *group, why string) {
	if len(g.members) == 1 || r.hasMarkers || !g.neverRestsTogether() {
		if !g.warned {
			r.warn("changes in the output directory are in no restore point yet: " + why)
		}
		g.warned = true
		return
	}
	if g.uploading != nil {
		return // Its release has the group judged again.
	}
	r.warn("the executors' files are never all at rest together: " + why + ".\n" +
		"Each executor's saves are now kept separately, so a restore point may hold different steps of theirs")
	members := g.members
	for i, m := range members {
		own := &group{members: []*writer{m}, seen: newObserver(r.config, r.stored), due: r.now.Add(newsTime)}
		own.seen.noteChanges(r.now, m.Writer, 0, checkpoint.Copies(m.pending.Sorted()))
		if i == 0 {
			own.abandoned = g.abandoned
			*g = *own
		} else {
			m.group = own
			r.groups = append(r.groups, own)
		}
	}
}
