package rounds

import (
	"iter"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/compose"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/naming"
)

// A Commit is work for the store, to be done in order.
type Commit struct {
	Round    int                // 0 at the end of an attempt.
	Files    *manifest.Snapshot // The new point; nil if there is none.
	SideOnly bool               // The commit changes only files that hold up no save, or removes some.
	Save     Save               // The newest that it adds.
	Moved    int                // The version of the lead's last rename that the point has.
	Past     []manifest.Save

	Garbage    []int            // Rounds whose data may go.
	Superseded []string         // Data that may go.
	RolledBack []manifest.Entry // Files for unfinished/.
	Why        string           // Why the files were rolled back.
}

// changeSet is some changes of each writer, by key.
type changeSet map[*writer]checkpoint.Changes

func (set changeSet) versions() map[*writer]map[string]int {
	versions := map[*writer]map[string]int{}
	for m, changes := range set {
		versions[m] = make(map[string]int, len(changes))
		for key, c := range changes {
			versions[m][key] = c.Version
		}
	}
	return versions
}

// compose makes the next point: the newest one, plus some changes that hold a save.
func (r *Rules) compose(changes changeSet, save Save) Commit {
	c := Commit{SideOnly: true, Save: save, Past: r.groups[0].seen.past()}
	var shares []compose.Share
	for _, m := range r.members {
		if len(changes[m]) == 0 {
			continue
		}
		sorted := changes[m].Sorted()
		for _, change := range sorted {
			m.forget(change)
			if m.Trains && !change.Removed && change.Kind != manifest.Directory && !m.isSide(change) {
				c.SideOnly = false
			}
		}
		labelled := m.labelled(sorted, save.NewNames)
		shares = append(shares, compose.Share{Role: m.Role, LastSaved: save.Last[m.Writer], Changes: labelled})
	}
	result := r.builder.Add(shares)
	c.Files = result.Files
	c.Moved = result.Moved
	c.Superseded = result.Superseded
	return c
}

// labelled yields copies of some changes that say what the judge has found of their files.
func (m *writer) labelled(changes []*checkpoint.Change, newNames bool) iter.Seq[checkpoint.Change] {
	return func(yield func(checkpoint.Change) bool) {
		for _, c := range changes {
			change := *c
			change.Side = m.isSide(c)
			change.Once = m.isWrittenOnce(c, newNames)
			if !yield(change) {
				return
			}
		}
	}
}

// forget follows a change that a point has taken.
func (m *writer) forget(c *checkpoint.Change) {
	if m.pending.At(c.Key()).Version <= c.Version {
		delete(m.pending, c.Key())
	}
	if m.finished[c.Key()] <= c.Version {
		delete(m.finished, c.Key())
	}
}

func (m *writer) isWrittenOnce(c *checkpoint.Change, newNames bool) bool {
	return c.HasData() && c.New && !m.isSide(c) && naming.IsWrittenOnce(c.Name, newNames)
}
