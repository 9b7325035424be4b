package rounds

import (
	"slices"
	"strings"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

type roundState struct {
	number    int
	unscanned map[*writer]bool
	unstored  map[*writer]bool
	asked     map[*writer]bool           // For files.
	changes   changeSet                  // What its point will add, until it is committed.
	taken     map[*writer]map[string]int // Then their versions, by key.
	evidence  manifest.Evidence
	save      Save // The newest that it takes, once it is confirmed.
	minor     bool // It has only side files.
	committed bool // It has gone to the store.
}

func (r *Rules) beginRound(g *group, evidence manifest.Evidence, minor bool) {
	r.rounds++
	rd := &roundState{
		number: r.rounds, evidence: evidence, minor: minor,
		unscanned: map[*writer]bool{}, unstored: map[*writer]bool{}, asked: map[*writer]bool{},
	}
	if g.uploading == nil { // Otherwise the round only finds that the save has finished.
		g.uploading = rd
		rd.changes = changeSet{}
	}
	newNames := g.seen.makesNewNames()
	for _, m := range g.members {
		var wants []checkpoint.Want
		if g.uploading == rd {
			rd.changes[m], wants = r.wanted(m, minor, newNames)
		}
		if len(wants) > 0 {
			rd.unstored[m] = true
			rd.asked[m] = true
		}
		if m.running() && !minor {
			rd.unscanned[m] = true
		}
		if rd.unstored[m] || rd.unscanned[m] {
			r.send(m, checkpoint.Order{Round: &checkpoint.Round{Number: rd.number, Wants: wants}})
		}
	}
	if !minor {
		g.confirming = rd
	}
	if !minor && len(rd.unscanned) == 0 {
		r.confirm(g)
	}
	r.commitIfStored(g)
}

// wanted gives the changes for a round, and the files that the member has to upload for it.
func (r *Rules) wanted(m *writer, minor, newNames bool) (checkpoint.Changes, []checkpoint.Want) {
	var wants []checkpoint.Want
	changes := checkpoint.Changes{}
	for key, c := range m.pending {
		side := m.isSide(c)
		switch {
		case minor && !side, m.leavesOut(c.Name):
		case !c.HasData() || c.Data != "":
			changes[key] = new(*c) // The change itself would keep its whole report in memory beside the stored files.
		case side && !r.takesSideFile(m, c, minor):
		case side:
			_, note := m.group.seen.sides.Is(m.file(c.Name))
			wants = append(wants, checkpoint.Want{Name: c.Name, Open: !note})
		default:
			changes[key] = c
			wants = append(wants, checkpoint.Want{Name: c.Name, Version: c.Version, Link: m.isWrittenOnce(c, newNames)})
		}
	}
	slices.SortFunc(wants, func(a, b checkpoint.Want) int { return strings.Compare(a.Name, b.Name) })
	return changes, wants
}

func (r *Rules) send(m *writer, o checkpoint.Order) {
	r.out.Orders = append(r.out.Orders, Delivery{m.number, o})
}

// confirm takes the changes so far for a finished save: nobody saw a difference.
func (r *Rules) confirm(g *group) {
	rd := g.confirming
	save, vetoed := r.finish(g, r.now, rd.evidence)
	if vetoed {
		r.abandon(g, rd)
		return
	}
	g.confirming = nil
	g.warned = false
	if save.Small && save.Evidence == manifest.Step {
		g.notBefore = r.now.Add(smallSavePause)
	}
	g.save = merge(g.save, save)
	if rd == g.uploading {
		rd.save = g.save
	}
	for _, m := range g.members {
		m.finished = map[string]int{}
		for key, c := range m.pending {
			if !m.isSide(c) && !c.TouchOnly() && !m.leavesOut(c.Name) {
				m.finished[key] = c.Version
			}
		}
	}
	for _, m := range g.members {
		r.absorb(m)
	}
	r.lookAgain(g)
	r.commitIfStored(g)
}

func (r *Rules) noteStored(g *group, m *writer, uploaded []*checkpoint.Change) {
	rd := g.uploading
	for _, c := range uploaded {
		rd.changes[m][c.Key()] = c
	}
	for _, c := range rd.changes[m] {
		if c.HasData() && c.Data == "" {
			r.abandon(g, rd)
			return
		}
	}
	delete(rd.unstored, m)
	r.commitIfStored(g)
}

func (r *Rules) commitIfStored(g *group) {
	rd := g.uploading
	if rd == nil || rd.committed || rd == g.confirming || len(rd.unstored) > 0 {
		return
	}
	rd.committed = true
	g.lastPoint = r.now
	c := r.compose(rd.changes, rd.save)
	c.Round = rd.number
	rd.taken = rd.changes.versions()
	rd.changes = nil // Storing the point needs their memory.
	if !rd.minor {
		if !g.hasFinished() {
			g.save = Save{}
		}
		// A member that has ended may have taken a file from one of these rounds.
		if !slices.ContainsFunc(g.members, func(m *writer) bool { return !m.running() }) {
			c.Garbage = g.abandoned
			g.abandoned = nil
		}
	}
	r.out.Commits = append(r.out.Commits, c)
}

// abandon gives up a round.
func (r *Rules) abandon(g *group, rd *roundState) {
	g.notBefore = r.now.Add(retryPause)
	if g.confirming == rd {
		g.confirming = nil
		for _, m := range g.members {
			r.absorb(m)
		}
	}
	r.lookAgain(g)
	if g.uploading == rd {
		g.abandoned = append(g.abandoned, rd.number)
		rd.taken = nil
		r.release(g, rd)
	}
}

// release tells members that their captures are no longer needed.
func (r *Rules) release(g *group, rd *roundState) {
	g.uploading = nil
	for _, m := range g.members {
		done := rd.taken[m]
		if m.running() && (len(done) > 0 || !rd.committed || rd.asked[m]) {
			r.send(m, checkpoint.Order{Release: &checkpoint.Release{Round: rd.number, Done: done}})
		}
	}
	r.lookAgain(g)
}
