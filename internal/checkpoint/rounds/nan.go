package rounds

import (
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/health"
)

// This file keeps a save of weights that are NaN out of every point, whatever the judge has found.

// Weighed is what a member has seen of its weights. It comes before the report that it came with.
// Member is any number that tells members apart.
type Weighed struct {
	Member  int
	Weights health.Weights
}

// finish takes the changes so far for finished, unless they are a save of NaN.
func (r *Rules) finish(g *group, now time.Time, evidence manifest.Evidence) (_ Save, vetoed bool) {
	hadSaved := len(g.seen.judge.Known) > 0
	save := g.seen.finish(now, evidence)
	return save, r.vetoes(g, save, hadSaved)
}

// finishLast is finish at an attempt's end. Even a save that was cut short shows that training has diverged.
func (r *Rules) finishLast(g *group, evidence manifest.Evidence, isFinished bool) (_ Save, diverged bool) {
	if g.diverged > 0 || !isFinished {
		return Save{}, g.diverged > 0 || r.vetoes(g, Save{}, false)
	}
	return r.finish(g, time.Time{}, evidence)
}

// vetoes reports whether the changes that the judge has just finished are a save of NaN, and if so ends the
// group's rounds. hadSaved says that the trainer had made a save before.
func (r *Rules) vetoes(g *group, save Save, hadSaved bool) bool {
	if !g.members[0].Trains {
		return false
	}
	// Text, such as the results of a learning-rate finder, counts only where it is as large as a save.
	isSave := hadSaved && save.Ended != 0 || g.mayHoldWeights()
	if !isSave {
		return false
	}
	if step := r.weights.Step(save.Step); step > 0 {
		g.diverged = step
		g.frozen = true
		r.out.Diverged = step
		return true
	}
	r.weights.Accept()
	return false
}

// noteSteps passes a member's steps on to the judge, and remembers when the first was made.
func (m *writer) noteSteps(steps checkpoint.Steps) {
	m.group.seen.noteSteps(m.Writer, steps)
	if m.firstStep == 0 && len(steps.Recent) > 0 && steps.Recent[0].Number == 1 {
		m.firstStep = steps.Recent[0].Time
	}
}

// mayHoldWeights looks at the changes since the last finished save. One from before the first step holds no
// trained weights: a learning-rate finder saves then, and may diverge before that save has been judged.
func (g *group) mayHoldWeights() bool {
	for _, m := range g.members {
		for key, c := range m.pending {
			isNew := m.finished[key] != c.Version
			isBinary := c.Format.IsSave() || c.Format == checkpoint.Opaque
			followsStep := c.Changed >= m.firstStep
			if isNew && isBinary && followsStep && c.HasData() && c.Size > 0 && !m.isSide(c) {
				return true
			}
		}
	}
	return false
}
