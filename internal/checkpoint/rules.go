package checkpoint

import (
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// A gang's members are judged one by one after they have held back a point for so long.
	maxWait = 10 * time.Minute
	// retryPause follows a round that came to nothing.
	retryPause = 100 * time.Millisecond
	// pausePerEntry keeps a progress file from having a large manifest written each interval.
	pausePerEntry = time.Millisecond
	// pausePerChange is several times what it takes to judge one.
	pausePerChange = 100 * time.Microsecond
)

// rules decides, for one attempt, when there is a point and what is in it. An
// input and the time go in through step; orders and commits come out.
//
// Members push their changes. Once those look like a finished save, a round
// asks every member to scan again. If nobody saw a difference, there was a
// moment at which all directories were as reported, and what the round has
// captured becomes the point. rules_end.go judges what is left at the end.
type rules struct {
	interval time.Duration
	markers  []string
	members  []*member // By their numbers in inputs and orders.
	groups   []*group
	point    files // The newest.

	leadWrote map[string]bool // In this attempt.
	pruned    map[string]bool // Numbered directories that the lead has removed.
	rounds    int

	now time.Time
	out output
}

// role describes a member to the rules.
type role struct {
	Writer string `json:"writer"`
	Lead   bool   `json:"lead,omitempty"`
	Trains bool   `json:"trains,omitempty"` // Its saves are judged together with the other trainers'.
}

type member struct {
	role
	number int
	group  *group
	saves  *saves
	joint  bool

	pending  map[string]change // What no point has yet, by key.
	finished map[string]int    // The versions of those that a finished save has.
	deferred []change          // Made after it answered the round that is open.
	exit     Exit              // "" while its command runs.
}

// group is the members whose files must be of one moment.
type group struct {
	members []*member
	frozen  bool // A command was stopped or has died, so only the end can be judged.
	settled bool

	confirming, uploading *roundState // Often the same round.
	abandoned             []int       // Rounds whose data no point will name.
	tornLast              bool        // The last point must be withdrawn with the next.
	warned                bool
	unsaved               int // How many changes there were to judge last time.

	due       time.Time // When to judge again.
	notBefore time.Time // For the next round.
	lastPoint time.Time
}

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

// An input is one of the types below.
type input any

type (
	tick    struct{}
	message struct {
		from   int
		report report
	}
	// stopping says that commands are about to be signalled.
	stopping struct{}
	// committed says that the store has the point of a round.
	committed struct{ round int }
)

type output struct {
	orders   []delivery
	commits  []commit
	warnings []string
	wake     time.Time // Zero for never.
}

type delivery struct {
	to    int
	order order
}

// commit is work for the store, to be done in order.
type commit struct {
	round    int   // 0 at the end of an attempt.
	files    files // The new point; nil if there is none.
	minor    bool  // It differs from the last only in what is no save.
	withdraw bool  // The last point was no whole save.
	habits   map[string]habits

	garbage    []int    // Rounds whose data may go.
	superseded []string // Data that may go.
	rolledBack []entry  // Files for unfinished/.
	why        string   // For those.

	moved     int             // The version of the lead's last rename in it.
	last      bool            // It closes the attempt.
	rollsBack bool            // A shared directory must be brought back to the newest point.
	broken    map[string]bool // Data that the user has removed, and with it the points that name it.
}

func newRules(point files, roles []role, learnt map[string]habits, interval time.Duration, markers []string) *rules {
	r := &rules{interval: interval, markers: markers, point: point, leadWrote: map[string]bool{}, pruned: map[string]bool{}}
	trainers := &group{}
	r.groups = []*group{trainers}
	for i, role := range roles {
		h := learnt[role.Writer]
		m := &member{role: role, number: i, group: trainers, joint: h.Joint, pending: map[string]change{}, saves: newSaves(h, interval, markers)}
		if !role.Trains {
			m.group, m.saves.markers = &group{}, nil
			r.groups = append(r.groups, m.group)
		}
		r.members, m.group.members = append(r.members, m), append(m.group.members, m)
	}
	return r
}

func (r *rules) step(now time.Time, in input) output {
	r.now, r.out = now, output{}
	switch in := in.(type) {
	case message:
		if m := r.members[in.from]; m.exit == "" {
			r.hear(m, in.report)
		}
	case stopping:
		for _, g := range r.groups {
			g.frozen = true
		}
	case committed:
		for _, g := range r.groups {
			if g.uploading != nil && g.uploading.number == in.round {
				r.release(g, g.uploading)
			}
		}
	}
	for i := 0; i < len(r.groups); i++ { // One may split.
		g := r.groups[i]
		if !g.due.IsZero() && !now.Before(g.due) {
			r.advance(g)
		}
		r.out.wake = earliest(r.out.wake, g.due)
	}
	return r.out
}

// lookAgain has a group judged soon. Changes from many members are thus judged
// once, and the more there are to go through, the less often.
func (r *rules) lookAgain(g *group) {
	g.due = earliest(g.due, r.now.Add(afterShape+time.Duration(g.unsaved)*pausePerChange))
}

func (r *rules) hear(m *member, report report) {
	g := m.group
	if report.Wiped {
		r.forgetWiped(m)
	}
	if c := g.confirming; c != nil && !c.unscanned[m] && report.End == nil {
		m.deferred = append(m.deferred, report.Changes...)
	} else if r.absorb(m, report.Changes) && c != nil {
		r.abandon(g, c)
	}
	if c := g.confirming; c != nil && c.number == report.Scanned {
		if delete(c.unscanned, m); len(c.unscanned) == 0 {
			r.confirm(g)
		}
	}
	if u := g.uploading; u != nil && u.unstored[m] {
		switch u.number {
		case report.Void:
			r.abandon(g, u)
		case report.Stored:
			r.stored(g, m, report.Files)
		}
	}
	if report.End != nil {
		r.end(m, *report.End)
	}
}

// forgetWiped drops the changes of a member whose directory has gone.
func (r *rules) forgetWiped(m *member) {
	for _, rd := range []*roundState{m.group.confirming, m.group.uploading} {
		if rd != nil && !rd.committed && (rd == m.group.confirming || rd == m.group.uploading) {
			r.abandon(m.group, rd)
		}
	}
	m.pending, m.finished, m.deferred = map[string]change{}, nil, nil
	m.saves.unsaved, m.saves.first = map[string]*write{}, time.Time{}
}

func (r *rules) absorb(m *member, changes []change) (active bool) {
	changes, m.deferred = append(m.deferred, changes...), nil
	if len(changes) == 0 {
		return false
	}
	for _, c := range changes {
		if earlier, ok := m.pending[c.key()]; ok {
			c = c.after(earlier)
		}
		m.pending[c.key()] = c
	}
	r.lookAgain(m.group)
	return m.saves.absorb(r.now, changes)
}

// advance begins a round if one is due, and otherwise sets when to look again.
func (r *rules) advance(g *group) {
	if g.due = (time.Time{}); g.frozen || g.settled || g.confirming != nil {
		return
	}
	if r.now.Before(g.notBefore) {
		g.due = g.notBefore
		return
	}
	v := r.judge(g)
	uncaptured := g.uploading == nil && slices.ContainsFunc(g.members, func(m *member) bool { return len(m.finished) > 0 })
	switch {
	case v.blocker == "" && !v.due.After(r.now) && (len(v.judged) > 0 || uncaptured):
		r.beginRound(g, v.judged, false)
		return
	case v.stuck != "" && r.split(g, v.stuck):
		return
	}
	if g.due = v.due; len(v.judged) > 0 && !g.warned {
		g.due = earliest(g.due, v.since.Add(maxWait))
	}
	if g.uploading == nil && slices.ContainsFunc(g.members, (*member).hasApart) {
		if next := g.lastPoint.Add(max(r.interval, time.Duration(len(r.point))*pausePerEntry)); next.After(r.now) {
			g.due = earliest(g.due, next)
		} else {
			r.beginRound(g, nil, true)
		}
	}
}

func (m *member) hasApart() bool {
	for _, names := range []map[string]bool{m.saves.restless, m.saves.held} {
		for name := range names {
			if _, changed := m.pending[name]; changed {
				return true
			}
		}
	}
	return false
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
