package rounds

import (
	"cmp"
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

// Settle judges a whole attempt from its members' stored endings, for a server that did not see it.
func (r *Rules) Settle(endings []checkpoint.Ending) (all Commit) {
	now := time.Unix(0, 0) // The moment at which the commands ended.
	for i, end := range endings {
		m := r.members[i]
		if len(end.Steps.Recent) > 0 {
			m.group.seen.noteFirstStep(m.Writer, 0)
		}
		r.weights.Note(i, end.Steps.Weights)
	}
	for _, c := range inOrderOfAge(endings) {
		r.now = now.Add(-c.age)
		r.absorb(r.members[c.member], checkpoint.Report{Changes: []checkpoint.Change{*c.Change}})
	}
	for _, g := range r.groups {
		g.frozen = true // The changes are not those of one moment until all are in.
	}
	for i, end := range endings {
		for _, c := range r.Step(now, Message{From: i, Report: checkpoint.Report{End: &end}}).Commits {
			if c.Files != nil {
				all.Files = c.Files
				all.Save = merge(all.Save, c.Save)
			}
			if len(c.RolledBack) > 0 {
				all.Why = c.Why
			}
			all.Past = c.Past
			all.RolledBack = append(all.RolledBack, c.RolledBack...)
			all.Superseded = append(all.Superseded, c.Superseded...)
		}
	}
	return all
}

// An agedChange was made some time before its member's command ended.
type agedChange struct {
	*checkpoint.Change
	member int
	age    time.Duration
}

// inOrderOfAge puts the members' changes in one order. Their clocks differ, but their commands ended together.
func inOrderOfAge(endings []checkpoint.Ending) (all []agedChange) {
	for member, end := range endings {
		var made int64
		first := len(all)
		for _, c := range end.Changes {
			made = max(made, c.Changed)
			all = append(all, agedChange{c, member, time.Duration(-made)})
		}
		for i := first; i < len(all); i++ {
			all[i].age += time.Duration(max(made, end.Signalled))
		}
	}
	slices.SortStableFunc(all, func(a, b agedChange) int { return cmp.Compare(b.age, a.age) })
	return all
}

// Uncommitted leaves out of an ending's changes those that a point took before their member could hear of
// it. named tells the data of the kept points, and moved the version of the lead's last rename that they have.
func Uncommitted(changes []*checkpoint.Change, named func(data string) bool, moved int) []*checkpoint.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c *checkpoint.Change) bool {
		return named(c.Data) || c.Kind == manifest.Moved && c.Version <= moved
	})
}
