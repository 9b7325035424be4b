// Package rounds turns the saves that the judge finds into restore points. It has the members confirm
// and capture each, and decides what comes back at an attempt's end. It has no sockets, disks or clock.
package rounds

import (
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/compose"
	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/judge"
	"muster/internal/checkpoint/manifest"
	"muster/internal/health"
	"muster/internal/moment"
)

const (
	// newsTime is the wait before changes are judged. A death closes files too, and the news of it needs this long.
	newsTime = 50 * time.Millisecond
	// retryPause follows a round that came to nothing.
	retryPause = 100 * time.Millisecond
	// smallSavePause keeps a progress file that is rewritten at each step from making a point at each.
	smallSavePause = 600 * time.Millisecond
	// pausePerChange is several times what it takes to judge one.
	pausePerChange = 100 * time.Microsecond
)

// Rules decides, for one attempt, when there is a point and what is in it. An
// Input and the time go in through Step; orders and commits come out.
//
// Members push their changes. Once those look like a finished save, a round
// asks every member to scan again. If nobody saw a difference, there was a
// moment at which all directories were as reported, and what the round has
// captured becomes the point. round.go has a round's life, and
// end.go judges what is left at the end.
type Rules struct {
	config  judge.Config
	members []*writer // By their numbers in inputs and orders.
	groups  []*group  // The trainers' is the first.
	builder *compose.Builder

	hasMarkers bool
	weights    health.NaNWatch

	rounds    int
	questions int

	now time.Time
	out Output
}

// A writer is a member, or on a shared directory the whole gang, with what it has changed.
type writer struct {
	manifest.Role
	number int
	group  *group

	pending  checkpoint.Changes   // What no point has yet, by key.
	finished map[string]int       // The versions of those that a finished save has.
	sideDue  map[string]time.Time // When each large side file may be stored again.
	deferred []checkpoint.Report  // Made after it answered the round that is open.
	ending   *checkpoint.Ending   // nil while its command runs.

	firstStep int64 // When its trainer made its first step, by its host's clock, or 0 if that is not known.
}

func (m *writer) running() bool { return m.ending == nil }

func (m *writer) file(name string) journal.File { return journal.File{Writer: m.Writer, Name: name} }

// leavesOut reports whether a file belongs to a save that failed.
func (m *writer) leavesOut(name string) bool {
	_, left := m.group.seen.leftOut[m.file(name)]
	return left
}

// group is the members whose files must be of one moment.
type group struct {
	members []*writer
	seen    *observer
	save    Save // The newest that is finished, and that no round has taken.
	frozen  bool // A command was stopped or has died, so only the end can be judged.
	settled bool
	// diverged is the step by which the weights of a save were NaN, or 0. No later change comes back.
	diverged int64

	question              *stepQuestion
	confirming, uploading *roundState // Often the same round.
	abandoned             []int       // Rounds whose data no point will name.
	warned                bool

	due       time.Time // When to judge again.
	notBefore time.Time // For the next round.
	lastPoint time.Time
}

// hasFinished reports whether a finished save has changes that no point has taken.
func (g *group) hasFinished() bool {
	return slices.ContainsFunc(g.members, func(m *writer) bool { return len(m.finished) > 0 })
}

// An Input is a manifest.InThread, or one of the types below.
type Input any

type (
	// Tick says that the time of an output's Wake has come.
	Tick struct{}
	// Message is a writer's report.
	Message struct {
		From   int
		Report checkpoint.Report
	}
	// Reported is a save that Trainer or Lightning has told of.
	Reported struct{ Save manifest.Reported }
	// Stopping says that commands are about to be signalled.
	Stopping struct{}
	// Committed says that the store has the point of a round.
	Committed struct{ Round int }
)

// Output is what the rules have decided in one step.
type Output struct {
	Orders   []Delivery
	Commits  []Commit
	Warnings []string
	Diverged int64     // A save held weights that were NaN by this step.
	Wake     time.Time // Zero for never.
}

// A Delivery is an order for one writer.
type Delivery struct {
	To    int
	Order checkpoint.Order
}

// New gives the rules for an attempt that begins from a point. past is the trainers' latest saves.
func New(
	point *manifest.Snapshot, roles []manifest.Role, past []manifest.Save, interval time.Duration, markers []string,
) *Rules {
	r := &Rules{builder: compose.New(point)}
	r.config = judge.Config{Interval: interval, Alone: true}
	trainers := &group{}
	r.groups = []*group{trainers}
	for i, role := range roles {
		m := &writer{Role: role, number: i, group: trainers, pending: checkpoint.Changes{}}
		m.sideDue = map[string]time.Time{}
		if !role.Trains {
			m.group = &group{seen: newObserver(r.config, r.stored)}
			r.groups = append(r.groups, m.group)
		}
		r.members = append(r.members, m)
		m.group.members = append(m.group.members, m)
	}
	config := r.config
	config.Markers = markers
	config.Alone = len(trainers.members) == 1 && !trainers.members[0].Several
	for _, save := range past {
		config.Past = append(config.Past, withWriters(save, trainers.members))
	}
	trainers.seen = newObserver(config, r.stored)
	r.hasMarkers = len(markers) > 0
	return r
}

// withWriters leaves out the parts of those that a smaller gang no longer has.
func withWriters(save manifest.Save, members []*writer) manifest.Save {
	parts := map[string]manifest.Part{}
	for _, m := range members {
		if part, wrote := save.Parts[m.Writer]; wrote {
			parts[m.Writer] = part
		}
	}
	save.Parts = parts
	return save
}

func (r *Rules) stored(name string) (manifest.Entry, bool) {
	return r.builder.Point().Get(name)
}

// Step takes the time and one input.
func (r *Rules) Step(now time.Time, in Input) Output {
	r.now = now
	r.out = Output{}
	switch in := in.(type) {
	case Message:
		if m := r.members[in.From]; m.running() {
			r.hear(m, in.Report)
		}
	case Weighed:
		r.weights.Note(in.Member, in.Weights)
	case Reported:
		if in.Save.Time != 0 { // Otherwise the save has only begun.
			r.groups[0].seen.judge.Reported = in.Save
			r.lookAgain(r.groups[0])
		}
	case manifest.InThread:
		for _, g := range r.groups {
			if slices.ContainsFunc(g.members, func(m *writer) bool { return m.Trains }) {
				g.seen.journal.Threads.Note(now, in)
				r.lookAgain(g)
			}
		}
	case Stopping:
		for _, g := range r.groups {
			g.frozen = true
		}
	case Committed:
		for _, g := range r.groups {
			if g.uploading != nil && g.uploading.number == in.Round {
				r.release(g, g.uploading)
			}
		}
	}
	for i := 0; i < len(r.groups); i++ { // One may split.
		g := r.groups[i]
		if !g.due.IsZero() && !now.Before(g.due) {
			r.advance(g)
		}
		r.out.Wake = moment.Earliest(r.out.Wake, g.due)
	}
	return r.out
}

// lookAgain has a group judged soon. Changes from many members are thus judged
// once, and the more there are to go through, the less often.
func (r *Rules) lookAgain(g *group) {
	g.due = moment.Earliest(g.due, r.now.Add(newsTime+time.Duration(len(g.seen.journal.Unsaved))*pausePerChange))
}

func (r *Rules) hear(m *writer, report checkpoint.Report) {
	g := m.group
	if report.Wiped {
		r.forgetWiped(m)
	}
	if c := g.confirming; c != nil && !c.unscanned[m] && report.End == nil {
		m.deferred = append(m.deferred, report)
	} else if r.absorb(m, report) && c != nil {
		r.abandon(g, c)
	}
	if q := g.question; q != nil && q.number == report.Stepped && g.confirming == nil {
		r.noteStepped(m)
	} else if q != nil && q.number == report.Stepped {
		g.question = nil // Changes may be deferred, so the answer is of no use.
	}
	if c := g.confirming; c != nil && c.number == report.Scanned {
		delete(c.unscanned, m)
		if len(c.unscanned) == 0 {
			r.confirm(g)
		}
	}
	if u := g.uploading; u != nil && u.unstored[m] {
		switch u.number {
		case report.Void:
			r.abandon(g, u)
		case report.Stored:
			r.noteStored(g, m, report.Files)
		}
	}
	if report.End != nil {
		r.end(m, *report.End)
	}
}

// forgetWiped drops the changes of a member whose directory has gone.
func (r *Rules) forgetWiped(m *writer) {
	for _, rd := range []*roundState{m.group.confirming, m.group.uploading} {
		if rd != nil && !rd.committed && (rd == m.group.confirming || rd == m.group.uploading) {
			r.abandon(m.group, rd)
		}
	}
	m.pending = checkpoint.Changes{}
	m.finished = nil
	m.deferred = nil
	m.group.seen.journal.Drop(func(w *journal.Write) bool { return w.Writer == m.Writer })
}

// absorb takes a member's deferred reports and then some more. It reports whether they may add to a save.
func (r *Rules) absorb(m *writer, reports ...checkpoint.Report) (matters bool) {
	reports = append(m.deferred, reports...)
	m.deferred = nil
	for _, report := range reports {
		for i := range report.Changes {
			m.pending.Add(&report.Changes[i])
		}
		matters = m.group.seen.noteChanges(r.now, m.Writer, report.Clock, report.Changes) || matters
		m.noteSteps(report.Steps)
		if len(report.Changes) > 0 || len(report.Steps.Recent) > 0 {
			r.lookAgain(m.group)
		}
	}
	return matters
}

// advance begins a round if one is due, and otherwise sets when to look again.
func (r *Rules) advance(g *group) {
	g.due = time.Time{}
	if g.frozen || g.settled || g.confirming != nil {
		return
	}
	if r.now.Before(g.notBefore) {
		g.due = g.notBefore
		return
	}
	v := g.seen.verdict(r.now)
	if v.Failed != "" {
		r.warn(v.Failed + " is cut short, so the save that wrote it is in no restore point")
	}
	dropSpoiltSave(g)
	uncaptured := g.uploading == nil && g.hasFinished() && len(g.seen.journal.Unsaved) == 0
	if v.Finished || uncaptured {
		r.beginRound(g, v.Evidence, false)
		return
	}
	r.askForStep(g)
	g.due = v.Due
	if overdue := g.overdue(); overdue.After(r.now) {
		g.due = moment.Earliest(g.due, overdue)
	} else if !overdue.IsZero() {
		r.noteOverdue(g, v.Why)
	}
	r.storeSideFiles(g)
}

// dropSpoiltSave gives up a finished save that waits for its upload, if a failed one has written over a part of it.
func dropSpoiltSave(g *group) {
	spoilt := false
	for _, m := range g.members {
		for name := range m.finished {
			spoilt = spoilt || m.leavesOut(name)
		}
	}
	if !spoilt {
		return
	}
	for _, m := range g.members {
		for name := range m.finished {
			g.seen.leftOut[m.file(name)] = false
		}
		m.finished = nil
	}
}

func (r *Rules) warn(text string) { r.out.Warnings = append(r.out.Warnings, text) }
