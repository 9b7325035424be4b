package rounds

import (
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// This file decides when side files are stored. Each is stored whole, so the larger it is, the more rarely.

const (
	// pausePerEntry keeps a progress file from having a large point's work done each interval.
	pausePerEntry    = time.Millisecond
	pausePerMegabyte = time.Second
)

func (m *writer) isSide(c *checkpoint.Change) bool {
	side, _ := m.group.seen.sides.Is(m.file(c.Name))
	return side && c.Kind == manifest.Regular
}

// storeSideFiles begins a round for the side files alone, once an interval.
func (r *Rules) storeSideFiles(g *group) {
	if g.uploading != nil {
		return
	}
	earliest := g.lastPoint.Add(max(r.config.Interval, time.Duration(r.builder.Point().Len())*pausePerEntry))
	var next time.Time
	for _, m := range g.members {
		for _, c := range m.pending {
			if m.isSide(c) {
				next = moment.Earliest(next, moment.Later(earliest, m.sideDue[c.Name]))
			}
		}
	}
	if next.After(r.now) {
		g.due = moment.Earliest(g.due, next)
	} else if !next.IsZero() {
		r.beginRound(g, "", true)
	}
}

// takesSideFile reports whether a round stores a side file, and if so sets its next turn.
// A save always takes a database or a buffer along, but does not wait for a large log.
func (r *Rules) takesSideFile(m *writer, c *checkpoint.Change, minor bool) bool {
	goesWithSave := !minor && c.Format != checkpoint.Text
	if m.sideDue[c.Name].After(r.now) && !goesWithSave {
		return false
	}
	delete(m.sideDue, c.Name)
	if megabytes := c.Size >> 20; megabytes > 0 {
		m.sideDue[c.Name] = r.now.Add(time.Duration(megabytes) * pausePerMegabyte)
	}
	return true
}
