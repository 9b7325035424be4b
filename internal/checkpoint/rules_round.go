package checkpoint

import (
	"maps"
	"slices"
	"strings"
)

type roundState struct {
	number    int
	unscanned map[*member]bool
	unstored  map[*member]bool
	asked     map[*member]bool              // For files.
	changes   map[*member]map[string]change // What its point will add.
	judged    map[*member]judgement
	minor     bool // It has only restless and held files.
	committed bool // It has gone to the store.
}

func (r *rules) beginRound(g *group, judged map[*member]judgement, minor bool) {
	r.rounds++
	rd := &roundState{number: r.rounds, judged: judged, minor: minor, unscanned: map[*member]bool{}, unstored: map[*member]bool{}, asked: map[*member]bool{}}
	if g.uploading == nil { // Otherwise the round only finds that the save has finished.
		g.uploading, rd.changes = rd, map[*member]map[string]change{}
	}
	for _, m := range g.members {
		var wants []want
		if g.uploading == rd {
			rd.changes[m], wants = m.wanted(minor)
		}
		if len(wants) > 0 {
			rd.unstored[m], rd.asked[m] = true, true
		}
		if m.exit == "" && !minor {
			rd.unscanned[m] = true
		}
		if rd.unstored[m] || rd.unscanned[m] {
			r.send(m, order{Round: &round{Number: rd.number, Wants: wants}})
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
func (m *member) wanted(minor bool) (changes map[string]change, wants []want) {
	changes = map[string]change{}
	for key, c := range m.pending {
		apart := m.saves.apart(c.Name) && c.Kind == regular
		switch {
		case minor && !apart:
		case !c.hasData() || c.Data != "":
			changes[key] = c
		case apart:
			wants = append(wants, want{Name: c.Name, Open: m.saves.held[c.Name]})
		default:
			changes[key] = c
			wants = append(wants, want{Name: c.Name, Version: c.Version, Link: m.saves.families.writtenOnce(c.Name)})
		}
	}
	slices.SortFunc(wants, func(a, b want) int { return strings.Compare(a.Name, b.Name) })
	return changes, wants
}

func (r *rules) send(m *member, o order) { r.out.orders = append(r.out.orders, delivery{m.number, o}) }

// confirm takes the changes so far for a finished save: nobody saw a difference.
func (r *rules) confirm(g *group) {
	rd := g.confirming
	g.confirming, g.warned = nil, false
	r.learn(g, rd.judged)
	for _, m := range g.members {
		m.finished = map[string]int{}
		for key, c := range m.pending {
			if !m.saves.apart(c.Name) && !c.touchOnly() {
				m.finished[key] = c.Version
			}
		}
		r.absorb(m, nil)
	}
	r.lookAgain(g)
	r.commitIfStored(g)
}

// learn ends the members' saves, and notes which of them save together.
func (r *rules) learn(g *group, judged map[*member]judgement) {
	saved := map[*member]bool{}
	for m, j := range judged {
		l := m.saves.finish(j)
		saved[m], g.tornLast = l.saved, g.tornLast || l.tornLast
	}
	usual := slices.Contains(slices.Collect(maps.Values(saved)), true)
	for _, m := range g.members {
		if usual {
			m.joint = saved[m]
		}
	}
}

func (r *rules) stored(g *group, m *member, uploaded []change) {
	rd := g.uploading
	for _, c := range uploaded {
		rd.changes[m][c.key()] = c
	}
	for _, c := range rd.changes[m] {
		if c.hasData() && c.Data == "" {
			r.abandon(g, rd)
			return
		}
	}
	delete(rd.unstored, m)
	r.commitIfStored(g)
}

func (r *rules) commitIfStored(g *group) {
	rd := g.uploading
	if rd == nil || rd.committed || rd == g.confirming || len(rd.unstored) > 0 {
		return
	}
	rd.committed, g.lastPoint = true, r.now
	c := r.compose(rd.changes)
	c.round = rd.number
	if !rd.minor {
		c.withdraw, g.tornLast = g.tornLast, false
		// A member that has ended may have taken a file from one of these rounds.
		if !slices.ContainsFunc(g.members, func(m *member) bool { return m.exit != "" }) {
			c.garbage, g.abandoned = g.abandoned, nil
		}
	}
	r.out.commits = append(r.out.commits, c)
}

// abandon gives up a round.
func (r *rules) abandon(g *group, rd *roundState) {
	g.notBefore = r.now.Add(retryPause)
	if g.confirming == rd {
		g.confirming = nil
		for _, m := range g.members {
			r.absorb(m, nil)
		}
	}
	if r.lookAgain(g); g.uploading == rd {
		g.abandoned, rd.changes = append(g.abandoned, rd.number), nil
		r.release(g, rd)
	}
}

// release tells members that their captures are no longer needed.
func (r *rules) release(g *group, rd *roundState) {
	g.uploading = nil
	for _, m := range g.members {
		done := map[string]int{}
		for key, c := range rd.changes[m] {
			done[key] = c.Version
		}
		if m.exit == "" && (len(done) > 0 || !rd.committed || rd.asked[m]) {
			r.send(m, order{Release: &release{Round: rd.number, Done: done}})
		}
	}
	r.lookAgain(g)
}
