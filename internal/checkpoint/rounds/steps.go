package rounds

import (
	"time"

	"muster/internal/checkpoint"
)

// A stepQuestion waits until every member's ranks have made a step since a time.
type stepQuestion struct {
	number  int
	since   time.Time
	waiting map[*writer]bool
}

// askForStep asks one question at a time, so the server's work follows the saves and not the steps.
func (r *Rules) askForStep(g *group) {
	if g.question != nil || !g.seen.journal.WantsStep() {
		return
	}
	since := g.seen.journal.LastChange()
	r.questions++
	g.question = &stepQuestion{number: r.questions, since: since, waiting: map[*writer]bool{}}
	for _, m := range g.members {
		if m.running() {
			g.question.waiting[m] = true
			r.send(m, checkpoint.Order{AwaitStep: &checkpoint.AwaitStep{Number: r.questions, Within: r.now.Sub(since)}})
		}
	}
}

// noteStepped takes a member's answer. A member that has ended needs no step.
func (r *Rules) noteStepped(m *writer) {
	g := m.group
	delete(g.question.waiting, m)
	if len(g.question.waiting) == 0 {
		g.seen.journal.Stepped(r.now, g.question.since)
		g.question = nil
		g.due = r.now // The step shows that no death has closed the files.
	}
}
